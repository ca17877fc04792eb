#include "storage/write/rows_change.h"

#include "storage/iceberg/side_state.h"
#include "storage/scan/deletes.h"
#include "storage/scan/file_scan.h"
#include "storage/text/log_position.h"
#include "storage/write/delete_writer.h"
#include "storage/write/merge.h"
#include "storage/write/rewrite.h"

// A row group is held in memory, and many requests may be writing at once.
#define ROW_GROUP_SIZE_MAX (INT64_C(32) << 20)

typedef struct Maker {
    const RowsWrite *write;
    const TableView *view;
    Output output;
    Placement placement;
    Arena *arena;
    Removals removals;
    Map cleared;                  // Paths of the data files that an overwrite removes whole.
    const Truncation *truncation; // If it has not been applied before.
    const Field *position;        // The column of log positions, if those order the rows.
    RowsChange *out;
} Maker;

bool rewrites_on_write(const Metadata *metadata, const Settings *settings)
{
    return metadata->format_version < 2 || settings->copy_on_write;
}

static bool replaces_all(const Maker *maker)
{
    const StagedRows *first = maker->write->batches[0];
    return first->op == WRITE_OVERWRITE_TABLE ||
           (first->op == WRITE_OVERWRITE_PARTITIONS &&
            spec_is_unpartitioned(maker->placement.spec) && sorter_row_count(first->sorter));
}

static Status write_unkeyed(Maker *maker, Error *err)
{
    const RowsWrite *write = maker->write;
    SCOPED(arena_release) Arena scratch = {0};
    RowWriter *writer =
        row_writer_open(&maker->output, &maker->placement, &maker->view->schema->type,
                        write->spill_folder, maker->arena);
    TRY(row_writer_add_sorted(
        writer, staged_reader_open(write->batches, write->batch_count, &scratch), err));
    for (size_t i = 0; i < write->batch_count; i++)
        maker->out->counts[i].inserted = sorter_row_count(write->batches[i]->sorter);
    return row_writer_finish(writer, &maker->out->change.added, err);
}

static Status write_keyed(Maker *maker, Error *err)
{
    const RowsWrite *write = maker->write;
    Arena *arena = maker->arena;
    KeySpec key;
    MergeRules rules;
    Type *type = ARENA_NEW(arena, Type);
    *type = rewrite_type(maker->view, arena);
    TRY(key_spec_of(maker->view->metadata, maker->view->schema, arena, &key, err));
    TRY(merge_rules_of(maker->view->metadata, arena, &rules, err));
    Merge merge = {.indexes = write->indexes,
                   .view = maker->view,
                   .key = &key,
                   .rules = &rules,
                   .old_rows = OLD_ROWS_MERGED,
                   .batches = write->batches,
                   .batch_count = write->batch_count,
                   .type = type,
                   .writer = row_writer_open(&maker->output, &maker->placement, type,
                                             write->spill_folder, arena),
                   .removals = &maker->removals,
                   .counts = maker->out->counts};
    if (write_op_overwrites(write->batches[0]->op))
        merge.old_rows = replaces_all(maker) ? OLD_ROWS_IGNORED : OLD_ROWS_REMOVED;
    TRY(tombstones_open(maker->view, &key, &rules, write->now_ms, replaces_all(maker), arena,
                        &merge.tombstones, err));
    const Truncation *truncation = &write->batches[0]->truncation;
    if (truncation->is_given && !merge_has_truncated(&merge, truncation))
        maker->truncation = merge.truncation = truncation;
    maker->position = rules.by_log ? rules.order_by.items[0] : NULL;
    const Status status = merge_run(&merge, err);
    maker->out->culprit = merge.culprit;
    TRY(status);
    TRY(row_writer_finish(merge.writer, &maker->out->change.added, err));
    return tombstones_write(merge.tombstones, &maker->output, &maker->out->change, err);
}

