#include "storage/write/rewrite.h"

#include "storage/scan/table_scan.h"
#include "storage/write/copy_trial.h"
#include "storage/write/data_writer.h"
#include "storage/write/read_ahead.h"
#include "storage/write/reorder.h"
#include "storage/write/row_map.h"

#include <inttypes.h>
#include <xxhash.h>

// A row group this large scans about as fast as any, so it is worth keeping as it is.
#define COPY_ROWS_MIN 20000
#define COPY_SIZE_MIN (INT64_C(8) << 20)
// But writers often spend much of a group with fewer rows than this on dictionaries.
#define COPY_UNTRIED_ROWS_MIN 100000
// Row lineage for a copied group is held in memory.
#define COPY_LINEAGE_ROWS_MAX (INT64_C(2) << 20)
// Shares of the memory. The rest is for batches, pages and what the allocator keeps.
#define SORT_SHARE 4
#define ROW_GROUP_SHARE 8
#define BATCH_SHARE 64
#define FIRST_BATCH_ROWS 256
#define RELAYED_ROWS (INT64_C(1) << 17)

typedef struct Rewriter {
    const RewriteTools *tools;
    const TableView *view;
    const Settings *settings;
    Type type;
    DataWriter *writer;
    Reorder *reorder; // Or NULL.
    CopyTrials trials;
    size_t batch_rows;
    const ContentFile *unread;
    Column *read, *kept;
    int64_t *expected_nulls; // For each top-level field; -1 when some manifest does not say.
    uint64_t checksum;
} Rewriter;

Type rewrite_type(const TableView *view, Arena *arena)
{
    return view->metadata->format_version > 2 ? type_with_lineage(&view->schema->type, arena)
                                              : view->schema->type;
}

// Unless the rows are sorted, their order counts.
static void add_to_checksum(const Rewriter *rewriter, uint64_t *checksum, const Column *batch)
{
    SCOPED(buffer_free) Buffer row = {0};
    for (size_t slot = 0; slot < batch->count; slot++, row.size = 0) {
        column_append_key(&row, batch, slot);
        *checksum = rewriter->reorder ? *checksum + XXH3_64bits(row.data, row.size)
                                      : XXH3_64bits_withSeed(row.data, row.size, *checksum);
    }
}

static Status expect_counts(Rewriter *rewriter, const ContentFile *file, Error *err)
{
    for (size_t i = 0; i < rewriter->type.field_count; i++) {
        const Field *field = &rewriter->type.fields[i];
        const ColumnMetrics *metrics = content_file_metrics(file, field->id);
        int64_t *expected = &rewriter->expected_nulls[i];
        // Lineage columns have their nulls filled in as they are read.
        if (!metrics || value_kind_of(&field->type) == VALUE_NULL ||
            field->id > FIELD_ID_USER_MAX) {
            *expected = -1;
            continue;
        }
        if ((metrics->value_count >= 0 && metrics->value_count != file->record_count) ||
            metrics->null_count > file->record_count)
            return FAIL(err, ERR_CORRUPT,
                        "%s has %" PRId64 " rows, but its manifest counts %" PRId64
                        " values and %" PRId64 " nulls in column %s",
                        file->path, file->record_count, metrics->value_count, metrics->null_count,
                        field->name);
        *expected = *expected < 0 || metrics->null_count < 0 ? -1 : *expected + metrics->null_count;
    }
    return OK;
}

static void forget_nulls(Rewriter *rewriter, size_t field, int64_t count)
{
    if (rewriter->expected_nulls[field] >= 0)
        rewriter->expected_nulls[field] -= count;
}

// A batch of some of the fields, which began at `first`, without the dropped rows.
static const Column *drop_rows(Rewriter *rewriter, const Column *read, const RowSet *dropped,
                               int64_t first, Column *scratch)
{
    const Column *kept = batch_without(read, first, dropped, scratch);
    for (size_t i = 0, field = 0; i < read->type->field_count; i++) {
        while (rewriter->type.fields[field].id != read->type->fields[i].id)
            field++;
        forget_nulls(rewriter, field,
                     (int64_t)(read->children[i].null_count - kept->children[i].null_count));
    }
    return kept;
}

static Status check_cancel(const RewriteTools *tools, Error *err)
{
    return tools->cancel && atomic_load(tools->cancel)
               ? FAIL(err, ERR_CANCELLED, "the rewrite was stopped")
               : OK;
}

