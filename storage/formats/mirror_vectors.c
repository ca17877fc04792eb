#include "storage/formats/mirror_vectors.h"

#include "base/random.h"
#include "base/text.h"
#include "storage/formats/delta_vector.h"
#include "storage/puffin/puffin.h"
#include "storage/store/location.h"

#define FILE_FORMAT 1
#define FILE_PREFIX "deletion_vector_"
#define FILE_SIZE_USUAL (256 << 10) // delta-rs reads the whole file for each vector in it.
#define INLINE_SIZE_MAX 128
#define FRAME_SIZE 8
#define UUID_TEXT_SIZE 36

Bytes mirror_vector_blob(const RowSet *deleted, int64_t row_count, Arena *arena, int64_t *out_count)
{
    SCOPED(arena_release) Arena scratch = {0};
    *out_count = rowset_count_below(deleted, row_count);
    if (!*out_count)
        return (Bytes){0};
    if (*out_count != rowset_count(deleted)) { // Readers subtract the cardinality to count rows.
        RowSet *kept = rowset_new(&scratch), *live = rowset_new(&scratch);
        rowset_add_below(kept, row_count);
        rowset_add_below(live, row_count);
        rowset_remove_all(live, deleted);
        rowset_remove_all(kept, live);
        deleted = kept;
    }
    SCOPED(buffer_free) Buffer blob = {0};
    puffin_append_vector(&blob, deleted);
    return arena_copy(arena, buffer_bytes(&blob));
}

void vector_writer_free(VectorWriter *writer)
{
    buffer_free(&writer->file);
}

static const char *encode(const char *prefix, Bytes bytes, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    buffer_append_text(&text, prefix);
    z85_append(&text, bytes);
    return arena_string(arena, buffer_bytes(&text));
}

Status vector_writer_add(VectorWriter *writer, Bytes blob, int64_t count, MirrorVector *out,
                         Error *err)
{
    const Bytes body = bytes_at(blob.data + FRAME_SIZE / 2, blob.size - FRAME_SIZE);
    *out = (MirrorVector){.size = (int64_t)body.size, .cardinality = count};
    if (body.size <= INLINE_SIZE_MAX) {
        out->text = encode("", body, writer->arena);
        return OK;
    }
    if (body.size > INT32_MAX)
        return FAIL(err, ERR_TOO_LARGE, "a deletion vector has %zu bytes", body.size);
    if (writer->file.size + blob.size > FILE_SIZE_USUAL)
        TRY(vector_writer_flush(writer, err));
    if (!writer->file.size) {
        uint64_t uuid[2] = {__builtin_bswap64((uint64_t)writer->version)};
        random_bytes(&uuid[1], sizeof uuid[1]);
        writer->name = encode(MIRROR_VECTOR_FOLDER, bytes_at(uuid, sizeof uuid), writer->arena);
        buffer_append_byte(&writer->file, FILE_FORMAT);
    }
    out->text = writer->name;
    out->offset = (int64_t)writer->file.size;
    buffer_append_bytes(&writer->file, blob);
    return OK;
}

Status vector_writer_flush(VectorWriter *writer, Error *err)
{
    if (!writer->file.size)
        return OK;
    const char *location;
    TRY(delta_vector_locate(writer->site->location, writer->name, writer->arena, &location, err));
    TRY(store_create(writer->site->store, location, buffer_bytes(&writer->file), err));
    writer->file.size = 0;
    return OK;
}

typedef struct Lister {
    int64_t last_version;
    Arena *arena;
    Strings *out;
} Lister;

static Status note_file(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    const Lister *lister = context;
    const char *name = location_last_step(object->location);
    uint8_t uuid[16];
    if (text_starts_with(name, FILE_PREFIX) &&
        strlen(name) > strlen(FILE_PREFIX) + UUID_TEXT_SIZE &&
        uuid_decode(bytes_at(name + strlen(FILE_PREFIX), UUID_TEXT_SIZE), uuid) &&
        __builtin_bswap64(load_le64(uuid)) <= (uint64_t)lister->last_version)
        VEC_PUSH(lister->arena, *lister->out, arena_strdup(lister->arena, object->location));
    return OK;
}

Status mirror_vectors_list(const MirrorSite *site, int64_t last_version, Arena *arena, Strings *out,
                           Error *err)
{
    *out = (Strings){0};
    return store_list(site->store, location_join(site->location, MIRROR_VECTOR_FOLDER, arena),
                      note_file, &(Lister){last_version, arena, out}, err);
}
