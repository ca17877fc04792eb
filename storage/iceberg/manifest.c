#include "storage/iceberg/manifest.h"

#include "storage/iceberg/manifest_fields.h"

#include <stdlib.h>

static const ManifestField manifest_entry_fields[] = {
    {ID_STATUS, "status", SHAPE_INT, "RRR", 0},
    {ID_SNAPSHOT_ID, "snapshot_id", SHAPE_LONG, "Roo", 0},
    {ID_SEQUENCE_NUMBER, "sequence_number", SHAPE_LONG, "-oo", 0},
    {ID_FILE_SEQUENCE_NUMBER, "file_sequence_number", SHAPE_LONG, "-oo", 0},
    {ID_DATA_FILE, "data_file", SHAPE_RECORD, "RRR", 0},
};

static const ManifestField data_file_fields[] = {
    {ID_CONTENT, "content", SHAPE_INT, "-RR", 0},
    {ID_FILE_PATH, "file_path", SHAPE_STRING, "RRR", 0},
    {ID_FILE_FORMAT, "file_format", SHAPE_STRING, "RRR", 0},
    {ID_PARTITION, "partition", SHAPE_RECORD, "RRR", 0},
    {ID_RECORD_COUNT, "record_count", SHAPE_LONG, "RRR", 0},
    {ID_FILE_SIZE, "file_size_in_bytes", SHAPE_LONG, "RRR", 0},
    {ID_BLOCK_SIZE, "block_size_in_bytes", SHAPE_LONG, "R--", 0},
    {ID_COLUMN_SIZES, "column_sizes", SHAPE_COUNT_MAP, "ooo", 117},
    {ID_VALUE_COUNTS, "value_counts", SHAPE_COUNT_MAP, "ooo", 119},
    {ID_NULL_COUNTS, "null_value_counts", SHAPE_COUNT_MAP, "ooo", 121},
    {ID_NAN_COUNTS, "nan_value_counts", SHAPE_COUNT_MAP, "ooo", 138},
    {ID_LOWER_BOUNDS, "lower_bounds", SHAPE_BOUND_MAP, "ooo", 126},
    {ID_UPPER_BOUNDS, "upper_bounds", SHAPE_BOUND_MAP, "ooo", 129},
    {ID_KEY_METADATA, "key_metadata", SHAPE_BYTES, "ooo", 0},
    {ID_SPLIT_OFFSETS, "split_offsets", SHAPE_LONG_LIST, "ooo", 133},
    {ID_EQUALITY_IDS, "equality_ids", SHAPE_INT_LIST, "-oo", 136},
    {ID_SORT_ORDER_ID, "sort_order_id", SHAPE_INT, "ooo", 0},
    {ID_FIRST_ROW_ID, "first_row_id", SHAPE_LONG, "--o", 0},
    {ID_REFERENCED_DATA_FILE, "referenced_data_file", SHAPE_STRING, "-oo", 0},
    {ID_CONTENT_OFFSET, "content_offset", SHAPE_LONG, "--o", 0},
    {ID_CONTENT_SIZE, "content_size_in_bytes", SHAPE_LONG, "--o", 0},
};

static const ManifestField manifest_file_fields[] = {
    {ID_MANIFEST_PATH, "manifest_path", SHAPE_STRING, "RRR", 0},
    {ID_MANIFEST_LENGTH, "manifest_length", SHAPE_LONG, "RRR", 0},
    {ID_SPEC_ID, "partition_spec_id", SHAPE_INT, "RRR", 0},
    {ID_MANIFEST_CONTENT, "content", SHAPE_INT, "-RR", 0},
    {ID_MANIFEST_SEQUENCE_NUMBER, "sequence_number", SHAPE_LONG, "-RR", 0},
    {ID_MIN_SEQUENCE_NUMBER, "min_sequence_number", SHAPE_LONG, "-RR", 0},
    {ID_ADDED_SNAPSHOT_ID, "added_snapshot_id", SHAPE_LONG, "RRR", 0},
    {ID_ADDED_FILES, "added_files_count", SHAPE_INT, "oRR", 0},
    {ID_EXISTING_FILES, "existing_files_count", SHAPE_INT, "oRR", 0},
    {ID_DELETED_FILES, "deleted_files_count", SHAPE_INT, "oRR", 0},
    {ID_ADDED_ROWS, "added_rows_count", SHAPE_LONG, "oRR", 0},
    {ID_EXISTING_ROWS, "existing_rows_count", SHAPE_LONG, "oRR", 0},
    {ID_DELETED_ROWS, "deleted_rows_count", SHAPE_LONG, "oRR", 0},
    {ID_PARTITIONS, "partitions", SHAPE_SUMMARY_LIST, "ooo", 508},
    {ID_MANIFEST_KEY_METADATA, "key_metadata", SHAPE_BYTES, "ooo", 0},
    {ID_MANIFEST_FIRST_ROW_ID, "first_row_id", SHAPE_LONG, "--o", 0},
    // Older names, for files that have no field ids.
    {ID_ADDED_FILES, "added_data_files_count", SHAPE_INT, "---", 0},
    {ID_EXISTING_FILES, "existing_data_files_count", SHAPE_INT, "---", 0},
    {ID_DELETED_FILES, "deleted_data_files_count", SHAPE_INT, "---", 0},
};

static const ManifestField field_summary_fields[] = {
    {ID_CONTAINS_NULL, "contains_null", SHAPE_BOOLEAN, "RRR", 0},
    {ID_CONTAINS_NAN, "contains_nan", SHAPE_BOOLEAN, "ooo", 0},
    {ID_LOWER_BOUND, "lower_bound", SHAPE_BYTES, "ooo", 0},
    {ID_UPPER_BOUND, "upper_bound", SHAPE_BYTES, "ooo", 0},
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

Bytes partition_key_of(const PartitionSpec *spec, const Value *partition, Arena *arena)
{
    SCOPED(buffer_free) Buffer key = {0};
    buffer_append_le32(&key, (uint32_t)spec->id);
    for (size_t i = 0; i < spec->fields.count; i++)
        value_append_key(&key, partition[i]);
    return arena_copy(arena, buffer_bytes(&key));
}
