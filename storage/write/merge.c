#include "storage/write/merge.h"

#include "storage/column/column_json.h"
#include "storage/column/sort_key.h"
#include "storage/scan/table_scan.h"
#include "storage/text/log_position.h"
#include "storage/write/delete_writer.h"

#include <inttypes.h>

// The key whose rows are being played. It may last from one chunk of sorted rows into the next.
typedef struct KeyState {
    bool is_open;
    Buffer key;
    VEC(RowAddress) old; // Its rows in the table.
    bool is_live, has_changed;
    RowRef row;     // Not set for an old row whose values nothing needs.
    int64_t row_id; // Or -1.
    bool has_order; // The row's, or when there is none the tombstone's.
    Buffer order;
    bool is_buried; // It needs a new tombstone if it ends with no row.
} KeyState;

// One staged row.
typedef struct Step {
    RowRef row;
    size_t batch;
    RowAction action;
    bool gives_order; // Some order-by column is not null.
    Buffer order;
} Step;

typedef struct Merger {
    Merge *merge;
    const MergeRules *rules;
    Arena *arena;
    size_t field_count;
    Type old_type; // What is read of old rows.
    bool reads_whole_rows;
    KeyState state;
    Step step, retraction; // The latter waits to see what follows it.
    bool is_retracting;
    Bytes floor;     // The log position of the last truncate, or empty.
    Column *made[2]; // Rows that we put together, in turn.
    const Column **order_columns, **old_order_columns, *old_row_ids;

    SortedRows chunk;
    Column *old, *out;
    VEC(uint32_t) taken; // Rows of the chunk that go to `out` as they are, and are not yet there.
    size_t out_count;
    size_t fetch_pace;
} Merger;

RowSet *removals_of(Removals *removals, const ContentFile *data)
{
    MapEntry *entry = map_entry(&removals->by_path, bytes_of(data->path), removals->arena);
    if (!entry->value) {
        entry->value = ARENA_NEW(removals->arena, RowDeletion);
        *(RowDeletion *)entry->value = (RowDeletion){data, rowset_new(removals->arena)};
    }
    return (RowSet *)((RowDeletion *)entry->value)->rows;
}

// Returns whether any of the values is there.
static bool read_order(const Merger *merger, const Column *const *columns, size_t slot, Buffer *out)
{
    bool has_value = false;
    out->size = 0;
    for (size_t i = 0; i < merger->rules->order_by.count; i++) {
        const Value value = column_get(columns[i], slot);
        sort_key_append(out, value, false, true);
        has_value |= value.kind != VALUE_NULL;
    }
    return has_value;
}

static void set_order(KeyState *state, Bytes order)
{
    state->order.size = 0;
    buffer_append_bytes(&state->order, order);
    state->has_order = order.size > 0;
}

// An empty batch for the key's next row, other than the one that holds its present row.
static Column *next_made(Merger *merger)
{
    Column *made = merger->made[merger->state.row.batch == merger->made[0]];
    column_clear(made);
    return made;
}

// The text within the sort key of a log position, which has a byte before it and two after.
static Bytes position_in(Bytes order)
{
    return order.size > 3 ? bytes_at(order.data + 1, order.size - 3) : bytes_of("");
}

static Bytes position_of(const Merger *merger, const Buffer *order)
{
    return merger->rules->by_log ? position_in(buffer_bytes(order)) : bytes_of("");
}

static Value extra_of(const Merger *merger, int extra, size_t slot)
{
    return column_get(&merger->chunk.rows.children[merger->field_count + (size_t)extra], slot);
}

static bool is_truncated(const Merger *merger, const Step *step)
{
    const Truncation *truncation = merger->merge->truncation;
    const Bytes position = position_of(merger, &step->order);
    return log_position_precedes(position, merger->floor) ||
           (truncation && !log_position_precedes(bytes_of(truncation->position), position) &&
            extra_of(merger, STAGED_ORDINAL, step->row.slot).integer < truncation->rows_before);
}

static bool is_late(const Merger *merger, const Step *step)
{
    const KeyState *state = &merger->state;
    if (merger->rules->by_log)
        return state->has_order && log_position_precedes(position_of(merger, &step->order),
                                                         position_of(merger, &state->order));
    return state->has_order &&
           bytes_compare(buffer_bytes(&step->order), buffer_bytes(&state->order)) < 0;
}

