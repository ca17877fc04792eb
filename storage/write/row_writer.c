#include "storage/write/row_writer.h"

#include "storage/write/data_writer.h"

struct RowWriter {
    const Output *output;
    const Placement *placement;
    const Type *type;
    Arena *arena;
    Sorter *sorter;
    Column *keys, *slice;
    DataWriter *partition; // The one being written, or NULL.
    Bytes prefix;          // Of its rows' keys.
    ContentFiles files;
};

RowWriter *row_writer_open(const Output *output, const Placement *placement, const Type *type,
                           const char *spill_folder, Arena *arena)
{
    RowWriter *writer = ARENA_NEW(arena, RowWriter);
    *writer = (RowWriter){.output = output,
                          .placement = placement,
                          .type = type,
                          .arena = arena,
                          .sorter = sorter_open(type, spill_folder, arena),
                          .keys = sort_keys_in(arena),
                          .slice = column_in(arena, type)};
    return writer;
}

static Status end_partition(RowWriter *writer, Error *err)
{
    if (!writer->partition)
        return OK;
    TRY(data_writer_finish(writer->partition, err));
    for (size_t i = 0; i < writer->partition->files.count; i++)
        VEC_PUSH(writer->arena, writer->files, writer->partition->files.items[i]);
    writer->partition = NULL;
    return OK;
}

static void start_partition(RowWriter *writer, const Column *batch, size_t row)
{
    const ContentFile *beside = placement_partition(writer->placement, batch, row, writer->arena);
    writer->partition = data_writer_open(writer->output, writer->type, beside, writer->arena);
    writer->partition->sort_order_id = writer->placement->sort_order_id;
    SCOPED(buffer_free) Buffer prefix = {0};
    placement_append_prefix(&prefix, writer->placement, beside);
    writer->prefix = arena_copy(writer->arena, buffer_bytes(&prefix));
}

static bool is_in_partition(const RowWriter *writer, const Column *keys, size_t row)
{
    const Bytes key = column_get(keys, row).bytes;
    return writer->partition &&
           bytes_equal(bytes_at(key.data, MIN(key.size, writer->prefix.size)), writer->prefix);
}

static Status write_sorted(RowWriter *writer, const SortedRows *sorted, Error *err)
{
    const size_t count = sorted->rows.count;
    for (size_t first = 0, end; first < count; first = end) {
        if (!is_in_partition(writer, sorted->keys, first)) {
            TRY(end_partition(writer, err));
            start_partition(writer, &sorted->rows, first);
        }
        end = is_in_partition(writer, sorted->keys, count - 1) ? count : first + 1;
        while (end < count && is_in_partition(writer, sorted->keys, end))
            end++;
        column_clear(writer->slice);
        if (end - first < count)
            column_append_range(writer->slice, &sorted->rows, first, end - first);
        TRY(data_writer_write(writer->partition,
                              end - first < count ? writer->slice : &sorted->rows, err));
    }
    return OK;
}

Status row_writer_add_sorted(RowWriter *writer, SortedReader *reader, Error *err)
{
    SortedRows sorted;
    do {
        TRY(sorted_read(reader, &sorted, err));
        TRY(write_sorted(writer, &sorted, err));
    } while (sorted.has_more);
    return OK;
}

Status row_writer_add(RowWriter *writer, const Column *batch, Error *err)
{
    if (!batch->count)
        return OK;
    if (!writer->placement->parts.count) {
        if (!writer->partition)
            start_partition(writer, batch, 0);
        return data_writer_write(writer->partition, batch, err);
    }
    column_clear(writer->keys);
    placement_add_keys(writer->placement, writer->placement->parts.count, batch, writer->keys);
    return sorter_add(writer->sorter, batch->children, writer->keys, err);
}

Status row_writer_finish(RowWriter *writer, ContentFiles *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TRY(sorter_finish(writer->sorter, err));
    TRY(row_writer_add_sorted(writer, sorted_reader_open(&writer->sorter, 1, &scratch), err));
    TRY(end_partition(writer, err));
    for (size_t i = 0; i < writer->files.count; i++)
        VEC_PUSH(writer->arena, *out, writer->files.items[i]);
    return OK;
}