// A file from before the spec changed may hold rows of the overwritten partitions among others.
static Status remove_rows_within(Maker *maker, const ContentFile *file, const Map *partitions,
                                 Error *err)
{
    const Placement *placement = &maker->placement;
    SCOPED(arena_release) Arena scratch = {0};
    VEC(int32_t) ids = {0};
    for (size_t i = 0; i < placement->spec->fields.count; i++)
        VEC_PUSH(&scratch, ids, placement->spec->fields.items[i].source_id);
    Type *type = ARENA_NEW(&scratch, Type);
    *type = type_select(&maker->view->schema->type, ids.items, ids.count, &scratch);
    const RowSet *deleted;
    FileScan scan;
    TRY(deletes_load(maker->view, file, &scratch, &deleted, err));
    TRY(file_scan_open(maker->view, file, type, &scratch, &scan, err));
    Column *batch = column_in(&scratch, type), *keys = sort_keys_in(&scratch);
    for (size_t rows = 1; rows; column_clear(batch), column_clear(keys)) {
        const int64_t first = scan.position;
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &rows, err));
        placement_add_keys(placement, placement->spec->fields.count, batch, keys);
        for (size_t row = 0; row < rows; row++) {
            if (map_has(partitions, column_get(keys, row).bytes) &&
                !rowset_contains(deleted, first + (int64_t)row))
                rowset_add(removals_of(&maker->removals, file), first + (int64_t)row);
        }
    }
    return OK;
}

static Bytes partition_prefix(const Maker *maker, const ContentFile *file, Arena *arena)
{
    SCOPED(buffer_free) Buffer prefix = {0};
    placement_append_prefix(&prefix, &maker->placement, file);
    return arena_copy(arena, buffer_bytes(&prefix));
}

static Status clear_file(Maker *maker, const ContentFile *file, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const RowSet *deleted;
    TRY(deletes_load(maker->view, file, &scratch, &deleted, err));
    maker->out->counts[0].deleted +=
        file->record_count - rowset_count_below(deleted, file->record_count);
    map_entry(&maker->cleared, bytes_of(file->path), maker->arena);
    VEC_PUSH(maker->arena, maker->out->change.removed, file);
    return OK;
}

static Status overwrite(Maker *maker, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const ContentFiles *added = &maker->out->change.added;
    Map partitions = {0};
    for (size_t i = 0; i < added->count; i++)
        map_entry(&partitions, partition_prefix(maker, &added->items[i], &scratch), &scratch);
    const FileList files = fileset_data_files(maker->view->files, &scratch);
    for (size_t i = 0; i < files.count; i++) {
        const ContentFile *file = files.items[i];
        const bool same_spec = file->spec_id == maker->placement.spec->id;
        if (replaces_all(maker) ||
            (same_spec && map_has(&partitions, partition_prefix(maker, file, &scratch))))
            TRY(clear_file(maker, file, err));
        else if (!same_spec && added->count)
            TRY(remove_rows_within(maker, file, &partitions, err));
    }
    return OK;
}

// Finds the live rows of a file that the truncate ends, and whether any outlives it.
static Status find_truncated(Maker *maker, const ContentFile *file, RowSet *ended, bool *out_spares,
                             Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Type *type = ARENA_NEW(&scratch, Type);
    *type = type_select(&maker->view->schema->type, &maker->position->id, 1, &scratch);
    const RowSet *deleted;
    FileScan scan;
    TRY(deletes_load(maker->view, file, &scratch, &deleted, err));
    TRY(file_scan_open(maker->view, file, type, &scratch, &scan, err));
    Column *batch = column_in(&scratch, type);
    for (size_t rows = 1; rows; column_clear(batch)) {
        const int64_t first = scan.position;
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &rows, err));
        for (size_t row = 0; row < rows; row++) {
            const Value position = column_get(batch->children, row);
            if (rowset_contains(deleted, first + (int64_t)row))
                continue;
            if (position.kind != VALUE_NULL &&
                log_position_precedes(bytes_of(maker->truncation->position), position.bytes))
                *out_spares = true;
            else
                rowset_add(ended, first + (int64_t)row);
        }
    }
    return OK;
}

// Rows that follow it in the log may have come first, by another partition of the topic.
static Status truncate_rows(Maker *maker, Error *err)
{
    const FileList files = fileset_data_files(maker->view->files, maker->arena);
    for (size_t i = 0; i < files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        RowSet *ended = rowset_new(&scratch);
        bool spares = false;
        if (maker->position && *maker->truncation->position)
            TRY(find_truncated(maker, files.items[i], ended, &spares, err));
        if (!spares) {
            TRY(clear_file(maker, files.items[i], err));
        } else if (rowset_count(ended)) {
            rowset_add_all(removals_of(&maker->removals, files.items[i]), ended);
            maker->out->counts[0].deleted += rowset_count(ended);
        }
    }
    return OK;
}

