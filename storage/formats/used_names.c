#include "storage/formats/used_names.h"

#include "base/text.h"
#include "storage/iceberg/settings.h"

#include <inttypes.h>
#include <xxhash.h>

#define MARK_DIGITS 12
#define RETIRED_MAX 20000

static const char *mark_of(const char *path, Arena *arena)
{
    return arena_printf(arena, "%012" PRIx64, (uint64_t)XXH3_64bits(path, strlen(path)) >> 16);
}

// Of the files that are also in `among`, unless that is NULL.
static const char *digest_of(const SourceTable *source, const FileSet *among, Arena *arena)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < source->files.count; i++) {
        const SourceFile *file = &source->files.items[i];
        const uint64_t facts[] = {XXH3_64bits(file->path, strlen(file->path)), (uint64_t)file->size,
                                  (uint64_t)file->modified_ms};
        if (!among || fileset_find(among, file->path))
            sum += XXH3_64bits(facts, sizeof facts);
    }
    return arena_printf(arena, "%016" PRIx64, sum);
}

const char *used_names_digest(const SourceTable *source, Arena *arena)
{
    return digest_of(source, NULL, arena);
}

Status used_names_check(const SourceTable *source, const TableView *view, int64_t known,
                        const char *digest, Arena *arena, const char **out_retired, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer record = {0};
    if (view->snapshot->sequence_number != view->metadata->last_sequence_number)
        return FAIL(err, ERR_CONFLICT,
                    "after a rollback or a branch, which names the folder has used is not known");
    const char *old = properties_get(&view->metadata->properties, IMPORT_RETIRED_PROPERTY);
    const Bytes marks = bytes_of(old ? old : "");
    Map retired = {0}, present = {0};
    for (size_t at = 0; at + MARK_DIGITS <= marks.size; at += MARK_DIGITS)
        map_put(&retired, bytes_at(marks.data + at, MARK_DIGITS), NULL, &scratch);
    for (size_t i = 0; i < source->files.count; i++) {
        const SourceFile *file = &source->files.items[i];
        const ContentFile *had = fileset_find(view->files, file->path);
        if (had ? had->size != file->size || file->modified_ms > known
                : map_has(&retired, bytes_of(mark_of(file->path, &scratch))))
            return FAIL(err, ERR_CONFLICT,
                        "%s has been written again, and an Iceberg table's files may not change",
                        file->path);
        map_put(&present, bytes_of(file->path), NULL, &scratch);
    }
    buffer_append_bytes(&record, marks);
    const FileList live = fileset_data_files(view->files, &scratch);
    for (size_t i = 0; i < live.count; i++)
        if (!map_has(&present, bytes_of(live.items[i]->path)))
            buffer_append_text(&record, mark_of(live.items[i]->path, &scratch));
    if (record.size == marks.size && !text_equal(digest, digest_of(source, view->files, &scratch)))
        return FAIL(err, ERR_CONFLICT,
                    "the time of a file has changed, so it may have been written again");
    if (record.size > (size_t)RETIRED_MAX * MARK_DIGITS)
        return FAIL(err, ERR_CONFLICT, "more than %d files have left the folder", RETIRED_MAX);
    *out_retired = record.size ? arena_string(arena, buffer_bytes(&record)) : NULL;
    return OK;
}