static void play_delete(Merger *merger, const Step *step)
{
    KeyState *state = &merger->state;
    RowCounts *counts = &merger->merge->counts[step->batch];
    if (step->gives_order && is_late(merger, step)) {
        counts->skipped++;
        return;
    }
    if (step->gives_order)
        set_order(state, buffer_bytes(&step->order));
    state->is_buried |= step->gives_order || (state->is_live && state->has_order);
    if (!state->is_live) {
        counts->skipped++;
        return;
    }
    counts->deleted++;
    state->has_changed = true;
    state->row_id = -1;
    state->row = (RowRef){0};
    state->is_live = false;
}

static void play_soft_delete(Merger *merger, const Step *step)
{
    KeyState *state = &merger->state;
    if (!state->is_live || (step->gives_order && is_late(merger, step))) {
        merger->merge->counts[step->batch].skipped++;
        return;
    }
    Column *made = next_made(merger);
    merge_rules_soft_delete(merger->rules, state->row, step->row, made);
    state->row = (RowRef){made, 0};
    state->has_changed = true;
    if (step->gives_order)
        set_order(state, buffer_bytes(&step->order));
    merger->merge->counts[step->batch].deleted++;
}

static Status refuse_insert(const Merger *merger, RowRef row, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    const KeySpec *key = merger->merge->key;
    for (size_t i = 0; i < key->fields.count; i++) {
        buffer_printf(&text, "%s%s = ", i ? ", " : "", key->fields.items[i]->name);
        column_write_json(&text, column_find(row.batch, key->fields.items[i]->id), row.slot);
    }
    return FAIL(err, ERR_EXISTS, "there is already a row with %.*s",
                BYTES_SHOWN(buffer_bytes(&text)));
}

// Gives *row, where it is to leave a value as it was, that of the key's row.
static Status fill_unchanged(Merger *merger, Bytes fields, RowRef *row, Error *err)
{
    const KeyState *state = &merger->state;
    if (!state->is_live) {
        error_set(
            err, "the event leaves out an unchanged value, and the key has no row to take it from");
        error_prefix(err, "column %s", merger->rules->type->fields[load_le32(fields.data)].name);
        return ERR_INVALID;
    }
    if (merge_rules_combine(merger->rules))
        return OK; // It is null, which means the same there.
    Column *made = next_made(merger);
    for (size_t i = 0, at = 0; i < merger->field_count; i++) {
        const bool is_unchanged = at < fields.size && load_le32(fields.data + at) == i;
        const RowRef from = is_unchanged ? state->row : *row;
        column_append_range(&made->children[i], &from.batch->children[i], from.slot, 1);
        at += is_unchanged ? sizeof(uint32_t) : 0;
    }
    column_end_slot(made);
    *row = (RowRef){made, 0};
    return OK;
}

static Status play_write(Merger *merger, const Step *step, Error *err)
{
    KeyState *state = &merger->state;
    RowCounts *counts = &merger->merge->counts[step->batch];
    if (state->is_live && step->action == ACTION_INSERT)
        return refuse_insert(merger, step->row, err);
    // Where a null means "as it was", an update that gives no order leaves the row's in place.
    const bool keeps_order =
        state->is_live && !step->gives_order && merge_rules_combine(merger->rules);
    if ((!keeps_order && is_late(merger, step)) ||
        (state->is_live && merger->rules->engine == MERGE_FIRST_ROW)) {
        counts->skipped++;
        return OK;
    }
    RowRef row = step->row;
    if (merger->merge->batches[step->batch]->leaves_unchanged) {
        const Bytes fields = extra_of(merger, STAGED_UNCHANGED, row.slot).bytes;
        if (fields.size)
            TRY(fill_unchanged(merger, fields, &row, err));
    }
    if (merge_rules_combine(merger->rules)) {
        Column *made = next_made(merger);
        TRY(merge_rules_apply(merger->rules, state->row, step->row, made, err));
        row = (RowRef){made, 0};
    }
    ++*(state->is_live ? &counts->updated : &counts->inserted);
    state->row = row;
    state->is_live = state->has_changed = true;
    if (!keeps_order)
        set_order(state, buffer_bytes(&step->order));
    return OK;
}

