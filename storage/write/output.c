#include "storage/write/output.h"

#include "base/random.h"
#include "base/text.h"
#include "storage/iceberg/paimon_owner.h"

#define BOUND_LENGTH_DEFAULT 16
#define KEYED_PAGE_ROWS 4096

static const Field *find_unwritable(const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        const TypeKind kind = field->type.kind;
        if (kind != TYPE_VARIANT && kind != TYPE_GEOMETRY && kind != TYPE_GEOGRAPHY)
            field = find_unwritable(&field->type);
        if (field)
            return field;
    }
    return NULL;
}

const char *output_obstacle(const Metadata *metadata, Arena *arena)
{
    const Field *field = find_unwritable(&metadata->schema->type);
    if (field)
        return arena_printf(arena, "column %s has type %s, which frazil cannot write",
                            type_path(&metadata->schema->type, field->id, arena),
                            type_name(&field->type).text);
    if (metadata->encryption_keys.count ||
        properties_get(&metadata->properties, "encryption.key-id"))
        return "the table is encrypted";
    return paimon_owns(metadata) ? PAIMON_OWNS : NULL;
}

Status output_new_location(const Output *output, const char *suffix, Arena *arena, const char **out,
                           Error *err)
{
    *out = arena_printf(arena, "%s/%s%s", metadata_data_folder(output->metadata, arena),
                        random_uuid(arena), suffix);
    return output->claim(output->context, *out, err);
}

// A property that ends in a column's name.
static const char *column_property(const Metadata *metadata, const char *prefix, int32_t field_id)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *path = type_path(&metadata->schema->type, field_id, &scratch);
    return path
               ? properties_get(&metadata->properties, arena_printf(&scratch, "%s%s", prefix, path))
               : NULL;
}

typedef VEC(int32_t) FieldIds;

static void find_bloom_fields(const Metadata *metadata, const Type *type, Arena *arena,
                              FieldIds *out)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        find_bloom_fields(metadata, &field->type, arena, out);
        bool wanted = false;
        for (size_t j = 0; j < metadata->schema->key_ids.count; j++)
            wanted |= metadata->schema->key_ids.items[j] == field->id;
        const char *asked =
            column_property(metadata, "write.parquet.bloom-filter-enabled.column.", field->id);
        if (asked)
            text_to_bool(bytes_of(asked), &wanted);
        if (wanted && !type_is_nested(&field->type))
            VEC_PUSH(arena, *out, field->id);
    }
}

ParquetOptions output_parquet_options(const Output *output, FileContent content, Arena *arena)
{
    const Settings *settings = &output->settings;
    FieldIds bloom = {0};
    if (content == CONTENT_DATA)
        find_bloom_fields(output->metadata, &output->metadata->schema->type, arena, &bloom);
    // A lookup decompresses a page of every column, so tables with a key get smaller ones.
    const bool is_keyed = content == CONTENT_DATA && output->metadata->schema->key_ids.count;
    const int64_t usual_page_rows = is_keyed ? KEYED_PAGE_ROWS : 0;
    return (ParquetOptions){.codec = (Codec)settings->parquet_codec,
                            .level = (int)MIN(settings->parquet_level, 100),
                            .group_size = settings->parquet_group_size,
                            .group_rows = settings->parquet_group_rows,
                            .page_size = settings->parquet_page_size,
                            .page_rows = settings->parquet_page_rows ? settings->parquet_page_rows
                                                                     : usual_page_rows,
                            .dictionary_size = settings->parquet_dictionary_size,
                            .bloom_field_ids = bloom.items,
                            .bloom_count = bloom.count,
                            .bloom_size_max = settings->parquet_bloom_size_max};
}

static bool is_sorted_by(const Metadata *metadata, int32_t field_id)
{
    for (size_t i = 0; i < metadata->sort_order->fields.count; i++) {
        if (metadata->sort_order->fields.items[i].source_id == field_id)
            return true;
    }
    return false;
}

// As in Iceberg's Java library, a mode that does not parse stands for the default.
static MetricsMode metrics_mode(const Output *output, int32_t field_id, size_t ordinal)
{
    const Metadata *metadata = output->metadata;
    if (field_id > FIELD_ID_USER_MAX) // Readers need a position delete's whole paths.
        return (MetricsMode){true, SIZE_MAX};
    MetricsMode mode;
    const char *text = column_property(metadata, "write.metadata.metrics.column.", field_id);
    if (text && metrics_mode_parse(text, &mode))
        return mode;

    const MetricsMode usual = {true, BOUND_LENGTH_DEFAULT};
    text = properties_get(&metadata->properties, "write.metadata.metrics.default");
    if (!text || !metrics_mode_parse(text, &mode))
        mode = (int64_t)ordinal < output->settings.metrics_max_inferred_columns ? usual
                                                                                : (MetricsMode){0};
    return !mode.bound_length && is_sorted_by(metadata, field_id) ? usual : mode;
}

