#include "storage/index/key_scan.h"

#include "base/text.h"
#include "storage/column/column_json.h"
#include "storage/scan/file_scan.h"

#define SHOWN_CHARACTERS 200

Status keys_visit(const TableView *view, const KeySpec *key, const ContentFile *file,
                  KeyVisitor visit, void *context, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileScan scan;
    TRY(file_scan_open(view, file, &key->type, &scratch, &scan, err));
    Column *rows = column_in(&scratch, &key->type);
    const size_t most = (size_t)MIN(MAX(file->record_count, 1), BATCH_ROWS);
    KeyHash *hashes = ARENA_ARRAY(&scratch, KeyHash, most);
    for (size_t count;; column_clear(rows)) {
        TRY(file_scan_read(&scan, most, rows, &count, err));
        if (!count)
            return OK;
        key_hash_rows(key, rows, hashes);
        TRY(visit(context, &(KeyBatch){file, rows, hashes}, err));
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
