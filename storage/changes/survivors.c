#include "storage/changes/survivors.h"

#include "storage/scan/table_scan.h"
#include "storage/write/row_source.h"

Status survivors_replace(Indexes *indexes, const TableView *view, Column *rows, uint8_t *ops,
                         Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    KeySpec key;
    TRY(key_spec_of(view->metadata, view->schema, &arena, &key, err));
    const uint32_t *slots;
    const Column *keyed = key_rows_present(&key, rows, &arena, &slots);
    KeyHash *hashes = ARENA_ARRAY(&arena, KeyHash, keyed->count);
    key_hash_rows(&key, keyed, hashes);
    IndexMatches matches;
    TRY(index_find(indexes, view, hashes, keyed->count, &arena, &matches, err));

    RowAddress *addresses = ARENA_ARRAY(&arena, RowAddress, rows->count);
    bool has_any = false;
    for (size_t i = 0, end = 0; i < matches.count; i = end) {
        const IndexMatch *newest = &matches.items[i];
        while (end < matches.count && matches.items[end].key == newest->key)
            end++;
        // An added row that is its key's only one is at hand already.
        if (end - i > 1 || ops[slots[newest->key]] == ROW_DELETE) {
            addresses[slots[newest->key]] = (RowAddress){newest->file, newest->position};
            has_any = true;
        }
    }
    if (!has_any)
        return OK;
    Column *survivors = column_in(&arena, rows->type), *all = column_in(&arena, rows->type);
    TRY(rows_fetch(view, addresses, rows->count, survivors, err));
    for (size_t slot = 0; slot < rows->count; slot++) {
        column_append_range(all, addresses[slot].file ? survivors : rows, slot, 1);
        if (addresses[slot].file)
            ops[slot] = ROW_UPDATE;
    }
    column_clear(rows);
    column_append_range(rows, all, 0, all->count);
    return OK;
}
