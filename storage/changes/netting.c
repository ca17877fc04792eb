#include "storage/changes/netting.h"

#include "storage/column/sort_key.h"
#include "storage/write/sorter.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define DIGEST_BYTES sizeof(XXH128_hash_t)
#define STEPS_MAX ((size_t)4 * BATCH_ROWS) // In one read.

// A place in one side's rows. They sort by their key, followed by a digest of the whole row.
typedef struct SideCursor {
    SortedReader *reader;
    SortedRows rows;
    size_t at;
} SideCursor;

struct Netting {
    NettingRules rules;
    Sorter *sorters[SIDE_COUNT];
    Arena pass_arena;
    SideCursor cursors[SIDE_COUNT];
    Side pass; // Without a key, each side's survivors take a pass of their own.
    // The survivors of one key.
    Buffer key;
    Column *group[SIDE_COUNT];
};

Netting *netting_open(const NettingRules *rules, Arena *arena)
{
    Netting *netting = ARENA_NEW(arena, Netting);
    netting->rules = *rules;
    for (Side side = 0; side < SIDE_COUNT; side++) {
        netting->sorters[side] = sorter_open(rules->type, rules->spill_folder, arena);
        netting->group[side] = column_in(arena, rules->type);
    }
    buffer_tie(&netting->key, arena);
    arena_tie(&netting->pass_arena, arena);
    return netting;
}

Status netting_add(Netting *netting, Side side, const Column *rows, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const NettingRules *rules = &netting->rules;
    const Column **parts = ARENA_ARRAY(&scratch, const Column *, rules->key_count);
    for (size_t i = 0; i < rules->key_count; i++)
        parts[i] = column_find(rows, rules->key_ids[i]);

    const uint64_t seed = map_hash(bytes_of("netting")); // So that no writer can plan a collision.
    Column *keys = sort_keys_in(&scratch);
    SCOPED(buffer_free) Buffer content = {0};
    for (size_t row = 0; row < rows->count; row++, content.size = 0) {
        for (size_t i = 0; i < rules->key_count; i++)
            sort_key_append(&keys->values, column_get(parts[i], row), false, true);
        column_append_key(&content, rows, row);
        const XXH128_hash_t digest = XXH3_128bits_withSeed(content.data, content.size, seed);
        buffer_append(&keys->values, &digest, DIGEST_BYTES);
        sort_keys_end(keys);
    }
    return sorter_add(netting->sorters[side], rows->children, keys, err);
}

static Status start_pass(Netting *netting, Error *err)
{
    arena_release(&netting->pass_arena);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        SideCursor *cursor = &netting->cursors[side];
        *cursor = (SideCursor){
            .reader = sorted_reader_open(&netting->sorters[side], 1, &netting->pass_arena)};
        TRY(sorted_read(cursor->reader, &cursor->rows, err));
    }
    return OK;
}

Status netting_finish(Netting *netting, Error *err)
{
    for (Side side = 0; side < SIDE_COUNT; side++)
        TRY(sorter_finish(netting->sorters[side], err));
    return start_pass(netting, err);
}

static Bytes sort_key_at(const SideCursor *cursor) // Empty at the end.
{
    return cursor->rows.rows.count ? column_get(cursor->rows.keys, cursor->at).bytes : (Bytes){0};
}

static Status advance(SideCursor *cursor, Error *err)
{
    if (++cursor->at < cursor->rows.rows.count)
        return OK;
    cursor->at = 0;
    return sorted_read(cursor->reader, &cursor->rows, err);
}

static void emit(const Column *from, size_t first, size_t count, RowOp op, Column *rows,
                 Buffer *ops)
{
    if (!count)
        return;
    column_append_range(rows, from, first, count);
    memset(buffer_extend(ops, count), (int)op, count);
}