// `next` is the key's next step, or NULL.
static void settle_retraction(Merger *merger, const Step *next)
{
    const bool is_replaced =
        next && next->batch == merger->retraction.batch && next->action == ACTION_UPSERT;
    if (merger->is_retracting && !is_replaced)
        play_delete(merger, &merger->retraction);
    merger->is_retracting = false;
}

static Status play(Merger *merger, size_t slot, Error *err)
{
    const Column *rows = &merger->chunk.rows;
    Step *step = &merger->step;
    step->row = (RowRef){rows, slot};
    step->batch = merger->chunk.sources[slot];
    step->action = (RowAction)extra_of(merger, STAGED_ACTION, slot).integer;
    step->gives_order = read_order(merger, merger->order_columns, slot, &step->order);
    settle_retraction(merger, step);

    if (is_truncated(merger, step)) {
        merger->merge->counts[step->batch].skipped++;
    } else if (step->action == ACTION_RETRACT) {
        const Step spare = merger->retraction;
        merger->retraction = *step;
        merger->step = spare;
        merger->is_retracting = true;
    } else if (step->action == ACTION_DELETE) {
        play_delete(merger, step);
    } else if (step->action == ACTION_SOFT_DELETE) {
        play_soft_delete(merger, step);
    } else {
        const Status status = play_write(merger, step, err);
        if (status != OK)
            merger->merge->culprit = step->batch;
        TRY_WITH(status, err, "%s %" PRId64, merger->merge->batches[step->batch]->line_word,
                 extra_of(merger, STAGED_LINE, slot).integer);
    }
    return OK;
}

static void flush_taken(Merger *merger)
{
    for (size_t i = 0; merger->taken.count && i < merger->field_count; i++)
        column_append_slots(&merger->out->children[i], &merger->chunk.rows.children[i],
                            merger->taken.items, merger->taken.count);
    merger->taken.count = 0;
}

static void copy_fields(const Merger *merger, RowRef row, Column *out)
{
    for (size_t i = 0; i < merger->field_count; i++)
        column_append_range(&out->children[i], &row.batch->children[i], row.slot, 1);
}

static void emit(Merger *merger)
{
    const KeyState *state = &merger->state;
    if (state->row.batch == &merger->chunk.rows) {
        VEC_PUSH(merger->arena, merger->taken, (uint32_t)state->row.slot);
    } else {
        flush_taken(merger);
        copy_fields(merger, state->row, merger->out);
    }
    if (merger->out->type->field_count > merger->field_count) {
        Column *lineage = &merger->out->children[merger->field_count];
        column_append(&lineage[0], state->row_id < 0 ? value_null() : value_integer(state->row_id));
        column_append_nulls(&lineage[1], 1); // Inherited from the commit.
    }
    merger->out_count++;
}

static void close_key(Merger *merger)
{
    KeyState *state = &merger->state;
    if (!state->is_open)
        return;
    settle_retraction(merger, NULL);
    for (size_t i = 0; state->has_changed && i < state->old.count; i++)
        rowset_add(removals_of(merger->merge->removals, state->old.items[i].file),
                   state->old.items[i].position);
    if (state->is_live && state->has_changed)
        emit(merger);
    if (!state->is_live && state->is_buried)
        tombstones_add(merger->merge->tombstones, buffer_bytes(&state->key),
                       buffer_bytes(&state->order));
    state->is_open = false;
}

// The keys that start in one chunk, and what the table has for them.
typedef struct Found {
    VEC(uint32_t) starts; // Each key's first slot.
    IndexMatches matches;
    size_t next_match;
    RowAddress *newest;                // Each key's row, or NULL if none is to be read.
    size_t fetched_first, fetched_end; // The keys whose rows the merger holds.
} Found;

