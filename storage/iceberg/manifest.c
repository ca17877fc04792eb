#include "storage/iceberg/manifest.h"

#include "storage/iceberg/manifest_fields.h"

#include <stdlib.h>

static const ManifestField manifest_entry_fields[] = {
    {ID_STATUS, SHAPE_INT, "status", "RRR", 0},
    {ID_SNAPSHOT_ID, SHAPE_LONG, "snapshot_id", "Roo", 0},
    {ID_SEQUENCE_NUMBER, SHAPE_LONG, "sequence_number", "-oo", 0},
    {ID_FILE_SEQUENCE_NUMBER, SHAPE_LONG, "file_sequence_number", "-oo", 0},
    {ID_DATA_FILE, SHAPE_RECORD, "data_file", "RRR", 0},
};

static const ManifestField data_file_fields[] = {
    {ID_CONTENT, SHAPE_INT, "content", "-RR", 0},
    {ID_FILE_PATH, SHAPE_STRING, "file_path", "RRR", 0},
    {ID_FILE_FORMAT, SHAPE_STRING, "file_format", "RRR", 0},
    {ID_PARTITION, SHAPE_RECORD, "partition", "RRR", 0},
    {ID_RECORD_COUNT, SHAPE_LONG, "record_count", "RRR", 0},
    {ID_FILE_SIZE, SHAPE_LONG, "file_size_in_bytes", "RRR", 0},
    {ID_BLOCK_SIZE, SHAPE_LONG, "block_size_in_bytes", "R--", 0},
    {ID_COLUMN_SIZES, SHAPE_COUNT_MAP, "column_sizes", "ooo", 117},
    {ID_VALUE_COUNTS, SHAPE_COUNT_MAP, "value_counts", "ooo", 119},
    {ID_NULL_COUNTS, SHAPE_COUNT_MAP, "null_value_counts", "ooo", 121},
    {ID_NAN_COUNTS, SHAPE_COUNT_MAP, "nan_value_counts", "ooo", 138},
    {ID_LOWER_BOUNDS, SHAPE_BOUND_MAP, "lower_bounds", "ooo", 126},
    {ID_UPPER_BOUNDS, SHAPE_BOUND_MAP, "upper_bounds", "ooo", 129},
    {ID_KEY_METADATA, SHAPE_BYTES, "key_metadata", "ooo", 0},
    {ID_SPLIT_OFFSETS, SHAPE_LONG_LIST, "split_offsets", "ooo", 133},
    {ID_EQUALITY_IDS, SHAPE_INT_LIST, "equality_ids", "-oo", 136},
    {ID_SORT_ORDER_ID, SHAPE_INT, "sort_order_id", "ooo", 0},
    {ID_FIRST_ROW_ID, SHAPE_LONG, "first_row_id", "--o", 0},
    {ID_REFERENCED_DATA_FILE, SHAPE_STRING, "referenced_data_file", "-oo", 0},
    {ID_CONTENT_OFFSET, SHAPE_LONG, "content_offset", "--o", 0},
    {ID_CONTENT_SIZE, SHAPE_LONG, "content_size_in_bytes", "--o", 0},
};

static const ManifestField manifest_file_fields[] = {
    {ID_MANIFEST_PATH, SHAPE_STRING, "manifest_path", "RRR", 0},
    {ID_MANIFEST_LENGTH, SHAPE_LONG, "manifest_length", "RRR", 0},
    {ID_SPEC_ID, SHAPE_INT, "partition_spec_id", "RRR", 0},
    {ID_MANIFEST_CONTENT, SHAPE_INT, "content", "-RR", 0},
    {ID_MANIFEST_SEQUENCE_NUMBER, SHAPE_LONG, "sequence_number", "-RR", 0},
    {ID_MIN_SEQUENCE_NUMBER, SHAPE_LONG, "min_sequence_number", "-RR", 0},
    {ID_ADDED_SNAPSHOT_ID, SHAPE_LONG, "added_snapshot_id", "RRR", 0},
    {ID_ADDED_FILES, SHAPE_INT, "added_files_count", "oRR", 0},
    {ID_EXISTING_FILES, SHAPE_INT, "existing_files_count", "oRR", 0},
    {ID_DELETED_FILES, SHAPE_INT, "deleted_files_count", "oRR", 0},
    {ID_ADDED_ROWS, SHAPE_LONG, "added_rows_count", "oRR", 0},
    {ID_EXISTING_ROWS, SHAPE_LONG, "existing_rows_count", "oRR", 0},
    {ID_DELETED_ROWS, SHAPE_LONG, "deleted_rows_count", "oRR", 0},
    {ID_PARTITIONS, SHAPE_SUMMARY_LIST, "partitions", "ooo", 508},
    {ID_MANIFEST_KEY_METADATA, SHAPE_BYTES, "key_metadata", "ooo", 0},
    {ID_MANIFEST_FIRST_ROW_ID, SHAPE_LONG, "first_row_id", "--o", 0},
    // Older names, for files that have no field ids.
    {ID_ADDED_FILES, SHAPE_INT, "added_data_files_count", "---", 0},
    {ID_EXISTING_FILES, SHAPE_INT, "existing_data_files_count", "---", 0},
    {ID_DELETED_FILES, SHAPE_INT, "deleted_data_files_count", "---", 0},
};

