// Records are written field by field in the order of the tables in manifest.c, which also give
// the schemas.
#include "storage/avro/container.h"
#include "storage/iceberg/manifest.h"
#include "storage/iceberg/manifest_schema.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

#define V1_BLOCK_SIZE (INT64_C(64) << 20) // Required, and never read.
#define COMPRESS_FROM 8 // Fewer records are smaller than the header, which is never compressed.
#define DEFLATE_LEVEL 1 // Commits wait for these files.

// Starts an optional field, and returns `present`.
static bool append_branch(Buffer *out, bool present)
{
    buffer_append_zigzag(out, present);
    return present;
}

static void append_optional_number(Buffer *out, int64_t number)
{
    if (append_branch(out, number >= 0))
        buffer_append_zigzag(out, number);
}

static void append_optional_bytes(Buffer *out, Bytes bytes)
{
    if (append_branch(out, bytes.data))
        avro_append_bytes(out, bytes);
}

// Starts an optional array or map, which is null when it has no items, and returns whether it has.
// The caller ends it with a count of 0.
static bool append_count(Buffer *out, size_t count)
{
    if (append_branch(out, count > 0))
        buffer_append_zigzag(out, (int64_t)count);
    return count > 0;
}

static AvroHeaderEntry number_entry(const char *key, int64_t number, Arena *arena)
{
    return (AvroHeaderEntry){key, bytes_of(arena_printf(arena, "%" PRId64, number))};
}

static AvroWriter *open_writer(Bytes schema, const AvroHeaderEntry *header, size_t header_count,
                               size_t record_count, Arena *arena)
{
    const Codec codec = record_count < COMPRESS_FROM ? CODEC_NONE : CODEC_DEFLATE;
    return avro_writer_open(schema, header, header_count, codec, DEFLATE_LEVEL, arena);
}

static void append_partition_value(Buffer *out, const Type *type, Value value)
{
    if (!append_branch(out, value.kind != VALUE_NULL))
        return;
    if (type->kind == TYPE_DECIMAL) {
        const size_t size = decimal_size(type->precision);
        decimal_to_bytes(value.decimal, buffer_extend(out, size), size);
    } else if (type_is_variable(type)) {
        avro_append_bytes(out, value.bytes);
    } else if (value.kind == VALUE_INTEGER && type->kind != TYPE_BOOLEAN) {
        buffer_append_zigzag(out, value.integer);
    } else { // Avro holds the rest as bounds do.
        value_append_binary(out, type, value);
    }
}

static int64_t count_in(const ColumnMetrics *metrics, ManifestFieldId id)
{
    return id == ID_COLUMN_SIZES   ? metrics->size
           : id == ID_VALUE_COUNTS ? metrics->value_count
           : id == ID_NULL_COUNTS  ? metrics->null_count
                                   : metrics->nan_count;
}

static void append_counts(Buffer *out, const ContentFile *file, ManifestFieldId id)
{
    size_t count = 0;
    for (size_t i = 0; i < file->metrics.count; i++)
        count += count_in(&file->metrics.items[i], id) >= 0;
    if (!append_count(out, count))
        return;
    for (size_t i = 0; i < file->metrics.count; i++) {
        const ColumnMetrics *metrics = &file->metrics.items[i];
        if (count_in(metrics, id) < 0)
            continue;
        buffer_append_zigzag(out, metrics->field_id);
        buffer_append_zigzag(out, count_in(metrics, id));
    }
    buffer_append_zigzag(out, 0);
}

static Bytes bound_in(const ColumnMetrics *metrics, ManifestFieldId id)
{
    return id == ID_LOWER_BOUNDS ? metrics->lower : metrics->upper;
}

static void append_bounds(Buffer *out, const ContentFile *file, ManifestFieldId id)
{
    size_t count = 0;
    for (size_t i = 0; i < file->metrics.count; i++)
        count += bound_in(&file->metrics.items[i], id).data != NULL;
    if (!append_count(out, count))
        return;
    for (size_t i = 0; i < file->metrics.count; i++) {
        const Bytes bound = bound_in(&file->metrics.items[i], id);
        if (!bound.data)
            continue;
        buffer_append_zigzag(out, file->metrics.items[i].field_id);
        avro_append_bytes(out, bound);
    }
    buffer_append_zigzag(out, 0);
}