static void open_key(Merger *merger, Found *found, size_t index)
{
    KeyState *state = &merger->state;
    state->key.size = state->old.count = 0;
    buffer_append_bytes(&state->key,
                        column_get(merger->chunk.keys, found->starts.items[index]).bytes);
    for (; found->next_match < found->matches.count; found->next_match++) {
        const IndexMatch *match = &found->matches.items[found->next_match];
        if (match->key != index)
            break;
        VEC_PUSH(merger->arena, state->old, (RowAddress){match->file, match->position});
    }
    state->is_open = true;
    state->is_live = state->old.count && merger->merge->old_rows == OLD_ROWS_MERGED;
    state->has_changed = state->is_buried = state->has_order = false;
    state->row = (RowRef){0};
    state->row_id = -1;

    Bytes order;
    if (state->is_live && merger->old_type.field_count) {
        const size_t slot = index - found->fetched_first;
        if (merger->old_row_ids && !column_is_null(merger->old_row_ids, slot))
            state->row_id = column_get(merger->old_row_ids, slot).integer;
        if (merger->reads_whole_rows)
            state->row = (RowRef){merger->old, slot};
        state->has_order = read_order(merger, merger->old_order_columns, slot, &state->order);
    } else if (!state->is_live && merger->merge->old_rows == OLD_ROWS_MERGED &&
               tombstones_find(merger->merge->tombstones, buffer_bytes(&state->key), &order)) {
        set_order(state, order);
    }
    const Truncation *truncation = merger->merge->truncation;
    if (truncation && state->is_live &&
        !(state->has_order && log_position_precedes(bytes_of(truncation->position),
                                                    position_of(merger, &state->order)))) {
        state->is_live = state->has_order = false;
        state->row = (RowRef){0};
        state->row_id = -1;
    }
}

static Status find_old_rows(Merger *merger, Found *found, Arena *arena, Error *err)
{
    const Merge *merge = merger->merge;
    const size_t count = found->starts.count;
    if (merge->old_rows == OLD_ROWS_IGNORED || !count)
        return OK;
    KeyHash *hashes = ARENA_ARRAY(arena, KeyHash, merger->chunk.rows.count);
    key_hash_rows(merge->key, &merger->chunk.rows, hashes);
    for (size_t i = 0; i < count; i++)
        hashes[i] = hashes[found->starts.items[i]];
    TRY(index_find(merge->indexes, merge->view, hashes, count, arena, &found->matches, err));
    if (merge->old_rows != OLD_ROWS_MERGED || !merger->old_type.field_count)
        return OK;

    found->newest = ARENA_ARRAY(arena, RowAddress, count);
    for (size_t i = found->matches.count; i-- > 0;) {
        const IndexMatch *match = &found->matches.items[i];
        found->newest[match->key] = (RowAddress){match->file, match->position};
    }
    return OK;
}

static Status write_out(Merger *merger, Error *err)
{
    flush_taken(merger);
    column_add_slots(merger->out, NULL, merger->out_count);
    TRY(row_writer_add(merger->merge->writer, merger->out, err));
    column_clear(merger->out);
    merger->out_count = 0;
    return OK;
}

// Old rows may be far larger than the staged ones, so a chunk's are not all held at once.
static Status fetch_old_rows(Merger *merger, Found *found, Error *err)
{
    TRY(write_out(merger, err));
    const size_t first = found->fetched_first = found->fetched_end;
    if (!merger->reads_whole_rows) // Row ids and ordering values are small.
        merger->fetch_pace = SIZE_MAX;
    TRY(rows_fetch_some(merger->merge->view, found->newest + first, found->starts.count - first,
                        &merger->fetch_pace, merger->old, err));
    found->fetched_end += merger->old->count;
    return OK;
}

// The chunk is about to go, and the last key may have more rows in the next.
static void keep_open_row(Merger *merger)
{
    RowRef *row = &merger->state.row;
    const bool is_whole = row->batch == &merger->chunk.rows || row->batch == merger->old;
    if (!merger->state.is_open || !is_whole)
        return;
    Column *made = next_made(merger);
    copy_fields(merger, *row, made);
    column_end_slot(made);
    *row = (RowRef){made, 0};
}

