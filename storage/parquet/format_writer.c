#include "storage/parquet/format_writer.h"

#include "storage/parquet/footer.h"
#include "storage/parquet/thrift_writer.h"

// parquet-java ignores the statistics of byte arrays unless it can parse this, build included.
#define CREATED_BY "frazil version " FRAZIL_VERSION " (build " FRAZIL_VERSION ")"

bool format_compression(Codec codec, Compression *out)
{
    static const Compression compressions[] = {
        [CODEC_NONE] = COMPRESSION_NONE,   [CODEC_SNAPPY] = COMPRESSION_SNAPPY,
        [CODEC_GZIP] = COMPRESSION_GZIP,   [CODEC_ZSTD] = COMPRESSION_ZSTD,
        [CODEC_LZ4] = COMPRESSION_LZ4_RAW, [CODEC_BROTLI] = COMPRESSION_BROTLI,
    };
    *out = compressions[codec];
    return codec != CODEC_DEFLATE;
}

void format_append_page_header(Buffer *out, const PageHeader *header)
{
    ThriftWriter page = thrift_begin(out);
    thrift_put_i32(&page, 1, (int32_t)header->type);
    thrift_put_i32(&page, 2, header->uncompressed_size);
    thrift_put_i32(&page, 3, header->compressed_size);
    if (header->has_crc)
        thrift_put_i32(&page, 4, (int32_t)header->crc);

    ThriftWriter inner = thrift_put_struct(&page, header->type == PAGE_DATA ? 5 : 7);
    thrift_put_i32(&inner, 1, header->value_count);
    thrift_put_i32(&inner, 2, (int32_t)header->encoding);
    if (header->type == PAGE_DATA) {
        thrift_put_i32(&inner, 3, (int32_t)header->definition_encoding);
        thrift_put_i32(&inner, 4, (int32_t)header->repetition_encoding);
    }
    thrift_end(&inner);
    thrift_end(&page);
}

void format_append_offset_index(Buffer *out, const OffsetIndex *index)
{
    ThriftWriter writer = thrift_begin(out);
    thrift_put_list(&writer, 1, THRIFT_STRUCT, index->page_count);
    for (size_t i = 0; i < index->page_count; i++) {
        ThriftWriter page = thrift_begin(out);
        thrift_put_i64(&page, 1, index->pages[i].offset);
        thrift_put_i32(&page, 2, index->pages[i].size);
        thrift_put_i64(&page, 3, index->pages[i].first_row);
        thrift_end(&page);
    }
    thrift_end(&writer);
}

static void put_logical_type(ThriftWriter *element, const LogicalType *logical)
{
    ThriftWriter choice = thrift_put_struct(element, 10);
    ThriftWriter member = thrift_put_struct(&choice, (int)logical->kind);
    if (logical->kind == LOGICAL_DECIMAL) {
        thrift_put_i32(&member, 1, logical->scale);
        thrift_put_i32(&member, 2, logical->precision);
    } else if (logical->kind == LOGICAL_TIME || logical->kind == LOGICAL_TIMESTAMP) {
        thrift_put_bool(&member, 1, logical->utc);
        thrift_put_choice(&member, 2, (int)logical->unit);
    }
    thrift_end(&member);
    thrift_end(&choice);
}

static void append_element(Buffer *out, const SchemaElement *element, bool is_root)
{
    ThriftWriter writer = thrift_begin(out);
    if (element->physical != PHYSICAL_NONE)
        thrift_put_i32(&writer, 1, element->physical);
    if (element->physical == PHYSICAL_FIXED)
        thrift_put_i32(&writer, 2, element->type_length);
    if (!is_root)
        thrift_put_i32(&writer, 3, (int32_t)element->repetition);
    thrift_put_binary(&writer, 4, bytes_of(element->name));
    if (element->physical == PHYSICAL_NONE)
        thrift_put_i32(&writer, 5, element->child_count);
    if (element->converted != CONVERTED_NONE)
        thrift_put_i32(&writer, 6, element->converted);
    if (element->converted == CONVERTED_DECIMAL) {
        thrift_put_i32(&writer, 7, element->scale);
        thrift_put_i32(&writer, 8, element->precision);
    }
    if (element->has_field_id)
        thrift_put_i32(&writer, 9, element->field_id);
    if (element->logical.kind != LOGICAL_NONE)
        put_logical_type(&writer, &element->logical);
    thrift_end(&writer);
}

static void put_statistics(ThriftWriter *metadata, const ChunkStatistics *statistics)
{
    ThriftWriter writer = thrift_put_struct(metadata, 12);
    if (statistics->null_count >= 0)
        thrift_put_i64(&writer, 3, statistics->null_count);
    if (statistics->max.present)
        thrift_put_binary(&writer, 5, statistics->max.value);
    if (statistics->min.present)
        thrift_put_binary(&writer, 6, statistics->min.value);
    if (statistics->max.present && statistics->max.has_exact)
        thrift_put_bool(&writer, 7, statistics->max.exact);
    if (statistics->min.present && statistics->min.has_exact)
        thrift_put_bool(&writer, 8, statistics->min.exact);
    if (statistics->nan_count >= 0)
        thrift_put_i64(&writer, 9, statistics->nan_count);
    thrift_end(&writer);
}

