#include "api/iceberg/scan_tasks.h"

#include "base/text.h"
#include "storage/column/column_json.h"

#include <ctype.h>
#include <inttypes.h>

typedef struct TaskWriter {
    Buffer *out;
    const Metadata *metadata;
    const TaskFormat *format;
    Arena *scratch;
    int32_t spec_id; // The one that `partition_type` is of.
    Type partition_type;
    Map delete_numbers; // From a delete file's address to its place in `deletes`.
    FileList deletes;
} TaskWriter;

typedef enum Metric {
    METRIC_SIZE,
    METRIC_VALUES,
    METRIC_NULLS,
    METRIC_NANS,
    METRIC_LOWER,
    METRIC_UPPER,
} Metric;

static const char *const metric_names[] = {"column-sizes",     "value-counts", "null-value-counts",
                                           "nan-value-counts", "lower-bounds", "upper-bounds"};

static void write_hex(Buffer *out, Bytes bytes)
{
    buffer_append_byte(out, '"');
    const size_t start = out->size;
    hex_append(out, bytes);
    for (size_t i = start; i < out->size; i++)
        out->data[i] = (uint8_t)toupper(out->data[i]);
    buffer_append_byte(out, '"');
}

static void write_optional(Buffer *out, const char *name, int64_t number)
{
    if (number >= 0)
        buffer_printf(out, ",\"%s\":%" PRId64, name, number);
}

static bool is_null_in(const Type *partition_type, const ContentFile *file, size_t slot)
{
    return file->partition[slot].kind == VALUE_NULL ||
           partition_type->fields[slot].type.kind == TYPE_UNKNOWN;
}

// Java can read no value whose type went with a dropped column.
static Type shown_partition_type(const Metadata *metadata, int32_t spec_id, Arena *arena)
{
    const PartitionSpec *spec = metadata_spec(metadata, spec_id);
    Type type = metadata_partition_type(metadata, spec, arena);
    Field *fields = ARENA_ARRAY(arena, Field, type.field_count);
    for (size_t i = 0; i < type.field_count; i++) {
        const PartitionField *field = &spec->fields.items[i];
        const TransformKind kind = field->transform.kind;
        if ((kind != TRANSFORM_IDENTITY && kind != TRANSFORM_TRUNCATE) ||
            type_find(&metadata->schema->type, field->source_id))
            fields[i] = type.fields[i];
    }
    type.fields = fields;
    return type;
}

static void write_partition(TaskWriter *writer, const ContentFile *file)
{
    const Type *type = &writer->partition_type;
    if (type->kind != TYPE_STRUCT || writer->spec_id != file->spec_id) {
        writer->spec_id = file->spec_id;
        writer->partition_type =
            shown_partition_type(writer->metadata, file->spec_id, writer->scratch);
    }
    for (size_t i = 0; writer->format->omits_null_partitions && i < type->field_count; i++)
        if (is_null_in(type, file, i))
            return;
    Buffer *out = writer->out;
    buffer_append_text(out, ",\"partition\":[");
    for (size_t i = 0; i < type->field_count; i++) {
        const Type *kind = &type->fields[i].type;
        buffer_append_text(out, i ? "," : "");
        if (is_null_in(type, file, i))
            buffer_append_text(out, "null");
        else if (kind->kind == TYPE_FIXED || kind->kind == TYPE_BINARY)
            write_hex(out, file->partition[i].bytes);
        else
            value_write_json(out, kind, file->partition[i]);
    }
    buffer_append_byte(out, ']');
}

// Bounds go in their binary form, which is the only one that Java reads.
static void write_metric(const TaskWriter *writer, const ContentFile *file, Metric metric)
{
    SCOPED(buffer_free) Buffer keys = {0}, values = {0};
    for (size_t i = 0; i < writer->format->stats_ids.count; i++) {
        const ColumnMetrics *of = content_file_metrics(file, writer->format->stats_ids.items[i]);
        if (!of)
            continue;
        const int64_t counts[] = {of->size, of->value_count, of->null_count, of->nan_count};
        const Bytes bound = metric == METRIC_LOWER ? of->lower : of->upper;
        if (metric < METRIC_LOWER ? counts[metric] < 0 : !bound.data)
            continue;
        buffer_append_text(&values, keys.size ? "," : "");
        buffer_printf(&keys, "%s%d", keys.size ? "," : "", of->field_id);
        if (metric < METRIC_LOWER)
            buffer_printf(&values, "%" PRId64, counts[metric]);
        else
            write_hex(&values, bound);
    }
    if (keys.size)
        buffer_printf(writer->out, ",\"%s\":{\"keys\":[%s],\"values\":[%s]}", metric_names[metric],
                      buffer_string(&keys), buffer_string(&values));
}

