#include "storage/write/staging.h"

#include "base/text.h"
#include "storage/column/sort_key.h"
#include "storage/write/merge_rules.h"
#include "storage/write/output.h"
#include "storage/write/placement.h"

#include <inttypes.h>

const char *write_op_name(WriteOp op)
{
    static const char *const names[] = {"upsert",         "insert",      "append",
                                        "delete",         "soft-delete", "overwrite-partitions",
                                        "overwrite-table"};
    return names[op];
}

bool write_op_overwrites(WriteOp op)
{
    return op == WRITE_OVERWRITE_PARTITIONS || op == WRITE_OVERWRITE_TABLE;
}

bool staging_is_alike(const Metadata *a, const Metadata *b)
{
    static const char engine[] = "frazil.merge.engine";
    return a == b || (bytes_equal(a->schema->text, b->schema->text) &&
                      bytes_equal(a->spec->text, b->spec->text) &&
                      bytes_equal(a->sort_order->text, b->sort_order->text) &&
                      text_equal(properties_get(&a->properties, engine),
                                 properties_get(&b->properties, engine)));
}

typedef struct Stager {
    StagedRows *staged;
    MergeRules rules;
    Placement placement;
    Column *keys, *actions, *lines, *ordinals;
    int64_t row_count;
    Column *columns; // Borrowed ones, laid out for the sorter.
} Stager;

static Status choose_action(const Stager *stager, RowOp given, int64_t line, RowAction *out,
                            Error *err)
{
    const WriteOp op = stager->staged->op;
    const bool removes = given == ROW_RETRACT || given == ROW_DELETE;
    bool fits = given == ROW_AS_ASKED || removes;
    if (op == WRITE_DELETE || op == WRITE_SOFT_DELETE) {
        *out = op == WRITE_DELETE ? ACTION_DELETE : ACTION_SOFT_DELETE;
    } else if (removes) {
        *out = given == ROW_RETRACT ? ACTION_RETRACT : ACTION_DELETE;
        fits = op == WRITE_UPSERT || op == WRITE_INSERT;
    } else {
        *out = op == WRITE_INSERT && given != ROW_UPDATE ? ACTION_INSERT : ACTION_UPSERT;
        fits = op != WRITE_APPEND || given != ROW_UPDATE;
    }
    static const char *const spellings[] = {"", "+I", "-U", "+U", "-D"};
    if (!fits)
        return FAIL(err, ERR_INVALID, "%s %" PRId64 ", column _op: \"%s\" does not go with op=%s",
                    stager->staged->line_word, line, spellings[given], write_op_name(op));
    if (*out == ACTION_RETRACT && stager->rules.engine == MERGE_AGGREGATE)
        return FAIL(err, ERR_INVALID,
                    "%s %" PRId64 ", column _op: \"-U\" cannot be taken back out of an aggregate",
                    stager->staged->line_word, line);
    return OK;
}

static void add_row_keys(const Schema *schema, const Column *rows, Column *keys)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Column **parts = ARENA_ARRAY(&scratch, const Column *, schema->key_ids.count);
    for (size_t i = 0; i < schema->key_ids.count; i++)
        parts[i] = column_find(rows, schema->key_ids.items[i]);
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t i = 0; i < schema->key_ids.count; i++)
            sort_key_append_present(&keys->values, column_get(parts[i], row));
        sort_keys_end(keys);
    }
}

static Status number_events(Stager *stager, const RowBatch *batch, Error *err)
{
    column_clear(stager->ordinals);
    stager->staged->leaves_unchanged |= batch->unchanged->values.size > 0;
    for (size_t i = 0; i < batch->rows->count; i++) {
        column_append(stager->ordinals, value_integer(stager->row_count++));
        if (!stager->staged->keyed && column_get(batch->unchanged, i).bytes.size)
            return FAIL(err, ERR_INVALID,
                        "%s %" PRId64 ": a value is unavailable, and an append cannot fill it in",
                        stager->staged->line_word, batch->lines[i]);
    }
    return OK;
}

static Status finish(StagedRows *staged, const RecordNotes *events, Error *err)
{
    if (events) {
        staged->truncation = events->truncation;
        staged->idle_count = events->idle;
    }
    if (staged->truncation.is_given && !staged->keyed)
        return FAIL(err, ERR_INVALID,
                    "%s %" PRId64 ": a truncate cannot be appended; truncate=ignore skips it",
                    staged->line_word, staged->truncation.line);
    return sorter_finish(staged->sorter, err);
}

static Status stage_batch(Stager *stager, const RowBatch *batch, Error *err)
{
    const StagedRows *staged = stager->staged;
    const Column *rows = batch->rows;
    column_clear(stager->keys);
    column_clear(stager->actions);
    column_clear(stager->lines);
    for (size_t i = 0; i < rows->count; i++) {
        RowAction action;
        TRY(choose_action(stager, batch->ops[i], batch->lines[i], &action, err));
        buffer_append_le32(&stager->actions->values, action);
    }
    column_add_slots(stager->actions, NULL, rows->count);
    buffer_append(&stager->lines->values, batch->lines, rows->count * sizeof *batch->lines);
    column_add_slots(stager->lines, NULL, rows->count);

    if (staged->keyed)
        add_row_keys(staged->metadata->schema, rows, stager->keys);
    else
        placement_add_keys(&stager->placement, stager->placement.parts.count, rows, stager->keys);
    const size_t field_count = rows->type->field_count;
    memcpy(stager->columns, rows->children, field_count * sizeof *stager->columns);
    Column *extras = &stager->columns[field_count];
    extras[STAGED_ACTION] = *stager->actions;
    extras[STAGED_LINE] = *stager->lines;
    if (staged->has_events) {
        TRY(number_events(stager, batch, err));
        extras[STAGED_UNCHANGED] = *batch->unchanged;
        extras[STAGED_ORDINAL] = *stager->ordinals;
    }
    return sorter_add(staged->sorter, stager->columns, stager->keys, err);
}

