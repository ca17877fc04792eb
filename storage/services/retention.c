#include "storage/services/retention.h"

#include "base/clock.h"
#include "storage/column/calendar.h"
#include "storage/iceberg/expression.h"
#include "storage/scan/deletes.h"
#include "storage/scan/file_scan.h"
#include "storage/write/delete_writer.h"

// A replaced table may give a field id any type, and bounds do not say which they were written in.
static bool had_another_type(const Metadata *metadata, const Field *field)
{
    for (size_t i = 0; i < metadata->schemas.count; i++) {
        const Field *earlier = type_find(&metadata->schemas.items[i]->type, field->id);
        if (earlier && earlier->type.kind != field->type.kind)
            return true;
    }
    return false;
}

Status retention_rule_of(const Metadata *metadata, const char *column, int64_t max_age_ms,
                         RetentionRule *out, Error *err)
{
    const Type *type = &metadata->schema->type;
    const Field *field;
    TRY_WITH(expression_find_field(type, column, true, &field, err), err, "property %s",
             RETENTION_COLUMN_PROPERTY);
    const TypeKind kind = field->type.kind;
    if (!type_find_in_structs(type, field->id) ||
        (kind != TYPE_DATE && (kind < TYPE_TIMESTAMP || kind > TYPE_TIMESTAMPTZ_NS)))
        return FAIL(err, ERR_INVALID,
                    "property %s: column %s must hold one date or timestamp a row",
                    RETENTION_COLUMN_PROPERTY, column);
    *out = (RetentionRule){field, max_age_ms, .is_nested = true,
                           .was_retyped = had_another_type(metadata, field)};
    for (size_t i = 0; i < type->field_count; i++)
        out->is_nested &= type->fields[i].id != field->id;
    return OK;
}

// The first millisecond at which a row with this value is too old.
static int64_t expiry_ms(const RetentionRule *rule, int64_t value)
{
    const TypeKind kind = rule->column->type.kind;
    const int64_t end_ms =
        kind == TYPE_DATE ? (value + 1) * DAY_MS
                          : floor_divide(value, kind >= TYPE_TIMESTAMP_NS ? 1000000 : 1000) + 1;
    return clock_after(end_ms, rule->max_age_ms);
}