// The least text of at most that many characters that sorts after all that start with `prefix`.
static bool append_text_above(Buffer *out, Bytes prefix, size_t characters)
{
    while (characters-- > 0) {
        const Bytes head = utf8_prefix(prefix, characters);
        uint32_t last = 0;
        utf8_decode(bytes_at(prefix.data + head.size, prefix.size - head.size), &last);
        if (last == 0x10ffff)
            continue;
        buffer_append_bytes(out, head);
        utf8_append(out, last == 0xd7ff ? 0xe000 : last + 1);
        return true;
    }
    return false;
}

static bool append_bytes_above(Buffer *out, Bytes prefix)
{
    while (prefix.size && prefix.data[prefix.size - 1] == UINT8_MAX)
        prefix.size--;
    buffer_append_bytes(out, prefix);
    if (prefix.size)
        out->data[out->size - 1]++;
    return prefix.size > 0;
}

// NULL data when there is no bound to give.
static Bytes make_bound(const Type *type, Value value, size_t length, bool is_upper, Arena *arena)
{
    const bool is_text = type->kind == TYPE_STRING;
    if (value.kind == VALUE_NULL || !length || (is_text && !utf8_valid(value.bytes)))
        return (Bytes){0};
    SCOPED(buffer_free) Buffer bound = {0};
    if (!is_text && type->kind != TYPE_BINARY) {
        value_append_binary(&bound, type, value);
        return arena_copy(arena, buffer_bytes(&bound));
    }
    const Bytes prefix = is_text ? utf8_prefix(value.bytes, length)
                                 : bytes_at(value.bytes.data, MIN(value.bytes.size, length));
    if (!is_upper || prefix.size == value.bytes.size)
        return arena_copy(arena, prefix);
    const bool exists =
        is_text ? append_text_above(&bound, prefix, length) : append_bytes_above(&bound, prefix);
    return exists ? arena_copy(arena, buffer_bytes(&bound)) : (Bytes){0};
}

static ColumnMetrics column_metrics(const ParquetLeafMetrics *leaf, MetricsMode mode, Arena *arena)
{
    ColumnMetrics metrics = {leaf->field->id, leaf->size, -1, -1, -1, {0}, {0}};
    if (leaf->repeated)
        return metrics;
    metrics.value_count = leaf->value_count;
    metrics.null_count = leaf->null_count;
    metrics.nan_count = leaf->nan_count;
    metrics.lower = make_bound(&leaf->field->type, leaf->lower, mode.bound_length, false, arena);
    metrics.upper = make_bound(&leaf->field->type, leaf->upper, mode.bound_length, true, arena);
    return metrics;
}

static int by_field_id(const void *a, const void *b)
{
    const int32_t x = ((const ColumnMetrics *)a)->field_id,
                  y = ((const ColumnMetrics *)b)->field_id;
    return (x > y) - (x < y);
}

void content_file_take_partition(ContentFile *file, const Metadata *metadata,
                                 const ContentFile *from, Arena *arena)
{
    const size_t count = metadata_spec(metadata, from->spec_id)->fields.count;
    Value *partition = ARENA_ARRAY(arena, Value, count);
    for (size_t i = 0; i < count; i++)
        partition[i] = value_copy(from->partition[i], arena);
    file->spec_id = from->spec_id;
    file->partition = partition;
    file->partition_key = arena_copy(arena, from->partition_key);
}

ContentFile output_describe(const Output *output, FileContent content, const char *location,
                            const ContentFile *beside, const ParquetSummary *summary, Arena *arena)
{
    ContentFile file = content_file_new(content, FORMAT_PARQUET, location);
    content_file_take_partition(&file, output->metadata, beside, arena);
    file.record_count = summary->row_count;
    file.size = summary->size;
    for (size_t i = 0; i < summary->group_offsets.count; i++)
        VEC_PUSH(arena, file.split_offsets, summary->group_offsets.items[i]);
    for (size_t i = 0; i < summary->leaves.count; i++) {
        const ParquetLeafMetrics *leaf = &summary->leaves.items[i];
        const MetricsMode mode = metrics_mode(output, leaf->field->id, i);
        if (mode.counts)
            VEC_PUSH(arena, file.metrics, column_metrics(leaf, mode, arena));
    }
    VEC_SORT(file.metrics, by_field_id);
    return file;
}