static void advance(const Rewriter *rewriter, double size)
{
    const RewriteTools *tools = rewriter->tools;
    if (tools->advance) // A sort goes over the rows twice.
        tools->advance(tools->context, rewriter->reorder ? size / 2 : size);
}

static double size_of_rows(const ContentFile *file, int64_t rows)
{
    return (double)file->size * (double)rows / (double)file->record_count;
}

static Status blame(Rewriter *rewriter, const ContentFile *file, Status status)
{
    if (status != OK && status != ERR_CANCELLED)
        rewriter->unread = file;
    return status;
}

static Status read_some(Rewriter *rewriter, FileScan *scan, int64_t end, Column *batch, Error *err)
{
    TRY(check_cancel(rewriter->tools, err));
    size_t rows;
    TRY(file_scan_read(scan, MIN((size_t)(end - scan->position), rewriter->batch_rows), batch,
                       &rows, err));
    if (!rows)
        return FAIL(err, ERR_CORRUPT, "%s ends before its last row", scan->file->path);
    const size_t memory = rewriter->tools->memory;
    const size_t fitting = memory / BATCH_SHARE / (column_size(batch) / batch->count + 1) + 1;
    rewriter->batch_rows = memory ? MIN(fitting, BATCH_ROWS) : BATCH_ROWS;
    return OK;
}

static Status encode_group(Rewriter *rewriter, const RewriteInput *input, FileScan *scan,
                           ParquetGroup group, Error *err)
{
    const int64_t end = group.first_row + group.row_count;
    if (scan->position != group.first_row)
        TRY(blame(rewriter, input->file, file_scan_seek(scan, group.first_row, err)));
    while (scan->position < end) {
        const int64_t first = scan->position;
        column_clear(rewriter->read);
        TRY(blame(rewriter, input->file, read_some(rewriter, scan, end, rewriter->read, err)));
        const Column *kept =
            drop_rows(rewriter, rewriter->read, input->dropped, first, rewriter->kept);
        if (rewriter->settings->compact_verify)
            add_to_checksum(rewriter, &rewriter->checksum, kept);
        TRY_WITH(rewriter->reorder ? reorder_add(rewriter->reorder, kept, err)
                                   : data_writer_write(rewriter->writer, kept, err),
                 err, "rewriting %s", input->file->path);
        advance(rewriter, size_of_rows(input->file, scan->position - first));
    }
    return OK;
}

// An input's simple columns, and a scan of its others.
typedef struct Relaying {
    ParquetRelay *relay; // NULL when all go by batches.
    FileScan rest;
    Column *read, *kept;
    Buffer keep;
} Relaying;

static Status start_relaying(Rewriter *rewriter, const FileScan *scan, Arena *arena, Relaying *out,
                             Error *err)
{
    if (rewriter->reorder || rewriter->settings->compact_verify)
        return OK;
    out->relay = relay_open(scan->reader, arena);
    if (!out->relay)
        return OK;
    const Type *type = relay_rest_type(out->relay);
    out->read = column_in(arena, type);
    out->kept = column_in(arena, type);
    buffer_tie(&out->keep, arena);
    return type->field_count
               ? file_scan_open(rewriter->view, scan->file, type, arena, &out->rest, err)
               : OK;
}

static void mark_kept(const RowSet *dropped, int64_t first, size_t count, uint8_t *out)
{
    memset(out, 1, count);
    int64_t positions[1024];
    for (int64_t next = first; next < first + (int64_t)count;) {
        const size_t found = rowset_read(dropped, next, positions, COUNT_OF(positions));
        for (size_t i = 0; i < found && positions[i] - first < (int64_t)count; i++)
            out[positions[i] - first] = 0;
        next = found ? MIN(positions[found - 1], INT64_MAX - 1) + 1 : INT64_MAX;
    }
}

// The next rows of the relay, which start at `first` and do not pass `end`.
static Status next_relayed_rows(Rewriter *rewriter, const RewriteInput *input, Relaying *relaying,
                                int64_t first, int64_t end, RelayedRows *out, Error *err)
{
    *out = (RelayedRows){relaying->relay, (size_t)MIN(end - first, RELAYED_ROWS),
                         .rest = relaying->read};
    TRY(check_cancel(rewriter->tools, err));
    if (relaying->rest.file) {
        if (relaying->rest.position != first)
            TRY(file_scan_seek(&relaying->rest, first, err));
        column_clear(relaying->read);
        TRY(read_some(rewriter, &relaying->rest, end, relaying->read, err));
        out->count = relaying->read->count;
        out->rest = drop_rows(rewriter, relaying->read, input->dropped, first, relaying->kept);
    }
    uint8_t *keep = buffer_reserve(&relaying->keep, out->count);
    mark_kept(input->dropped, first, out->count, keep);
    out->keep = keep;
    return OK;
}