// Only a key that writers duplicated has more than one row on a side.
static void end_group(Netting *netting, Column *rows, Buffer *ops)
{
    Column *removed = netting->group[SIDE_REMOVED], *added = netting->group[SIDE_ADDED];
    if (netting->rules.keeps_latest) {
        emit(removed, 0, removed->count && !added->count, ROW_DELETE, rows, ops);
        emit(added, 0, added->count > 0, ROW_UPDATE, rows, ops);
    } else {
        const size_t pairs = MIN(removed->count, added->count);
        emit(removed, pairs, removed->count - pairs, ROW_DELETE, rows, ops);
        for (size_t i = 0; i < pairs; i++) {
            emit(removed, i, 1, ROW_RETRACT, rows, ops);
            emit(added, i, 1, ROW_UPDATE, rows, ops);
        }
        emit(added, pairs, added->count - pairs, ROW_INSERT, rows, ops);
    }
    column_clear(removed);
    column_clear(added);
}

static bool has_null_key(const NettingRules *rules, const SideCursor *cursor)
{
    for (size_t i = 0; i < rules->key_count; i++) {
        if (column_is_null(column_find(&cursor->rows.rows, rules->key_ids[i]), cursor->at))
            return true;
    }
    return false;
}

// Takes the row at a side's cursor, which nothing cancels.
static void take_survivor(Netting *netting, Side side, Column *rows, Buffer *ops)
{
    const SideCursor *cursor = &netting->cursors[side];
    if (!netting->rules.key_count) {
        const RowOp addition = netting->rules.keeps_latest ? ROW_UPDATE : ROW_INSERT;
        emit(&cursor->rows.rows, cursor->at, side == netting->pass,
             side == SIDE_REMOVED ? ROW_DELETE : addition, rows, ops);
        return;
    }
    const bool keeps_latest = netting->rules.keeps_latest;
    if (keeps_latest && has_null_key(&netting->rules, cursor)) {
        end_group(netting, rows, ops);
        emit(&cursor->rows.rows, cursor->at, 1, side == SIDE_REMOVED ? ROW_DELETE : ROW_UPDATE,
             rows, ops);
        return;
    }
    Bytes key = sort_key_at(cursor);
    key.size -= DIGEST_BYTES;
    Column *group = netting->group[side];
    if (!bytes_equal(key, buffer_bytes(&netting->key)) ||
        (!keeps_latest && group->count && column_size(group) > BATCH_BYTES)) {
        end_group(netting, rows, ops);
        netting->key.size = 0;
        buffer_append_bytes(&netting->key, key);
    }
    if (!keeps_latest || !group->count)
        column_append_range(group, &cursor->rows.rows, cursor->at, 1);
}

static Status end_pass(Netting *netting, Column *rows, Buffer *ops, bool *out_has_more, Error *err)
{
    end_group(netting, rows, ops);
    *out_has_more = !netting->rules.key_count && netting->pass == SIDE_REMOVED;
    netting->pass = SIDE_ADDED;
    return *out_has_more ? start_pass(netting, err) : OK;
}

Status netting_read(Netting *netting, Column *rows, Buffer *ops, bool *out_has_more, Error *err)
{
    SideCursor *cursors = netting->cursors;
    *out_has_more = true;
    for (size_t step = 0; step < STEPS_MAX && rows->count < BATCH_ROWS; step++) {
        const Bytes removed = sort_key_at(&cursors[SIDE_REMOVED]);
        const Bytes added = sort_key_at(&cursors[SIDE_ADDED]);
        if (!removed.size && !added.size)
            return end_pass(netting, rows, ops, out_has_more, err);
        const int order = !removed.size ? 1 : !added.size ? -1 : bytes_compare(removed, added);
        if (order)
            take_survivor(netting, order < 0 ? SIDE_REMOVED : SIDE_ADDED, rows, ops);
        if (order <= 0)
            TRY(advance(&cursors[SIDE_REMOVED], err));
        if (order >= 0)
            TRY(advance(&cursors[SIDE_ADDED], err));
        if (order && column_size(rows) >= BATCH_BYTES)
            break;
    }
    return OK;
}