static void append_lists(Buffer *out, int32_t version, const ContentFile *file)
{
    if (append_count(out, file->split_offsets.count)) {
        for (size_t i = 0; i < file->split_offsets.count; i++)
            buffer_append_zigzag(out, file->split_offsets.items[i]);
        buffer_append_zigzag(out, 0);
    }
    if (version >= 2 && append_count(out, file->equality_ids.count)) {
        for (size_t i = 0; i < file->equality_ids.count; i++)
            buffer_append_zigzag(out, file->equality_ids.items[i]);
        buffer_append_zigzag(out, 0);
    }
}

static void append_data_file(Buffer *out, int32_t version, const Type *partition,
                             const ContentFile *file)
{
    if (version >= 2)
        buffer_append_zigzag(out, file->content);
    avro_append_bytes(out, bytes_of(file->path));
    avro_append_bytes(out, bytes_of(file_format_names[file->format]));
    for (size_t i = 0; i < partition->field_count; i++)
        append_partition_value(out, &partition->fields[i].type, file->partition[i]);
    buffer_append_zigzag(out, file->record_count);
    buffer_append_zigzag(out, file->size);
    if (version == 1)
        buffer_append_zigzag(out, V1_BLOCK_SIZE);
    append_counts(out, file, ID_COLUMN_SIZES);
    append_counts(out, file, ID_VALUE_COUNTS);
    append_counts(out, file, ID_NULL_COUNTS);
    append_counts(out, file, ID_NAN_COUNTS);
    append_bounds(out, file, ID_LOWER_BOUNDS);
    append_bounds(out, file, ID_UPPER_BOUNDS);
    append_optional_bytes(out, file->key_metadata);
    append_lists(out, version, file);
    append_optional_number(out, file->sort_order_id);
    if (version >= 3)
        append_optional_number(out, file->content == CONTENT_DATA ? file->first_row_id : -1);
    if (version >= 2 && append_branch(out, file->referenced_data_file))
        avro_append_bytes(out, bytes_of(file->referenced_data_file));
    if (version >= 3) {
        append_optional_number(out, file->content_offset);
        append_optional_number(out, file->content_size);
    }
}

static void append_entry(Buffer *out, const ManifestTarget *target, const Type *partition,
                         const ContentFile *file)
{
    const int32_t version = target->metadata->format_version;
    buffer_append_zigzag(out, file->status);
    if (version >= 2)
        append_branch(out, true);
    buffer_append_zigzag(out,
                         file->status == ENTRY_EXISTING ? file->snapshot_id : target->snapshot_id);
    if (version >= 2) {
        append_optional_number(out, file->sequence_number);
        append_optional_number(out, file->file_sequence_number);
    }
    append_data_file(out, version, partition, file);
}

static Status check_partition_value(const Field *field, Value value, Error *err)
{
    if (value.kind == VALUE_NULL)
        return OK;
    if (field->type.kind == TYPE_UNKNOWN)
        return FAIL(err, ERR_UNSUPPORTED,
                    "the transform or the source column of partition field %s is unknown",
                    field->name);
    if (value.kind != value_kind_of(&field->type))
        return FAIL(err, ERR_INVALID, "partition field %s has changed its type to %s", field->name,
                    type_name(&field->type).text);
    // Truncation can round a negative decimal down to more digits than its type has.
    if (value.kind == VALUE_DECIMAL &&
        decimal_min_size(value.decimal) > decimal_size(field->type.precision))
        return FAIL(err, ERR_INVALID, "the value of partition field %s does not fit %s",
                    field->name, type_name(&field->type).text);
    return OK;
}

static Status check_entry(int32_t version, const Type *partition, const ContentFile *file,
                          Error *err)
{
    if (version < 2 && file->content != CONTENT_DATA)
        return FAIL(err, ERR_INVALID, "delete files need format version 2");
    if (version < 3 && file->content == CONTENT_POSITION_DELETES && file->format == FORMAT_PUFFIN)
        return FAIL(err, ERR_INVALID, "deletion vectors need format version 3");
    if (version >= 2 && file->status != ENTRY_ADDED && file->sequence_number == INHERITED)
        return FAIL(err, ERR_INVALID, "only an added file can inherit its sequence number");
    for (size_t i = 0; i < partition->field_count; i++)
        TRY(check_partition_value(&partition->fields[i], file->partition[i], err));
    return OK;
}

static bool has_sources(const Schema *schema, const PartitionSpec *spec)
{
    for (size_t i = 0; i < spec->fields.count; i++) {
        const int32_t source_id = spec->fields.items[i].source_id;
        if (source_id >= 0 && !type_find(&schema->type, source_id))
            return false;
    }
    return true;
}