static Status relay_group(Rewriter *rewriter, const RewriteInput *input, Relaying *relaying,
                          size_t index, ParquetGroup group, Error *err)
{
    const ContentFile *file = input->file;
    const int64_t end = group.first_row + group.row_count;
    TRY(blame(rewriter, file, relay_start_group(relaying->relay, index, err)));
    for (int64_t first = group.first_row; first < end;) {
        RelayedRows rows;
        TRY(blame(rewriter, file,
                  next_relayed_rows(rewriter, input, relaying, first, end, &rows, err)));
        const Status status = data_writer_write_relayed(rewriter->writer, rows, err);
        if (relay_has_failed(relaying->relay))
            return blame(rewriter, file, status);
        TRY_WITH(status, err, "rewriting %s", file->path);
        advance(rewriter, size_of_rows(file, (int64_t)rows.count));
        first += (int64_t)rows.count;
    }
    return OK;
}

static bool is_worth_copying(const Rewriter *rewriter, const RewriteInput *input,
                             ParquetGroup group)
{
    const Settings *settings = rewriter->settings;
    const int64_t largest = MIN(settings->parquet_group_size, settings->target_file_size);
    const bool has_lineage = rewriter->type.field_count > rewriter->view->schema->type.field_count;
    return !settings->compact_verify && !rewriter->reorder &&
           (group.row_count >= COPY_ROWS_MIN || group.size >= COPY_SIZE_MIN) &&
           group.size - group.size / 4 <= largest &&
           (!has_lineage || group.row_count <= COPY_LINEAGE_ROWS_MAX) &&
           rowset_count_below(input->dropped, group.first_row + group.row_count) ==
               rowset_count_below(input->dropped, group.first_row);
}

static Status try_copy_group(Rewriter *rewriter, const FileScan *scan, size_t index, bool *out_done,
                             Error *err)
{
    const size_t copied = rewriter->view->schema->type.field_count;
    ParquetWriter *parquet;
    TRY(data_writer_parquet(rewriter->writer, &parquet, err));
    *out_done = parquet_can_copy(parquet, scan->parquet, index, copied);
    const ParquetGroup group = parquet_group(scan->parquet, index);
    if (*out_done && group.row_count < COPY_UNTRIED_ROWS_MIN && group.size < COPY_SIZE_MIN) {
        bool shrinks;
        TRY(blame(rewriter, scan->file,
                  copy_trials_judge(&rewriter->trials, scan, group, &shrinks, err)));
        *out_done = !shrinks;
    }
    if (!*out_done)
        return OK;

    const Type lineage = {.kind = TYPE_STRUCT,
                          .fields = rewriter->type.fields + copied,
                          .field_count = rewriter->type.field_count - copied};
    SCOPED(arena_release) Arena scratch = {0};
    Column *rest = lineage.field_count ? column_in(&scratch, &lineage) : NULL;
    if (rest) {
        FileScan lineage_scan;
        TRY(file_scan_open(rewriter->view, scan->file, &lineage, &scratch, &lineage_scan, err));
        TRY(file_scan_seek(&lineage_scan, group.first_row, err));
        while ((int64_t)rest->count < group.row_count)
            TRY(read_some(rewriter, &lineage_scan, group.first_row + group.row_count, rest, err));
    }
    TRY(parquet_copy_group(parquet, scan->parquet, index, copied, rest, err));
    advance(rewriter, size_of_rows(scan->file, group.row_count));
    return data_writer_roll(rewriter->writer, err);
}

static Status rewrite_input(Rewriter *rewriter, const RewriteInput *input, ReadAhead *ahead,
                            Error *err)
{
    const ContentFile *file = input->file;
    FileScan *scan;
    Arena *scratch;
    TRY(blame(rewriter, file, read_ahead_next(ahead, &scan, &scratch, err)));
    TRY(blame(rewriter, file, expect_counts(rewriter, file, err)));
    if (!scan->parquet)
        return encode_group(rewriter, input, scan, (ParquetGroup){.row_count = file->record_count},
                            err);
    Relaying *relaying = ARENA_NEW(scratch, Relaying);
    TRY(blame(rewriter, file, start_relaying(rewriter, scan, scratch, relaying, err)));
    for (size_t i = 0; i < parquet_group_count(scan->parquet); i++) {
        const ParquetGroup group = parquet_group(scan->parquet, i);
        bool copied = false;
        TRY(check_cancel(rewriter->tools, err));
        if (group.row_count && is_worth_copying(rewriter, input, group)) {
            // Copying both reads and writes, so only some failures are the input's.
            const Status status = try_copy_group(rewriter, scan, i, &copied, err);
            TRY(status == ERR_CORRUPT || status == ERR_NOT_FOUND ? blame(rewriter, file, status)
                                                                 : status);
        }
        if (group.row_count && !copied)
            TRY(relaying->relay ? relay_group(rewriter, input, relaying, i, group, err)
                                : encode_group(rewriter, input, scan, group, err));
    }
    for (size_t i = 0; relaying->relay && i < rewriter->type.field_count; i++)
        forget_nulls(rewriter, i, relay_dropped_nulls(relaying->relay, i));
    return OK;
}

