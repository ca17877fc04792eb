#include "storage/write/data_writer.h"

#define SLICE_ROWS_MIN 64

void data_writer_abandon(DataWriter *writer)
{
    arena_release(&writer->file_arena);
    writer->parquet = NULL;
}

static void abandon_deferred(void *writer)
{
    data_writer_abandon(writer);
}

DataWriter *data_writer_open(const Output *output, const Type *type, const ContentFile *beside,
                             Arena *arena)
{
    DataWriter *writer = ARENA_NEW(arena, DataWriter);
    *writer = (DataWriter){.null_counts = ARENA_ARRAY(arena, int64_t, type->field_count),
                           .sort_order_id = -1,
                           .suffix = ".parquet",
                           .output = output,
                           .type = type,
                           .beside = beside,
                           .arena = arena};
    arena_defer(arena, abandon_deferred, writer);
    return writer;
}

Status data_writer_parquet(DataWriter *writer, ParquetWriter **out, Error *err)
{
    if (!writer->parquet) {
        const Output *output = writer->output;
        const ParquetOptions options =
            output_parquet_options(output, CONTENT_DATA, &writer->file_arena);
        TRY(output_new_location(output, writer->suffix, writer->arena, &writer->location, err));
        TRY(parquet_writer_open(output->store, writer->location, writer->type, &options,
                                &writer->file_arena, &writer->parquet, err));
    }
    *out = writer->parquet;
    return OK;
}

static void count_nulls(DataWriter *writer, const ParquetSummary *summary)
{
    size_t at = 0; // Leaves come in the order of the fields.
    for (size_t i = 0; i < summary->leaves.count; i++) {
        const ParquetLeafMetrics *leaf = &summary->leaves.items[i];
        size_t top = at;
        while (top < writer->type->field_count && writer->type->fields[top].id != leaf->field->id)
            top++;
        if (top < writer->type->field_count)
            writer->null_counts[at = top] += leaf->null_count;
    }
}

Status data_writer_finish(DataWriter *writer, Error *err)
{
    if (!writer->parquet)
        return OK;
    ParquetSummary summary;
    TRY(parquet_writer_finish(writer->parquet, &summary, err));
    ContentFile file = output_describe(writer->output, CONTENT_DATA, writer->location,
                                       writer->beside, &summary, writer->arena);
    file.sort_order_id = writer->sort_order_id;
    VEC_PUSH(writer->arena, writer->files, file);
    count_nulls(writer, &summary);
    data_writer_abandon(writer);
    return OK;
}

Status data_writer_roll(DataWriter *writer, Error *err)
{
    return writer->parquet &&
                   parquet_writer_size(writer->parquet) >= writer->output->settings.target_file_size
               ? data_writer_finish(writer, err)
               : OK;
}

static Status write_whole(DataWriter *writer, const Column *batch, Error *err)
{
    ParquetWriter *parquet;
    TRY(data_writer_parquet(writer, &parquet, err));
    TRY(parquet_write(parquet, batch, err));
    return data_writer_roll(writer, err);
}

// Rows that are large beside the target go in slices, so that files can end between them.
static size_t slice_size(const DataWriter *writer)
{
    return (size_t)writer->output->settings.target_file_size / 4;
}

Status data_writer_write(DataWriter *writer, const Column *batch, Error *err)
{
    if (!batch->count)
        return OK;
    const size_t row_size = column_size(batch) / batch->count + 1;
    const size_t step = MAX(slice_size(writer) / row_size, SLICE_ROWS_MIN);
    if (step >= batch->count)
        return write_whole(writer, batch, err);
    SCOPED(column_free) Column slice = column_of(batch->type);
    for (size_t first = 0; first < batch->count; first += step, column_clear(&slice)) {
        column_append_range(&slice, batch, first, MIN(step, batch->count - first));
        TRY(write_whole(writer, &slice, err));
    }
    return OK;
}

Status data_writer_write_relayed(DataWriter *writer, RelayedRows rows, Error *err)
{
    for (;;) {
        if (!writer->parquet) // No file is started without a row to go in it.
            TRY(relay_skip_dropped(&rows, err));
        if (!rows.count)
            return OK;
        ParquetWriter *parquet;
        TRY(data_writer_parquet(writer, &parquet, err));
        TRY(parquet_write_relayed(parquet, &rows, slice_size(writer), err));
        TRY(data_writer_roll(writer, err));
    }
}
