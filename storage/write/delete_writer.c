#include "storage/write/delete_writer.h"

#include "base/parallel.h"
#include "storage/parquet/decode_bits.h"
#include "storage/parquet/encode_column.h"
#include "storage/parquet/flat_rows.h"
#include "storage/puffin/puffin.h"
#include "storage/scan/deletes.h"

// Rewriting this many positions costs less than keeping another file for them.
#define POSITIONS_ALWAYS_MERGED 1024
#define FILES_MERGED_MIN 3

typedef struct Task {
    RowDeletion deletion;
    FileList absorbed; // Earlier delete files whose rows the new one holds too.
    const char *location;
    ContentFile written;
    Arena arena; // Its own, since tasks run side by side.
} Task;

typedef struct Work {
    const Output *output;
    const TableView *view;
    Task *tasks;
} Work;

static int by_record_count(const void *a, const void *b)
{
    const int64_t x = (*(const ContentFile *const *)a)->record_count;
    const int64_t y = (*(const ContentFile *const *)b)->record_count;
    return (x > y) - (x < y);
}

static FileList choose_absorbed(const TableView *view, RowDeletion deletion, bool as_vector,
                                Arena *arena)
{
    FileList earlier = fileset_deletes_for(view->files, deletion.data, arena), absorbed = {0};
    VEC_SORT(earlier, by_record_count);
    int64_t positions = rowset_count(deletion.rows);
    for (size_t i = 0; i < earlier.count; i++) {
        const ContentFile *file = earlier.items[i];
        const bool is_small = file->record_count <= MAX(2 * positions, POSITIONS_ALWAYS_MERGED);
        if (file->content == CONTENT_POSITION_DELETES &&
            (as_vector || (file_target(file).size && is_small))) {
            VEC_PUSH(arena, absorbed, file);
            positions += MIN(file->record_count, deletion.data->record_count);
        }
    }
    // Waiting for a few of a size rewrites each position fewer times.
    if (!as_vector && positions > POSITIONS_ALWAYS_MERGED && absorbed.count < FILES_MERGED_MIN)
        absorbed.count = 0;
    return absorbed;
}

static Status write_vector(const Output *output, Task *task, const RowSet *rows, Error *err)
{
    PuffinVector vector;
    TRY(puffin_write_vector(output->store, task->location, task->deletion.data->path, rows, &vector,
                            err));
    task->written = content_file_new(CONTENT_POSITION_DELETES, FORMAT_PUFFIN, task->location);
    content_file_take_partition(&task->written, output->metadata, task->deletion.data,
                                &task->arena);
    task->written.record_count = rowset_count(rows);
    task->written.size = vector.file_size;
    task->written.content_offset = vector.offset;
    task->written.content_size = vector.size;
    return OK;
}

static Status write_positions(const Output *output, Task *task, const RowSet *rows, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const ParquetOptions options =
        output_parquet_options(output, CONTENT_POSITION_DELETES, &scratch);
    ParquetWriter *writer;
    TRY(parquet_writer_open(output->store, task->location, position_delete_type(), &options,
                            &scratch, &writer, err));
    static const uint32_t zeros[SLICE_VALUES];
    SCOPED(buffer_free) Buffer path = {0};
    buffer_append_le32(&path, (uint32_t)strlen(task->deletion.data->path));
    buffer_append_text(&path, task->deletion.data->path);
    buffer_reserve(&path, PLAIN_SLACK);
    const PlainEntries paths = {.data = path.data, .starts = zeros, .count = 1, .serial = 1};
    int64_t positions[SLICE_VALUES];
    for (int64_t next = 0;;) {
        const size_t count = rowset_read(rows, next, positions, COUNT_OF(positions));
        if (!count)
            break;
        FlatRows fields[] = {
            {0, count, count, count * path.size, .indexes = zeros, .entries = &paths},
            {sizeof *positions, count, count, count * sizeof *positions,
             .plain = (const uint8_t *)positions},
        };
        TRY(parquet_write_flat(writer, fields, err));
        if (__builtin_add_overflow(positions[count - 1], 1, &next))
            break;
    }
    ParquetSummary summary;
    TRY(parquet_writer_finish(writer, &summary, err));
    task->written = output_describe(output, CONTENT_POSITION_DELETES, task->location,
                                    task->deletion.data, &summary, &task->arena);
    return OK;
}

static Status run_task(void *context, size_t index, Error *err)
{
    const Work *work = context;
    Task *task = &work->tasks[index];
    SCOPED(arena_release) Arena scratch = {0};
    const RowSet *earlier;
    TRY(deletes_load_some(work->view, task->deletion.data, task->absorbed, &scratch, &earlier,
                          err));
    RowSet *rows = rowset_new(&scratch);
    rowset_add_all(rows, earlier);
    rowset_add_all(rows, task->deletion.rows);
    TRY(work->output->metadata->format_version > 2
            ? write_vector(work->output, task, rows, err)
            : write_positions(work->output, task, rows, err));
    task->written.referenced_data_file = arena_strdup(&task->arena, task->deletion.data->path);
    return OK;
}

Status deletions_write(const Output *output, const TableView *view, const RowDeletion *deletions,
                       size_t count, Arena *arena, Change *change, Error *err)
{
    const bool as_vector = output->metadata->format_version > 2;
    Work work = {output, view, ARENA_ARRAY(arena, Task, count)};
    for (size_t i = 0; i < count; i++) {
        Task *task = &work.tasks[i];
        task->deletion = deletions[i];
        task->absorbed = choose_absorbed(view, deletions[i], as_vector, arena);
        arena_tie(&task->arena, arena);
        TRY(output_new_location(output, as_vector ? "-deletes.puffin" : "-deletes.parquet", arena,
                                &task->location, err));
    }
    TRY(parallel_for_io(count, run_task, &work, err));
    for (size_t i = 0; i < count; i++) {
        const Task *task = &work.tasks[i];
        VEC_PUSH(arena, change->added, task->written);
        for (size_t j = 0; j < task->absorbed.count; j++) {
            if (file_target(task->absorbed.items[j]).size) // Others may serve more data files.
                VEC_PUSH(arena, change->removed, task->absorbed.items[j]);
        }
    }
    return OK;
}