static Status rewrite_inputs(Rewriter *rewriter, const Rewrite *rewrite, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    ReadAhead *ahead = read_ahead_open(rewriter->view, rewrite, &rewriter->type, &scratch);
    for (size_t i = 0; i < rewrite->inputs.count; i++)
        TRY(rewrite_input(rewriter, &rewrite->inputs.items[i], ahead, err));
    return OK;
}

typedef void (*BatchVisitor)(Rewriter *rewriter, const Column *batch);

// `visit` may be NULL.
static Status read_through(Rewriter *rewriter, const RewriteInput *input, const Type *type,
                           BatchVisitor visit, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileScan scan;
    TRY(file_scan_open(rewriter->view, input->file, type, &scratch, &scan, err));
    Column *batch = column_in(&scratch, type), *kept = column_in(&scratch, type);
    for (; scan.position < input->file->record_count; column_clear(batch)) {
        const int64_t first = scan.position;
        TRY(read_some(rewriter, &scan, input->file->record_count, batch, err));
        if (visit)
            visit(rewriter, batch_without(batch, first, input->dropped, kept));
    }
    return OK;
}

static void sample_batch(Rewriter *rewriter, const Column *batch)
{
    reorder_sample(rewriter->reorder, batch);
}

static Status take_sample(Rewriter *rewriter, const Rewrite *rewrite, Error *err)
{
    const Type *type = reorder_sample_type(rewriter->reorder);
    for (size_t i = 0; type && i < rewrite->inputs.count; i++) {
        const RewriteInput *input = &rewrite->inputs.items[i];
        TRY(blame(rewriter, input->file, read_through(rewriter, input, type, sample_batch, err)));
    }
    rewriter->batch_rows = FIRST_BATCH_ROWS;
    return OK;
}

static Status write_sorted(Rewriter *rewriter, const Rewrite *rewrite, int64_t live_rows,
                           Error *err)
{
    double size = 0;
    for (size_t i = 0; i < rewrite->inputs.count; i++)
        size += (double)rewrite->inputs.items[i].file->size;
    for (;;) {
        Column batch;
        const int64_t *ordinals;
        TRY(check_cancel(rewriter->tools, err));
        TRY(reorder_read(rewriter->reorder, &batch, &ordinals, err));
        if (!batch.count)
            return OK;
        TRY(data_writer_write(rewriter->writer, &batch, err));
        TRY(row_map_add_order(rewrite->row_map, ordinals, batch.count, err));
        advance(rewriter, size * (double)batch.count / (double)live_rows);
    }
}

static Status check_counts(const Rewriter *rewriter, const Rewrite *rewrite, int64_t live_rows,
                           Error *err)
{
    int64_t rows = 0;
    for (size_t i = 0; i < rewrite->outputs.count; i++)
        rows += rewrite->outputs.items[i].record_count;
    if (rows != live_rows)
        return FAIL(err, ERR_CORRUPT, "%" PRId64 " rows were written for %" PRId64 " live ones",
                    rows, live_rows);
    for (size_t i = 0; i < rewriter->type.field_count; i++) {
        const int64_t expected = rewriter->expected_nulls[i];
        if (expected >= 0 && expected != rewriter->writer->null_counts[i])
            return FAIL(err, ERR_CORRUPT,
                        "column %s has %" PRId64 " nulls, where the manifests count %" PRId64,
                        rewriter->type.fields[i].name, rewriter->writer->null_counts[i], expected);
    }
    return OK;
}

static void check_batch(Rewriter *rewriter, const Column *batch)
{
    add_to_checksum(rewriter, &rewriter->checksum, batch);
}