// Readers bind the header's spec to the header's schema, so it must still have the source columns.
static const Schema *header_schema(const Metadata *metadata, const PartitionSpec *spec)
{
    if (has_sources(metadata->schema, spec))
        return metadata->schema;
    for (size_t i = metadata->schemas.count; i-- > 0;)
        if (has_sources(metadata->schemas.items[i], spec))
            return metadata->schemas.items[i];
    return metadata->schema;
}

static AvroWriter *open_manifest(const Metadata *metadata, const PartitionSpec *spec,
                                 const Type *partition, bool holds_deletes, size_t count,
                                 Arena *arena)
{
    const Schema *schema = header_schema(metadata, spec);
    const AvroHeaderEntry header[] = {
        {"schema", schema->text},
        number_entry("schema-id", schema->id, arena),
        {"partition-spec", spec->fields_text},
        number_entry("partition-spec-id", spec->id, arena),
        number_entry("format-version", metadata->format_version, arena),
        {"content", bytes_of(holds_deletes ? "deletes" : "data")}, // Not in format v1.
    };
    return open_writer(manifest_schema(metadata->format_version, partition, arena), header,
                       COUNT_OF(header) - (metadata->format_version == 1), count, arena);
}

static Bytes bound_of(const Type *type, Value value, Arena *arena)
{
    if (value.kind == VALUE_NULL)
        return (Bytes){0};
    SCOPED(buffer_free) Buffer bound = {0};
    value_append_binary(&bound, type, value);
    return arena_copy(arena, buffer_bytes(&bound));
}

static PartitionSummary summarize_field(const Type *type, size_t slot, const ContentFile *entries,
                                        size_t count, Arena *arena)
{
    PartitionSummary summary = {0};
    Value lower = value_null(), upper = value_null();
    for (size_t i = 0; i < count; i++) {
        const Value value = entries[i].partition[slot];
        if (value.kind == VALUE_NULL) {
            summary.contains_null = true;
        } else if (value.kind == VALUE_REAL && isnan(value.real)) {
            summary.contains_nan = 1;
        } else {
            if (lower.kind == VALUE_NULL || value_compare(value, lower) < 0)
                lower = value;
            if (upper.kind == VALUE_NULL || value_compare(value, upper) > 0)
                upper = value;
        }
    }
    summary.lower = bound_of(type, lower, arena);
    summary.upper = bound_of(type, upper, arena);
    return summary;
}

static void add_rows(int64_t *total, const ContentFile *file)
{
    if (__builtin_add_overflow(*total, MAX(file->record_count, 0), total))
        *total = INT64_MAX;
}

static void count_entry(ManifestFile *manifest, const ContentFile *file)
{
    if (file->status == ENTRY_DELETED) {
        manifest->deleted_files++;
        add_rows(&manifest->deleted_rows, file);
        return;
    }
    const bool added = file->status == ENTRY_ADDED;
    *(added ? &manifest->added_files : &manifest->existing_files) += 1;
    add_rows(added ? &manifest->added_rows : &manifest->existing_rows, file);
    if (file->sequence_number != INHERITED)
        manifest->min_sequence_number = MIN(manifest->min_sequence_number, file->sequence_number);
}

static ManifestFile summarize(const ManifestTarget *target, const Type *partition,
                              const ContentFile *entries, size_t count, Arena *arena)
{
    const int64_t sequence_number =
        target->metadata->format_version > 1 ? target->sequence_number : 0;
    ManifestFile manifest = {
        .spec_id = entries[0].spec_id,
        .holds_deletes = entries[0].content != CONTENT_DATA,
        .sequence_number = sequence_number,
        .min_sequence_number = sequence_number,
        .snapshot_id = target->snapshot_id,
        .has_partitions = true,
        .first_row_id = -1,
    };
    for (size_t i = 0; i < count; i++)
        count_entry(&manifest, &entries[i]);
    for (size_t i = 0; i < partition->field_count; i++)
        VEC_PUSH(arena, manifest.partitions,
                 summarize_field(&partition->fields[i].type, i, entries, count, arena));
    return manifest;
}