static Status merge_chunk(Merger *merger, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const SortedRows *chunk = &merger->chunk;
    Found found = {0};
    Bytes previous = buffer_bytes(&merger->state.key);
    for (size_t slot = 0; slot < chunk->rows.count; slot++) {
        const Bytes key = column_get(chunk->keys, slot).bytes;
        if (!bytes_equal(key, previous))
            VEC_PUSH(&scratch, found.starts, (uint32_t)slot);
        previous = key;
    }
    TRY(find_old_rows(merger, &found, &scratch, err));
    for (size_t i = 0; i < merger->rules->order_by.count; i++)
        merger->order_columns[i] = column_find(&chunk->rows, merger->rules->order_by.items[i]->id);

    for (size_t slot = 0, next = 0; slot < chunk->rows.count; slot++) {
        if (next < found.starts.count && found.starts.items[next] == slot) {
            close_key(merger);
            if (found.newest && next == found.fetched_end)
                TRY(fetch_old_rows(merger, &found, err));
            open_key(merger, &found, next++);
        }
        TRY(play(merger, slot, err));
    }
    if (!chunk->has_more)
        close_key(merger);
    keep_open_row(merger);
    return write_out(merger, err);
}

// All of an old row is read only if a new one is made from it.
static void choose_old_type(Merger *merger)
{
    const Merge *merge = merger->merge;
    merger->reads_whole_rows = merge_rules_combine(merger->rules);
    for (size_t i = 0; i < merge->batch_count; i++)
        merger->reads_whole_rows |=
            merge->batches[i]->op == WRITE_SOFT_DELETE || merge->batches[i]->leaves_unchanged;
    VEC(int32_t) ids = {0};
    for (size_t i = 0; merger->reads_whole_rows && i < merger->field_count; i++)
        VEC_PUSH(merger->arena, ids, merge->type->fields[i].id);
    for (size_t i = 0; i < merger->rules->order_by.count; i++)
        VEC_PUSH(merger->arena, ids, merger->rules->order_by.items[i]->id);
    VEC_PUSH(merger->arena, ids, FIELD_ID_ROW_ID);
    merger->old_type = type_select(merge->type, ids.items, ids.count, merger->arena);
}

static void merger_free(Merger *merger)
{
    buffer_free(&merger->state.key);
    buffer_free(&merger->state.order);
    buffer_free(&merger->step.order);
    buffer_free(&merger->retraction.order);
}

static Bytes stored_floor(const Merge *merge)
{
    Bytes order;
    return merge->rules->by_log && tombstones_find(merge->tombstones, bytes_of(""), &order)
               ? position_in(order)
               : bytes_of("");
}

bool merge_has_truncated(const Merge *merge, const Truncation *truncation)
{
    const Bytes floor = stored_floor(merge), position = bytes_of(truncation->position);
    return floor.size && (bytes_equal(position, floor) || log_position_precedes(position, floor));
}

// No row has the empty key, so its tombstone stands for all.
static void set_floor(Merger *merger)
{
    const Merge *merge = merger->merge;
    merger->floor = stored_floor(merge);
    if (!merge->truncation || !*merge->truncation->position || !merge->rules->by_log)
        return;
    merger->floor = bytes_of(merge->truncation->position);
    SCOPED(buffer_free) Buffer order = {0};
    sort_key_append(&order, value_bytes(merger->floor), false, true);
    tombstones_add(merge->tombstones, bytes_of(""), buffer_bytes(&order));
}

Status merge_run(Merge *merge, Error *err)
{
    SCOPED(merger_free)
    Merger merger = {
        .merge = merge, .rules = merge->rules, .field_count = merge->rules->type->field_count};
    SCOPED(arena_release) Arena arena = {0};
    const size_t order_count = merge->rules->order_by.count;
    merge->culprit = merge->batch_count;
    merger.arena = &arena;
    choose_old_type(&merger);
    set_floor(&merger);
    merger.old = column_in(&arena, &merger.old_type);
    merger.old_row_ids = column_find(merger.old, FIELD_ID_ROW_ID);
    merger.out = column_in(&arena, merge->type);
    merger.made[0] = column_in(&arena, merge->rules->type);
    merger.made[1] = column_in(&arena, merge->rules->type);
    merger.order_columns = ARENA_ARRAY(&arena, const Column *, order_count);
    merger.old_order_columns = ARENA_ARRAY(&arena, const Column *, order_count);
    for (size_t i = 0; i < order_count; i++)
        merger.old_order_columns[i] = column_find(merger.old, merge->rules->order_by.items[i]->id);

    SortedReader *reader = staged_reader_open(merge->batches, merge->batch_count, &arena);
    do {
        TRY(sorted_read(reader, &merger.chunk, err));
        TRY(merge_chunk(&merger, err));
    } while (merger.chunk.has_more);
    return OK;
}