static void write_delete_members(Buffer *out, const ContentFile *file)
{
    if (file_target(file).size) {
        buffer_append_text(out, ",\"referenced-data-file\":");
        json_write_string(out, file_target(file));
    }
    write_optional(out, "content-offset", file->content_offset);
    write_optional(out, "content-size-in-bytes", file->content_size);
    if (file->content != CONTENT_EQUALITY_DELETES)
        return;
    buffer_append_text(out, ",\"equality-ids\":[");
    for (size_t i = 0; i < file->equality_ids.count; i++)
        buffer_printf(out, "%s%d", i ? "," : "", file->equality_ids.items[i]);
    buffer_append_byte(out, ']');
}

static void write_file(TaskWriter *writer, const ContentFile *file)
{
    static const char *const contents[] = {"data", "position-deletes", "equality-deletes"};
    static const char *const formats[] = {"parquet", "avro", "orc", "puffin"};
    Buffer *out = writer->out;
    buffer_printf(out,
                  "{\"content\":\"%s\",\"file-format\":\"%s\",\"spec-id\":%d,"
                  "\"file-size-in-bytes\":%" PRId64 ",\"record-count\":%" PRId64 ",\"file-path\":",
                  contents[file->content], formats[file->format], file->spec_id, file->size,
                  file->record_count);
    json_write_string(out, bytes_of(file->path));
    write_partition(writer, file);
    if (file->key_metadata.data) {
        buffer_append_text(out, ",\"key-metadata\":");
        write_hex(out, file->key_metadata);
    }
    for (size_t i = 0; i < file->split_offsets.count; i++)
        buffer_printf(out, "%s%" PRId64, i ? "," : ",\"split-offsets\":[",
                      file->split_offsets.items[i]);
    buffer_append_text(out, file->split_offsets.count ? "]" : "");
    write_optional(out, "sort-order-id", file->sort_order_id);
    write_optional(out, "first-row-id", file->first_row_id);
    if (file->content != CONTENT_DATA)
        write_delete_members(out, file);
    for (size_t i = 0; file->content == CONTENT_DATA && i < COUNT_OF(metric_names); i++)
        write_metric(writer, file, (Metric)i);
    buffer_append_byte(out, '}');
}

static size_t delete_number(TaskWriter *writer, const ContentFile *const *file)
{
    MapEntry *entry =
        map_entry(&writer->delete_numbers, bytes_at(file, sizeof(void *)), writer->scratch);
    const size_t number = (size_t)(entry - writer->delete_numbers.entries.items);
    if (number == writer->deletes.count)
        VEC_PUSH(writer->scratch, writer->deletes, *file);
    return number;
}

// The residual is never left out: PyIceberg would then count every row, and Java would fail.
static void write_task(TaskWriter *writer, const FileTask *task)
{
    Buffer *out = writer->out;
    buffer_append_text(out, "{\"data-file\":");
    write_file(writer, task->file);
    for (size_t i = 0; i < task->deletes.count; i++)
        buffer_printf(out, "%s%zu", i ? "," : ",\"delete-file-references\":[",
                      delete_number(writer, &task->deletes.items[i]));
    buffer_append_text(out, task->deletes.count ? "]" : "");
    buffer_append_text(out, ",\"residual-filter\":");
    buffer_append_bytes(out, task->residual);
    buffer_append_byte(out, '}');
}

void scan_tasks_write(Buffer *out, const Metadata *metadata, const PlanPage *page,
                      const TaskFormat *format)
{
    SCOPED(arena_release) Arena scratch = {0};
    TaskWriter writer = {.out = out, .metadata = metadata, .format = format, .scratch = &scratch};
    buffer_append_text(out, "\"file-scan-tasks\":[");
    for (size_t i = 0; i < page->tasks.count; i++) {
        buffer_append_text(out, i ? "," : "");
        write_task(&writer, &page->tasks.items[i]);
    }
    buffer_append_text(out, "],\"delete-files\":[");
    for (size_t i = 0; i < writer.deletes.count; i++) {
        buffer_append_text(out, i ? "," : "");
        write_file(&writer, writer.deletes.items[i]);
    }
    buffer_append_byte(out, ']');
}
