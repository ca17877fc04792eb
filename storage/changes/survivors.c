#include "storage/changes/survivors.h"

#include "storage/scan/table_scan.h"
#include "storage/write/row_source.h"

typedef VEC(uint32_t) Slots;

// A row from before the table had its key may have a null there, and no index knows such a key.
static Slots find_deletes(const KeySpec *key, const Column *rows, const uint8_t *ops, Arena *arena)
{
    Slots slots = {0};
    for (uint32_t slot = 0; slot < rows->count; slot++) {
        bool is_wanted = ops[slot] == ROW_DELETE;
        for (size_t i = 0; is_wanted && i < key->fields.count; i++)
            is_wanted = !column_is_null(column_find(rows, key->fields.items[i]->id), slot);
        if (is_wanted)
            VEC_PUSH(arena, slots, slot);
    }
    return slots;
}

Status survivors_replace_deletes(Indexes *indexes, const TableView *view, Column *rows,
                                 uint8_t *ops, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    KeySpec key;
    TRY(key_spec_of(view->metadata, view->schema, &arena, &key, err));
    const Slots slots = find_deletes(&key, rows, ops, &arena);
    if (!slots.count)
        return OK;
    Column *deleted = column_in(&arena, rows->type);
    column_append_slots(deleted, rows, slots.items, slots.count);
    KeyHash *hashes = ARENA_ARRAY(&arena, KeyHash, slots.count);
    key_hash_rows(&key, deleted, hashes);
    IndexMatches matches;
    TRY(index_find(indexes, view, hashes, slots.count, &arena, &matches, err));
    if (!matches.count)
        return OK;

    RowAddress *addresses = ARENA_ARRAY(&arena, RowAddress, rows->count);
    for (size_t i = matches.count; i-- > 0;)
        addresses[slots.items[matches.items[i].key]] =
            (RowAddress){matches.items[i].file, matches.items[i].position};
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