static const ManifestField field_summary_fields[] = {
    {ID_CONTAINS_NULL, SHAPE_BOOLEAN, "contains_null", "RRR", 0},
    {ID_CONTAINS_NAN, SHAPE_BOOLEAN, "contains_nan", "ooo", 0},
    {ID_LOWER_BOUND, SHAPE_BYTES, "lower_bound", "ooo", 0},
    {ID_UPPER_BOUND, SHAPE_BYTES, "upper_bound", "ooo", 0},
};

const ManifestRecord manifest_entry_record = {manifest_entry_fields,
                                              COUNT_OF(manifest_entry_fields)};
const ManifestRecord data_file_record = {data_file_fields, COUNT_OF(data_file_fields)};
const ManifestRecord manifest_file_record = {manifest_file_fields, COUNT_OF(manifest_file_fields)};
const ManifestRecord field_summary_record = {field_summary_fields, COUNT_OF(field_summary_fields)};

const char *const file_format_names[] = {
    [FORMAT_PARQUET] = "PARQUET",
    [FORMAT_AVRO] = "AVRO",
    [FORMAT_ORC] = "ORC",
    [FORMAT_PUFFIN] = "PUFFIN",
};

ContentFile content_file_new(FileContent content, FileFormat format, const char *path)
{
    return (ContentFile){
        .status = ENTRY_ADDED,
        .snapshot_id = NO_SNAPSHOT,
        .sequence_number = INHERITED,
        .file_sequence_number = INHERITED,
        .first_row_id = INHERITED,
        .content = content,
        .format = format,
        .path = path,
        .sort_order_id = -1,
        .content_offset = -1,
        .content_size = -1,
    };
}

static int compare_field_id(const void *key, const void *item)
{
    const int32_t a = *(const int32_t *)key, b = ((const ColumnMetrics *)item)->field_id;
    return (a > b) - (a < b);
}

const ColumnMetrics *content_file_metrics(const ContentFile *file, int32_t field_id)
{
    if (!file->metrics.count)
        return NULL;
    return bsearch(&field_id, file->metrics.items, file->metrics.count, sizeof(ColumnMetrics),
                   compare_field_id);
}

static Bytes copy_optional(Bytes bytes, Arena *arena)
{
    return bytes.data ? arena_copy(arena, bytes) : bytes;
}

static void *copy_items(const void *items, size_t count, size_t size, Arena *arena)
{
    return count ? memcpy(arena_alloc(arena, count, size), items, count * size) : NULL;
}

#define COPY_VEC(vec, arena)                                                                       \
    ((vec).items = copy_items((vec).items, (vec).count, sizeof *(vec).items, (arena)),             \
     (vec).capacity = (vec).count)

ContentFile *content_file_copy(const ContentFile *file, const Metadata *metadata, Arena *arena)
{
    ContentFile *copy = copy_items(file, 1, sizeof *file, arena);
    copy->path = arena_strdup(arena, file->path);
    copy->referenced_data_file = arena_strdup(arena, file->referenced_data_file);
    copy->partition_key = arena_copy(arena, file->partition_key);
    copy->key_metadata = copy_optional(file->key_metadata, arena);
    COPY_VEC(copy->split_offsets, arena);
    COPY_VEC(copy->equality_ids, arena);
    COPY_VEC(copy->metrics, arena);
    for (size_t i = 0; i < copy->metrics.count; i++) {
        copy->metrics.items[i].lower = copy_optional(file->metrics.items[i].lower, arena);
        copy->metrics.items[i].upper = copy_optional(file->metrics.items[i].upper, arena);
    }
    const size_t width = metadata_spec(metadata, file->spec_id)->fields.count;
    Value *partition = ARENA_ARRAY(arena, Value, width);
    for (size_t i = 0; i < width; i++)
        partition[i] = value_copy(file->partition[i], arena);
    copy->partition = partition;
    return copy;
}

Bytes partition_key_of(const PartitionSpec *spec, const Value *partition, Arena *arena)
{
    SCOPED(buffer_free) Buffer key = {0};
    buffer_append_le32(&key, (uint32_t)spec->id);
    for (size_t i = 0; i < spec->fields.count; i++)
        value_append_key(&key, partition[i]);
    return arena_copy(arena, buffer_bytes(&key));
}
