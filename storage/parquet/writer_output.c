#include "storage/parquet/writer_output.h"

#include "storage/parquet/footer.h"
#include "storage/parquet/format_writer.h"

#define SMALL_WRITE ((size_t)64 << 10)
#define FOOTER_BYTES_PER_CHUNK 80
#define FOOTER_BYTES_PER_ELEMENT 24

static void writer_output_free(void *handle)
{
    WriterOutput *output = handle;
    for (size_t i = 0; i < output->schema.leaves.count; i++)
        tally_free(&output->tallies[i]);
    buffer_free(&output->unsent);
    buffer_free(&output->column_indexes);
    buffer_free(&output->offset_indexes);
}

Status writer_output_open(Store *store, const char *location, const Type *type, Codec codec,
                          Arena *arena, WriterOutput *out, Error *err)
{
    *out = (WriterOutput){.arena = arena, .store = store};
    if (!format_compression(codec, &out->compression))
        return FAIL(err, ERR_UNSUPPORTED, "writing %s: Parquet has no such codec", location);
    TRY_WITH(writer_schema_build(type, arena, &out->schema, err), err, "writing %s", location);
    out->tallies = ARENA_ARRAY(arena, Tally, out->schema.leaves.count);
    arena_defer(arena, writer_output_free, out);
    if (store)
        TRY(store_writer_open(store, location, arena, &out->file, err));
    return writer_output_write(out, bytes_of(PARQUET_MAGIC), err);
}

static Status send_unsent(WriterOutput *output, Error *err)
{
    const Bytes unsent = buffer_bytes(&output->unsent);
    output->unsent.size = 0;
    return unsent.size ? store_write(output->file, unsent, err) : OK;
}

Status writer_output_write(WriterOutput *output, Bytes bytes, Error *err)
{
    output->offset += (int64_t)bytes.size;
    if (!output->store) {
        buffer_append_bytes(&output->unsent, bytes);
        return OK;
    }
    if (bytes.size >= SMALL_WRITE) {
        TRY(send_unsent(output, err));
        return store_write(output->file, bytes, err);
    }
    buffer_append_bytes(&output->unsent, bytes);
    return output->unsent.size >= SMALL_WRITE ? send_unsent(output, err) : OK;
}

int64_t writer_output_size(const WriterOutput *output)
{
    const size_t chunk_count = output->groups.count * output->schema.leaves.count;
    return output->offset + (int64_t)(output->column_indexes.size + output->offset_indexes.size +
                                      chunk_count * FOOTER_BYTES_PER_CHUNK +
                                      output->schema.elements.count * FOOTER_BYTES_PER_ELEMENT);
}

ColumnChunk *writer_output_add_group(WriterOutput *output, int64_t row_count)
{
    const size_t count = output->schema.leaves.count;
    ColumnChunk *chunks = ARENA_ARRAY(output->arena, ColumnChunk, count);
    for (size_t i = 0; i < count; i++) {
        chunks[i].physical = output->schema.leaves.items[i].element->physical;
        chunks[i].compression = output->compression;
    }
    VEC_PUSH(output->arena, output->groups,
             (RowGroup){.chunks = chunks, .chunk_count = count, .row_count = row_count});
    return chunks;
}

static void count_encoding(WriterOutput *output, ColumnChunk *chunk, const PageHeader *header)
{
    for (size_t i = 0; i < chunk->encoding_counts.count; i++) {
        PageEncodingCount *count = &chunk->encoding_counts.items[i];
        if (count->page_type == header->type && count->encoding == header->encoding) {
            count->count++;
            return;
        }
    }
    VEC_PUSH(output->arena, chunk->encoding_counts,
             (PageEncodingCount){header->type, header->encoding, 1});
}

void writer_output_add_page(WriterOutput *output, ColumnChunk *chunk, const PageHeader *header,
                            int64_t size)
{
    chunk->compressed_size += size;
    chunk->uncompressed_size += size - header->compressed_size + header->uncompressed_size;
    output->groups.items[output->groups.count - 1].compressed_size += size;
    chunk->encodings |= UINT32_C(1) << header->encoding;
    count_encoding(output, chunk, header);
    if (header->type == PAGE_DICTIONARY) {
        chunk->dictionary_page_offset = output->offset;
        return;
    }
    chunk->value_count += header->value_count;
    if (!chunk->data_page_offset)
        chunk->data_page_offset = output->offset;
}