static void put_encodings(ThriftWriter *metadata, uint32_t encodings)
{
    thrift_put_list(metadata, 2, THRIFT_I32, (size_t)__builtin_popcount(encodings));
    for (; encodings; encodings &= encodings - 1)
        buffer_append_zigzag(metadata->out, __builtin_ctz(encodings));
}

static void put_encoding_counts(ThriftWriter *metadata, const ColumnChunk *chunk)
{
    thrift_put_list(metadata, 13, THRIFT_STRUCT, chunk->encoding_counts.count);
    for (size_t i = 0; i < chunk->encoding_counts.count; i++) {
        const PageEncodingCount *count = &chunk->encoding_counts.items[i];
        ThriftWriter writer = thrift_begin(metadata->out);
        thrift_put_i32(&writer, 1, (int32_t)count->page_type);
        thrift_put_i32(&writer, 2, (int32_t)count->encoding);
        thrift_put_i32(&writer, 3, count->count);
        thrift_end(&writer);
    }
}

// An offset in field `id` and a size in the next.
static void put_range(ThriftWriter *writer, int id, FileRange range)
{
    if (range.size) {
        thrift_put_i64(writer, id, range.offset);
        thrift_put_i32(writer, id + 1, (int32_t)range.size);
    }
}

static void put_column_metadata(ThriftWriter *parent, const WriterLeaf *leaf,
                                const ColumnChunk *chunk)
{
    ThriftWriter writer = thrift_put_struct(parent, 3);
    thrift_put_i32(&writer, 1, chunk->physical);
    put_encodings(&writer, chunk->encodings);
    thrift_put_list(&writer, 3, THRIFT_BINARY, leaf->element_count);
    for (size_t i = 0; i < leaf->element_count; i++)
        thrift_append_binary(writer.out, bytes_of(leaf->elements[i]->name));
    thrift_put_i32(&writer, 4, (int32_t)chunk->compression);
    thrift_put_i64(&writer, 5, chunk->value_count);
    thrift_put_i64(&writer, 6, chunk->uncompressed_size);
    thrift_put_i64(&writer, 7, chunk->compressed_size);
    thrift_put_i64(&writer, 9, chunk->data_page_offset);
    if (chunk->dictionary_page_offset)
        thrift_put_i64(&writer, 11, chunk->dictionary_page_offset);
    put_statistics(&writer, &chunk->statistics);
    put_encoding_counts(&writer, chunk);
    put_range(&writer, 14, chunk->bloom_filter);
    thrift_end(&writer);
}

static void append_group(Buffer *out, const WriterSchema *schema, const RowGroup *group)
{
    ThriftWriter writer = thrift_begin(out);
    int64_t uncompressed_size = 0;
    thrift_put_list(&writer, 1, THRIFT_STRUCT, group->chunk_count);
    for (size_t i = 0; i < group->chunk_count; i++) {
        const ColumnChunk *chunk = &group->chunks[i];
        ThriftWriter column = thrift_begin(out);
        thrift_put_i64(&column, 2, 0); // Required, but deprecated.
        put_column_metadata(&column, &schema->leaves.items[i], chunk);
        put_range(&column, 4, chunk->offset_index);
        put_range(&column, 6, chunk->column_index);
        thrift_end(&column);
        uncompressed_size += chunk->uncompressed_size;
    }
    thrift_put_i64(&writer, 2, uncompressed_size);
    thrift_put_i64(&writer, 3, group->row_count);
    thrift_put_i64(&writer, 5, parquet_chunk_range(&group->chunks[0]).offset);
    thrift_put_i64(&writer, 6, group->compressed_size);
    thrift_end(&writer);
}

static void put_column_orders(ThriftWriter *footer, size_t leaf_count)
{
    thrift_put_list(footer, 7, THRIFT_STRUCT, leaf_count);
    for (size_t i = 0; i < leaf_count; i++) {
        ThriftWriter order = thrift_begin(footer->out);
        thrift_put_empty_struct(&order, ORDER_TYPE_DEFINED);
        thrift_end(&order);
    }
}

void format_append_footer(Buffer *out, const WriterSchema *schema, const RowGroup *groups,
                          size_t group_count)
{
    int64_t row_count = 0;
    for (size_t i = 0; i < group_count; i++)
        row_count += groups[i].row_count;

    ThriftWriter writer = thrift_begin(out);
    thrift_put_i32(&writer, 1, 1);
    thrift_put_list(&writer, 2, THRIFT_STRUCT, schema->elements.count);
    for (size_t i = 0; i < schema->elements.count; i++)
        append_element(out, schema->elements.items[i], i == 0);
    thrift_put_i64(&writer, 3, row_count);
    thrift_put_list(&writer, 4, THRIFT_STRUCT, group_count);
    for (size_t i = 0; i < group_count; i++)
        append_group(out, schema, &groups[i]);
    thrift_put_binary(&writer, 6, bytes_of(CREATED_BY));
    put_column_orders(&writer, schema->leaves.count);
    thrift_end(&writer);
}