static Status read_back(Rewriter *rewriter, const ContentFiles *outputs, Error *err)
{
    const uint64_t expected = rewriter->checksum;
    rewriter->checksum = 0;
    for (size_t i = 0; i < outputs->count; i++)
        TRY(read_through(rewriter, &(RewriteInput){.file = &outputs->items[i]}, &rewriter->type,
                         check_batch, err));
    if (rewriter->checksum != expected)
        return FAIL(err, ERR_CORRUPT,
                    "the new files do not read back as the rows that were written");
    return OK;
}

static Status rewrite_all(Rewriter *rewriter, Rewrite *rewrite, int64_t live_rows, Error *err)
{
    if (rewriter->reorder)
        TRY(take_sample(rewriter, rewrite, err));
    TRY(rewrite_inputs(rewriter, rewrite, err));
    if (rewriter->reorder)
        TRY(write_sorted(rewriter, rewrite, live_rows, err));
    TRY(data_writer_finish(rewriter->writer, err));
    rewrite->outputs = rewriter->writer->files;

    Status status = check_counts(rewriter, rewrite, live_rows, err);
    if (status == OK && rewriter->settings->compact_verify)
        status = read_back(rewriter, &rewrite->outputs, err);
    TRY_WITH(status, err, "checking the rewrite of %s and %zu more",
             rewrite->inputs.items[0].file->path, rewrite->inputs.count - 1);
    return OK;
}

static Rewriter rewriter_with(const RewriteTools *tools, Arena *arena)
{
    return (Rewriter){.tools = tools,
                      .view = tools->view,
                      .type = rewrite_type(tools->view, arena),
                      .batch_rows = tools->memory ? FIRST_BATCH_ROWS : BATCH_ROWS};
}

// `output` is the rewrite's own copy.
static DataWriter *open_writer(const Rewriter *rewriter, const Rewrite *rewrite, Output *output,
                               Arena *arena)
{
    const ContentFile *first = rewrite->inputs.items[0].file;
    Settings *settings = &output->settings;
    DataWriter *writer = data_writer_open(output, &rewriter->type, first, arena);
    if (rewrite->ordering) {
        writer->sort_order_id = rewrite->ordering->placement.sort_order_id;
        writer->suffix = ordering_new_mark(rewrite->ordering, arena);
    } else if (rewrite->inputs.count == 1) {
        writer->sort_order_id = first->sort_order_id;
        if (file_run_mark(first)) { // It is of about the target size, and must not shed a sliver.
            writer->suffix = file_run_mark(first);
            settings->target_file_size = MIN(settings->target_file_size, INT64_MAX / 2) * 2;
        }
    }
    const int64_t memory = (int64_t)rewriter->tools->memory;
    if (memory && rewrite->ordering)
        settings->parquet_group_size = MIN(settings->parquet_group_size, memory / ROW_GROUP_SHARE);
    return writer;
}

Status rewrite_files(const RewriteTools *tools, Arena *arena, Rewrite *rewrite,
                     const ContentFile **out_unread, Error *err)
{
    Output output = *tools->output;
    Rewriter rewriter = rewriter_with(tools, arena);
    SCOPED(arena_release) Arena scratch = {0};
    rewriter.settings = &output.settings;
    rewriter.writer = open_writer(&rewriter, rewrite, &output, arena);
    rewriter.trials =
        (CopyTrials){&output, tools->view, &tools->view->schema->type, .arena = &scratch};
    rewriter.read = column_in(&scratch, &rewriter.type);
    rewriter.kept = column_in(&scratch, &rewriter.type);
    rewriter.expected_nulls = ARENA_ARRAY(&scratch, int64_t, rewriter.type.field_count);
    int64_t live_rows = 0;
    for (size_t i = 0; i < rewrite->inputs.count; i++) {
        const RewriteInput *input = &rewrite->inputs.items[i];
        live_rows += input->file->record_count -
                     rowset_count_below(input->dropped, input->file->record_count);
    }
    if (rewrite->ordering)
        rewriter.reorder = reorder_open(rewrite->ordering, &rewriter.type, live_rows,
                                        tools->spill_folder, tools->memory / SORT_SHARE, &scratch);
    const Status status = rewrite_all(&rewriter, rewrite, live_rows, err);
    data_writer_abandon(rewriter.writer);
    *out_unread = rewriter.unread;
    return status;
}

Status rewrite_try_reading(const RewriteTools *tools, const ContentFile *file, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Rewriter rewriter = rewriter_with(tools, &scratch);
    return read_through(&rewriter, &(RewriteInput){.file = file}, &rewriter.type, NULL, err);
}