Status manifest_write(Store *store, const char *location, const ManifestTarget *target,
                      const ContentFile *entries, size_t count, Arena *arena, ManifestFile *out,
                      Error *err)
{
    assert(count > 0);
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = target->metadata;
    const PartitionSpec *spec = metadata_spec(metadata, entries[0].spec_id);
    if (!spec)
        return FAIL(err, ERR_INVALID, "manifest %s: the table has no partition spec %d", location,
                    entries[0].spec_id);
    const Type partition = metadata_partition_type(metadata, spec, &scratch);
    const bool holds_deletes = entries[0].content != CONTENT_DATA;

    AvroWriter *writer = open_manifest(metadata, spec, &partition, holds_deletes, count, &scratch);
    for (const ContentFile *file = entries; file < entries + count; file++) {
        assert(file->spec_id == spec->id && (file->content != CONTENT_DATA) == holds_deletes);
        TRY_WITH(check_entry(metadata->format_version, &partition, file, err), err,
                 "manifest %s: %s", location, file->path);
        append_entry(&writer->record, target, &partition, file);
        avro_writer_end_record(writer);
    }
    const Bytes body = avro_writer_finish(writer);
    *out = summarize(target, &partition, entries, count, arena);
    out->path = arena_strdup(arena, location);
    out->size = (int64_t)body.size;
    return store_create_soon(store, location, body, err);
}

static void append_summaries(Buffer *out, const ManifestFile *manifest)
{
    if (!append_branch(out, manifest->has_partitions))
        return;
    if (manifest->partitions.count)
        buffer_append_zigzag(out, (int64_t)manifest->partitions.count);
    for (size_t i = 0; i < manifest->partitions.count; i++) {
        const PartitionSummary *summary = &manifest->partitions.items[i];
        buffer_append_byte(out, summary->contains_null);
        if (append_branch(out, summary->contains_nan >= 0))
            buffer_append_byte(out, summary->contains_nan > 0);
        append_optional_bytes(out, summary->lower);
        append_optional_bytes(out, summary->upper);
    }
    buffer_append_zigzag(out, 0);
}

static Status append_manifest(Buffer *out, int32_t version, const ManifestFile *manifest,
                              Error *err)
{
    if (version == 1 && manifest->holds_deletes)
        return FAIL(err, ERR_INVALID, "delete files need format version 2");
    avro_append_bytes(out, bytes_of(manifest->path));
    buffer_append_zigzag(out, manifest->size);
    buffer_append_zigzag(out, manifest->spec_id);
    if (version >= 2) {
        buffer_append_zigzag(out, manifest->holds_deletes);
        buffer_append_zigzag(out, manifest->sequence_number);
        buffer_append_zigzag(out, manifest->min_sequence_number);
    }
    buffer_append_zigzag(out, manifest->snapshot_id);
    const int64_t counts[] = {manifest->added_files,   manifest->existing_files,
                              manifest->deleted_files, manifest->added_rows,
                              manifest->existing_rows, manifest->deleted_rows};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (version >= 2 && counts[i] < 0)
            return FAIL(err, ERR_INVALID, "its files and rows are not counted");
        if (version >= 2 || append_branch(out, counts[i] >= 0))
            buffer_append_zigzag(out, counts[i]);
    }
    append_summaries(out, manifest);
    append_optional_bytes(out, manifest->key_metadata);
    if (version >= 3)
        append_optional_number(out, manifest->holds_deletes ? -1 : manifest->first_row_id);
    return OK;
}

static AvroWriter *open_list(const ManifestTarget *target, size_t count, Arena *arena)
{
    const int32_t version = target->metadata->format_version;
    AvroHeaderEntry header[] = {
        number_entry(LIST_COUNT_KEY, (int64_t)count, arena),
        number_entry("parent-snapshot-id", target->parent_id, arena),
        number_entry("snapshot-id", target->snapshot_id, arena),
        number_entry("format-version", version, arena),
        number_entry("sequence-number", target->sequence_number, arena), // From format v2 on.
        number_entry("first-row-id", target->first_row_id, arena),       // From v3 on.
    };
    if (target->parent_id == NO_SNAPSHOT)
        header[1].value = bytes_of("null");
    return open_writer(manifest_list_schema(version, arena), header, 3 + (size_t)version, count,
                       arena);
}

Status manifest_list_write(Store *store, const char *location, const ManifestTarget *target,
                           const ManifestFile *manifests, size_t count, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    AvroWriter *writer = open_list(target, count, &scratch);
    for (size_t i = 0; i < count; i++) {
        TRY_WITH(
            append_manifest(&writer->record, target->metadata->format_version, &manifests[i], err),
            err, "manifest list %s: %s", location, manifests[i].path);
        avro_writer_end_record(writer);
    }
    return store_create_soon(store, location, avro_writer_finish(writer), err);
}