// The least value that a transform which keeps order takes to `partition` or beyond, or the
// greatest that there is.
static int64_t least_reaching(Transform transform, const Type *type, int64_t partition)
{
    // Beyond these, a count of hours no longer fits a partition value.
    const int64_t most = type->kind == TYPE_DATE           ? INT32_MAX
                         : type->kind >= TYPE_TIMESTAMP_NS ? INT64_MAX
                                                           : INT64_MAX / 2;
    int64_t low = -most, high = most;
    while (low < high) {
        const int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        if (transform_apply(transform, type, value_integer(middle)).integer < partition)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void narrow_by_partition(const RetentionRule *rule, Transform transform, Value partition,
                                Lifetime *life)
{
    const Type *type = &rule->column->type;
    const bool is_identity = transform.kind == TRANSFORM_IDENTITY;
    if (!is_identity && (transform.kind < TRANSFORM_YEAR || transform.kind > TRANSFORM_HOUR))
        return;
    if (partition.kind != VALUE_INTEGER) {
        life->first_ms = NEVER_MS;
        return;
    }
    const int64_t value = partition.integer;
    const int64_t first = is_identity ? value : least_reaching(transform, type, value);
    const int64_t last = is_identity ? value : least_reaching(transform, type, value + 1) - 1;
    life->first_ms = MAX(life->first_ms, expiry_ms(rule, first));
    life->last_ms = MIN(life->last_ms, expiry_ms(rule, last));
}

static bool read_bound(const Type *type, Bytes bound, int64_t *out)
{
    Value value;
    Error ignored;
    if (!bound.data || value_from_binary(type, bound, &value, &ignored) != OK)
        return false;
    *out = value.integer;
    return true;
}

Lifetime retention_lifetime(const RetentionRule *rule, const Metadata *metadata,
                            const ContentFile *data)
{
    Lifetime life = {INT64_MIN, NEVER_MS};
    const Field *column = rule->column;
    const ColumnMetrics *metrics = content_file_metrics(data, column->id);
    int64_t bound;
    if (metrics && metrics->null_count == data->record_count)
        life.first_ms = NEVER_MS;
    else if (metrics && read_bound(&column->type, metrics->lower, &bound))
        life.first_ms = expiry_ms(rule, bound);
    // Counts that do not come from a Parquet footer can miss the rows where a parent is null.
    const bool has_no_null =
        metrics && !metrics->null_count && (!rule->is_nested || data->format == FORMAT_PARQUET);
    if (has_no_null && read_bound(&column->type, metrics->upper, &bound))
        life.last_ms = expiry_ms(rule, bound);

    const PartitionSpec *spec = metadata_spec(metadata, data->spec_id);
    for (size_t i = 0; i < spec->fields.count; i++) {
        if (spec->fields.items[i].source_id == column->id)
            narrow_by_partition(rule, spec->fields.items[i].transform, data->partition[i], &life);
    }
    // Where the two disagree, rows stay.
    life.last_ms = rule->was_retyped ? NEVER_MS : MAX(life.last_ms, life.first_ms);
    return life;
}

static Status find_old_rows(const Retention *retention, const RewriteTools *tools,
                            const ContentFile *data, const RowSet *deleted, RowSet *out,
                            int64_t *out_next_ms, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const int32_t id = retention->rule.column->id;
    Type *type = ARENA_NEW(&scratch, Type);
    *type = type_select(&tools->view->schema->type, &id, 1, &scratch);
    FileScan scan;
    TRY(file_scan_open(tools->view, data, type, &scratch, &scan, err));
    Column *batch = column_in(&scratch, type);
    for (size_t rows = 1; rows; column_clear(batch)) {
        if (tools->cancel && atomic_load(tools->cancel))
            return FAIL(err, ERR_CANCELLED, "retention was stopped");
        const int64_t first = scan.position;
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &rows, err));
        const Column *times = column_find(batch, id);
        for (size_t i = 0; i < rows; i++) {
            if (column_is_null(times, i) || rowset_contains(deleted, first + (int64_t)i))
                continue;
            const int64_t due_ms = expiry_ms(&retention->rule, column_get(times, i).integer);
            if (due_ms <= retention->now_ms)
                rowset_add(out, first + (int64_t)i);
            else
                *out_next_ms = MIN(*out_next_ms, due_ms);
        }
    }
    return OK;
}

static Status rewrite_without(const RewriteTools *tools, const RowSet *deleted, Arena *arena,
                              ExpiredRows *expired, const ContentFile **out_unread, Error *err)
{
    const char *obstacle = output_obstacle(tools->view->metadata, arena);
    if (obstacle)
        return FAIL(err, ERR_UNSUPPORTED, "%s cannot be rewritten: %s", expired->data->path,
                    obstacle);
    RowSet *dropped = rowset_new(arena);
    rowset_add_all(dropped, deleted);
    rowset_add_all(dropped, expired->rows);
    Rewrite rewrite = {0};
    VEC_PUSH(arena, rewrite.inputs, (RewriteInput){expired->data, dropped});
    TRY(rewrite_files(tools, arena, &rewrite, out_unread, err));
    expired->outputs = rewrite.outputs;
    return OK;
}