void writer_output_add_column_index(WriterOutput *output, ColumnChunk *chunk, Bytes index)
{
    chunk->column_index = (FileRange){(int64_t)output->column_indexes.size, (int64_t)index.size};
    buffer_append_bytes(&output->column_indexes, index);
}

void writer_output_add_offset_index(WriterOutput *output, ColumnChunk *chunk,
                                    const OffsetIndex *index)
{
    const int64_t start = (int64_t)output->offset_indexes.size;
    format_append_offset_index(&output->offset_indexes, index);
    chunk->offset_index = (FileRange){start, (int64_t)output->offset_indexes.size - start};
}

Status writer_output_write_bloom(WriterOutput *output, ColumnChunk *chunk, BloomBuilder *bloom,
                                 Error *err)
{
    SCOPED(buffer_free) Buffer filter = {0};
    bloom_finish(bloom, &filter);
    chunk->bloom_filter = (FileRange){output->offset, (int64_t)filter.size};
    return writer_output_write(output, buffer_bytes(&filter), err);
}

static Status write_page_index(WriterOutput *output, Error *err)
{
    const int64_t columns_at = output->offset;
    TRY(writer_output_write(output, buffer_bytes(&output->column_indexes), err));
    const int64_t offsets_at = output->offset;
    TRY(writer_output_write(output, buffer_bytes(&output->offset_indexes), err));
    for (size_t group = 0; group < output->groups.count; group++) {
        for (size_t leaf = 0; leaf < output->schema.leaves.count; leaf++) {
            ColumnChunk *chunk = &output->groups.items[group].chunks[leaf];
            chunk->column_index.offset += columns_at;
            chunk->offset_index.offset += offsets_at;
        }
    }
    return OK;
}

static Status write_footer(WriterOutput *output, Error *err)
{
    SCOPED(buffer_free) Buffer footer = {0};
    format_append_footer(&footer, &output->schema, output->groups.items, output->groups.count);
    if (footer.size > PARQUET_FOOTER_SIZE_MAX)
        return FAIL(err, ERR_TOO_LARGE, "a Parquet footer of %zu bytes, for %zu row groups",
                    footer.size, output->groups.count);
    buffer_append_le32(&footer, (uint32_t)footer.size);
    buffer_append_text(&footer, PARQUET_MAGIC);
    return writer_output_write(output, buffer_bytes(&footer), err);
}

static ParquetLeafMetrics leaf_metrics(const WriterOutput *output, size_t index)
{
    const WriterLeaf *leaf = &output->schema.leaves.items[index];
    const Measure *sum = &output->tallies[index].sum;
    ParquetLeafMetrics metrics = {
        .field = leaf->field,
        .repeated = leaf->max_repetition > 0,
        .value_count = sum->level_count,
        .null_count = sum->null_count,
        .nan_count = leaf_is_real(leaf) ? sum->nan_count : -1,
        .lower = value_copy(sum->lower, output->arena),
        .upper = value_copy(sum->upper, output->arena),
    };
    for (size_t i = 0; i < output->groups.count; i++)
        metrics.size += output->groups.items[i].chunks[index].compressed_size;
    return metrics;
}

Status writer_output_finish(WriterOutput *output, ParquetSummary *out, Error *err)
{
    TRY(write_page_index(output, err));
    TRY(write_footer(output, err));
    if (output->store) {
        TRY(send_unsent(output, err));
        TRY(store_writer_finish(output->file, err));
    }

    *out = (ParquetSummary){.size = output->offset};
    for (size_t i = 0; i < output->groups.count; i++) {
        const RowGroup *group = &output->groups.items[i];
        out->row_count += group->row_count;
        VEC_PUSH(output->arena, out->group_offsets, parquet_chunk_range(&group->chunks[0]).offset);
    }
    for (size_t i = 0; i < output->schema.leaves.count; i++)
        VEC_PUSH(output->arena, out->leaves, leaf_metrics(output, i));
    return OK;
}
