#include "storage/index/key_scan.h"

#include "base/text.h"
#include "storage/column/column_json.h"
#include "storage/column/evolution.h"
#include "storage/scan/file_scan.h"

#define SHOWN_CHARACTERS 200

Status keys_visit(const TableView *view, const KeySpec *key, const ContentFile *file,
                  KeyVisitor visit, void *context, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileScan scan;
    const Type type = type_relaxed(&key->type, &scratch);
    TRY(file_scan_open(view, file, &type, &scratch, &scan, err));
    Column *rows = column_in(&scratch, &type);
    const size_t most = (size_t)MIN(MAX(file->record_count, 1), BATCH_ROWS);
    KeyHash *hashes = ARENA_ARRAY(&scratch, KeyHash, most);
    for (size_t count;; column_clear(rows)) {
        TRY(file_scan_read(&scan, most, rows, &count, err));
        if (!count)
            return OK;
        SCOPED(arena_release) Arena arena = {0};
        const uint32_t *slots;
        const Column *present = key_rows_present(key, rows, &arena, &slots);
        key_hash_rows(key, present, hashes);
        if (present->count)
            TRY(visit(context, &(KeyBatch){file, present, hashes}, err));
    }
}

const char *row_shown(const Column *batch, size_t row, Arena *arena)
{
    SCOPED(buffer_free) Buffer json = {0};
    column_write_json(&json, batch, row);
    const Bytes start = utf8_prefix(buffer_bytes(&json), SHOWN_CHARACTERS);
    return arena_printf(arena, "%s%s", arena_string(arena, start),
                        start.size < json.size ? "..." : "");
}