Status retention_add_file(Retention *retention, const RewriteTools *tools, const ContentFile *data,
                          bool only_counts, Arena *arena, Faults *faults, int64_t *out_next_ms,
                          Error *err)
{
    const Metadata *metadata = tools->view->metadata;
    *out_next_ms = NEVER_MS;
    if (retention_lifetime(&retention->rule, metadata, data).last_ms <= retention->now_ms) {
        VEC_PUSH(arena, retention->files, (ExpiredRows){.data = data, .count = data->record_count});
        return OK;
    }
    SCOPED(arena_release) Arena scratch = {0};
    const RowSet *deleted;
    RowSet *rows = rowset_new(arena);
    Status status = deletes_load(tools->view, data, &scratch, &deleted, err);
    if (status == OK)
        status = find_old_rows(retention, tools, data, deleted, rows, out_next_ms, err);
    if (status != OK || !rowset_count(rows))
        return faults_add(faults, data, status, arena, err);

    ExpiredRows expired = {.data = data, .count = rowset_count(rows)};
    if (expired.count + rowset_count_below(deleted, data->record_count) < data->record_count) {
        expired.rows = rows;
        expired.is_rewritten =
            tools->output->settings.copy_on_write || metadata->format_version < 2;
    }
    const ContentFile *unread = NULL;
    if (expired.is_rewritten && !only_counts)
        status = rewrite_without(tools, deleted, arena, &expired, &unread, err);
    if (status == OK)
        VEC_PUSH(arena, retention->files, expired);
    return unread || status == ERR_UNSUPPORTED ? faults_add(faults, data, status, arena, err)
                                               : status;
}

RetentionCounts retention_count(const Retention *retention)
{
    RetentionCounts counts = {0};
    for (size_t i = 0; i < retention->files.count; i++) {
        const ExpiredRows *expired = &retention->files.items[i];
        counts.rows += expired->count;
        counts.dropped_files += !expired->rows;
        counts.rewritten_files += expired->is_rewritten;
    }
    return counts;
}

static bool has_same_deletes(const TableView *base, const TableView *head, const ContentFile *data)
{
    SCOPED(arena_release) Arena scratch = {0};
    const FileList then = fileset_deletes_for(base->files, data, &scratch);
    const FileList now = fileset_deletes_for(head->files, data, &scratch);
    for (size_t i = 0; i < now.count; i++) {
        if (!fileset_find_same(base->files, now.items[i]))
            return false;
    }
    return then.count == now.count;
}

// Deleting by position holds whatever else was deleted; removing a file for the lack of live rows,
// or rewriting it, does not.
static bool still_holds(const TableView *base, const TableView *head, const ExpiredRows *expired)
{
    const ContentFile *live = fileset_find(head->files, expired->data->path);
    if (!live || live->sequence_number != expired->data->sequence_number ||
        live->first_row_id != expired->data->first_row_id)
        return false;
    return (expired->rows ? !expired->is_rewritten : expired->count == live->record_count) ||
           has_same_deletes(base, head, live);
}

Status retention_change(const Retention *retention, const TableView *base, const Output *output,
                        const TableView *head, Arena *arena, Change *out, Retention *out_made,
                        Error *err)
{
    *out = (Change){.operation = "delete"};
    properties_set(&out->summary, "engine-name", "frazil", arena);
    *out_made = (Retention){.rule = retention->rule, .now_ms = retention->now_ms};
    VEC(RowDeletion) deletions = {0};
    for (size_t i = 0; views_read_alike(base, head) && i < retention->files.count; i++) {
        const ExpiredRows *expired = &retention->files.items[i];
        if (!still_holds(base, head, expired))
            continue;
        VEC_PUSH(arena, out_made->files, *expired);
        const ContentFile *live = fileset_find(head->files, expired->data->path);
        if (expired->rows && !expired->is_rewritten)
            VEC_PUSH(arena, deletions, (RowDeletion){live, expired->rows});
        else
            VEC_PUSH(arena, out->removed, live);
        for (size_t j = 0; j < expired->outputs.count; j++) {
            VEC_PUSH(arena, out->added, expired->outputs.items[j]);
            out->operation = "overwrite";
        }
    }
    if (out->removed.count)
        change_drop_idle_deletes(out, head->files, arena);
    return deletions_write(output, head, deletions.items, deletions.count, arena, out, err);
}