static Status check_table(const Metadata *metadata, WriteOp op, Arena *arena, Error *err)
{
    const char *obstacle = output_obstacle(metadata, arena);
    if (obstacle)
        return FAIL(err, ERR_UNSUPPORTED, "rows cannot be written: %s", obstacle);
    if (!metadata->schema->key_ids.count && op != WRITE_APPEND && !write_op_overwrites(op))
        return FAIL(err, ERR_INVALID, "op=%s needs a key, and the table has no identifier fields",
                    write_op_name(op));
    return OK;
}

Status rows_stage(RowSource *source, const Metadata *metadata, WriteOp op, const char *spill_folder,
                  Arena *arena, StagedRows *out, Error *err)
{
    static const Field extras[] = {{.id = -1, .name = "_action", .type.kind = TYPE_INT},
                                   {.id = -2, .name = "_line", .type.kind = TYPE_LONG},
                                   {.id = -3, .name = "_unchanged", .type.kind = TYPE_BINARY},
                                   {.id = -4, .name = "_ordinal", .type.kind = TYPE_LONG}};
    SCOPED(arena_release) Arena scratch = {0};
    TRY(check_table(metadata, op, &scratch, err));
    const Schema *schema = metadata->schema;
    *out = (StagedRows){metadata, op, schema->key_ids.count && op != WRITE_APPEND,
                        row_source_events(source), .line_word = row_source_line_word(source)};
    if (out->has_events && op != WRITE_UPSERT && op != WRITE_APPEND)
        return FAIL(err, ERR_INVALID, "format=debezium goes with op=upsert or op=append");
    const size_t extra_count = out->has_events ? STAGED_EXTRA_COUNT : STAGED_UNCHANGED;
    Type *type = ARENA_NEW(arena, Type);
    *type = type_with_fields(&schema->type, extras, out->keyed ? extra_count : 0, arena);
    out->sorter = sorter_open(type, spill_folder, arena);

    Stager stager = {
        .staged = out,
        .keys = sort_keys_in(&scratch),
        .actions = column_in(&scratch, &extras[0].type),
        .lines = column_in(&scratch, &extras[1].type),
        .ordinals = column_in(&scratch, &extras[STAGED_ORDINAL].type),
        .columns = ARENA_ARRAY(&scratch, Column, schema->type.field_count + STAGED_EXTRA_COUNT)};
    TRY(placement_of(metadata, &scratch, &stager.placement, err));
    if (out->keyed)
        TRY(merge_rules_of(metadata, &scratch, &stager.rules, err));

    const bool deletes = op == WRITE_DELETE || op == WRITE_SOFT_DELETE;
    RowTarget *target = ARENA_NEW(arena, RowTarget);
    *target = (RowTarget){.type = &schema->type,
                          .key_ids = schema->key_ids.items,
                          .key_count = schema->key_ids.count,
                          .sparse = deletes || (out->keyed && merge_rules_combine(&stager.rules)),
                          .whole_structs = !deletes};
    TRY(row_source_start(source, target, err));
    for (RowBatch batch;;) {
        TRY(row_source_read(source, &batch, err));
        if (!batch.rows->count)
            return finish(out, row_source_events(source), err);
        TRY(stage_batch(&stager, &batch, err));
    }
}

SortedReader *staged_reader_open(const StagedRows *const *batches, size_t count, Arena *arena)
{
    Sorter **sorters = ARENA_ARRAY(arena, Sorter *, count);
    for (size_t i = 0; i < count; i++)
        sorters[i] = batches[i]->sorter;
    return sorted_reader_open(sorters, count, arena);
}

Status staged_check_inserts(const StagedRows *staged, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer live_key = {0};
    SortedReader *reader = staged_reader_open(&staged, 1, &scratch);
    for (SortedRows sorted = {.has_more = staged->op == WRITE_INSERT}; sorted.has_more;) {
        TRY(sorted_read(reader, &sorted, err));
        const Column *extras = &sorted.rows.children[staged->metadata->schema->type.field_count];
        for (size_t i = 0; i < sorted.rows.count; i++) {
            const Bytes key = column_get(sorted.keys, i).bytes;
            const int64_t action = column_get(&extras[0], i).integer;
            if (action == ACTION_INSERT && bytes_equal(key, buffer_bytes(&live_key)))
                return FAIL(err, ERR_EXISTS, "%s %" PRId64 ": an earlier row has the same key",
                            staged->line_word, column_get(&extras[1], i).integer);
            live_key.size = 0;
            if (action == ACTION_INSERT || action == ACTION_UPSERT)
                buffer_append_bytes(&live_key, key);
        }
    }
    return OK;
}