static Status rewrite_without(Maker *maker, const RowDeletion *deletion, Error *err)
{
    Arena *arena = maker->arena;
    Change *change = &maker->out->change;
    const RowSet *deleted;
    TRY(deletes_load(maker->view, deletion->data, arena, &deleted, err));
    RowSet *dropped = rowset_new(arena);
    rowset_add_all(dropped, deleted);
    rowset_add_all(dropped, deletion->rows);
    VEC_PUSH(arena, change->removed, deletion->data);
    if (rowset_count_below(dropped, deletion->data->record_count) == deletion->data->record_count)
        return OK;

    Rewrite rewrite = {0};
    const ContentFile *refused;
    VEC_PUSH(arena, rewrite.inputs, (RewriteInput){deletion->data, dropped});
    const RewriteTools tools = {.output = &maker->output, .view = maker->view};
    TRY(rewrite_files(&tools, arena, &rewrite, &refused, err));
    for (size_t i = 0; i < rewrite.outputs.count; i++)
        VEC_PUSH(arena, change->added, rewrite.outputs.items[i]);
    return OK;
}

static Status remove_rows(Maker *maker, bool *out_removes, Error *err)
{
    Change *change = &maker->out->change;
    VEC(RowDeletion) deletions = {0};
    for (size_t i = 0; i < maker->removals.by_path.entries.count; i++) {
        const MapEntry *entry = &maker->removals.by_path.entries.items[i];
        const RowDeletion *deletion = entry->value;
        if (map_has(&maker->cleared, entry->key))
            continue;
        VEC_PUSH(maker->arena, deletions, *deletion);
        if (write_op_overwrites(maker->write->batches[0]->op))
            maker->out->counts[0].deleted += rowset_count(deletion->rows);
    }
    *out_removes = deletions.count || change->removed.count;

    const bool rewrites = rewrites_on_write(maker->view->metadata, &maker->output.settings);
    for (size_t i = 0; rewrites && i < deletions.count; i++)
        TRY(rewrite_without(maker, &deletions.items[i], err));
    const bool removes_files = change->removed.count;
    if (!rewrites)
        TRY(deletions_write(&maker->output, maker->view, deletions.items, deletions.count,
                            maker->arena, change, err));
    if (removes_files)
        change_drop_idle_deletes(change, maker->view->files, maker->arena);
    return OK;
}

Status rows_change_make(const RowsWrite *write, Arena *arena, RowsChange *out, Error *err)
{
    *out = (RowsChange){.counts = ARENA_ARRAY(arena, RowCounts, write->batch_count),
                        .culprit = write->batch_count};
    Maker maker = {write,     write->view, *write->output, .arena = arena, .removals.arena = arena,
                   .out = out};
    Settings *settings = &maker.output.settings;
    settings->parquet_group_size = MIN(settings->parquet_group_size, ROW_GROUP_SIZE_MAX);
    TRY(placement_of(write->view->metadata, arena, &maker.placement, err));

    Change *change = &out->change;
    TRY(write->batches[0]->keyed ? write_keyed(&maker, err) : write_unkeyed(&maker, err));
    if (write_op_overwrites(write->batches[0]->op))
        TRY(overwrite(&maker, err));
    if (maker.truncation)
        TRY(truncate_rows(&maker, err));
    for (size_t i = 0; i < write->batch_count; i++)
        out->counts[i].skipped += write->batches[i]->idle_count;
    bool removes, adds = change->added.count;
    TRY(remove_rows(&maker, &removes, err));

    out->is_empty = !adds && !removes && !properties_get(&change->summary, SIDE_STATE_KEY);
    for (size_t i = 0; i < change->added.count; i++) // Rewritten files count too.
        adds |= change->added.items[i].content == CONTENT_DATA;
    change->operation = !removes ? "append" : adds ? "overwrite" : "delete";
    properties_set(&change->summary, "engine-name", "frazil", arena);
    return OK;
}
