#include "storage/write/rewrite.h"

#include "storage/scan/table_scan.h"
#include "storage/write/data_writer.h"

#include <inttypes.h>
#include <xxhash.h>

// A row group this large scans about as fast as any, so it is worth keeping as it is.
#define COPY_ROWS_MIN 20000
#define COPY_SIZE_MIN (INT64_C(8) << 20)
// Row lineage for a copied group is held in memory.
#define COPY_LINEAGE_ROWS_MAX (INT64_C(2) << 20)

typedef struct Rewriter {
    const TableView *view;
    const Settings *settings;
    const atomic_bool *cancel;
    Type type;
    DataWriter *writer;
    Column *read, *kept;
    int64_t *expected_nulls; // For each top-level field; -1 when some manifest does not say.
    uint64_t checksum;
} Rewriter;

Type rewrite_type(const TableView *view, Arena *arena)
{
    return view->metadata->format_version > 2 ? type_with_lineage(&view->schema->type, arena)
                                              : view->schema->type;
}

static void add_to_checksum(uint64_t *checksum, const Column *batch)
{
    SCOPED(buffer_free) Buffer row = {0};
    for (size_t slot = 0; slot < batch->count; slot++, row.size = 0) {
        column_append_key(&row, batch, slot);
        *checksum = XXH3_64bits_withSeed(row.data, row.size, *checksum);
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

// The batch just read, which began at `first`, without the dropped rows.
static const Column *drop_rows(Rewriter *rewriter, const RowSet *dropped, int64_t first)
{
    const Column *read = rewriter->read;
    const Column *kept = batch_without(read, first, dropped, rewriter->kept);
    for (size_t i = 0; i < rewriter->type.field_count; i++) {
        if (rewriter->expected_nulls[i] >= 0)
            rewriter->expected_nulls[i] -=
                (int64_t)(read->children[i].null_count - kept->children[i].null_count);
    }
    return kept;
}

static Status check_cancel(const Rewriter *rewriter, Error *err)
{
    return rewriter->cancel && atomic_load(rewriter->cancel)
               ? FAIL(err, ERR_CANCELLED, "the rewrite was stopped")
               : OK;
}

static Status read_some(FileScan *scan, int64_t end, Column *batch, Error *err)
{
    size_t rows;
    TRY(file_scan_read(scan, (size_t)MIN(end - scan->position, BATCH_ROWS), batch, &rows, err));
    return rows ? OK : FAIL(err, ERR_CORRUPT, "%s ends before its last row", scan->file->path);
}

static Status encode_group(Rewriter *rewriter, const RewriteInput *input, FileScan *scan,
                           ParquetGroup group, bool *out_unreadable, Error *err)
{
    if (scan->position != group.first_row)
        TRY(file_scan_seek(scan, group.first_row, err));
    while (scan->position < group.first_row + group.row_count) {
        TRY(check_cancel(rewriter, err));
        const int64_t first = scan->position;
        column_clear(rewriter->read);
        const Status status =
            read_some(scan, group.first_row + group.row_count, rewriter->read, err);
        *out_unreadable = status == ERR_UNSUPPORTED;
        TRY(status);
        const Column *kept = drop_rows(rewriter, input->dropped, first);
        if (rewriter->settings->compact_verify)
            add_to_checksum(&rewriter->checksum, kept);
        TRY_WITH(data_writer_write(rewriter->writer, kept, err), err, "rewriting %s",
                 input->file->path);
    }
    return OK;
}

static bool is_worth_copying(const Rewriter *rewriter, const RewriteInput *input,
                             ParquetGroup group)
{
    const Settings *settings = rewriter->settings;
    const int64_t largest = MIN(settings->parquet_group_size, settings->target_file_size);
    const bool has_lineage = rewriter->type.field_count > rewriter->view->schema->type.field_count;
    return !settings->compact_verify &&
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
    if (!*out_done)
        return OK;

    const Type lineage = {.kind = TYPE_STRUCT,
                          .fields = rewriter->type.fields + copied,
                          .field_count = rewriter->type.field_count - copied};
    SCOPED(arena_release) Arena scratch = {0};
    Column *rest = lineage.field_count ? column_in(&scratch, &lineage) : NULL;
    if (rest) {
        const ParquetGroup group = parquet_group(scan->parquet, index);
        FileScan lineage_scan;
        TRY(file_scan_open(rewriter->view, scan->file, &lineage, &scratch, &lineage_scan, err));
        TRY(file_scan_seek(&lineage_scan, group.first_row, err));
        while ((int64_t)rest->count < group.row_count)
            TRY(read_some(&lineage_scan, group.first_row + group.row_count, rest, err));
    }
    TRY(parquet_copy_group(parquet, scan->parquet, index, copied, rest, err));
    return data_writer_roll(rewriter->writer, err);
}

static Status rewrite_input(Rewriter *rewriter, const RewriteInput *input, bool *out_unreadable,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileScan scan;
    const Status opened =
        file_scan_open(rewriter->view, input->file, &rewriter->type, &scratch, &scan, err);
    *out_unreadable = opened == ERR_UNSUPPORTED;
    TRY(opened);
    TRY(expect_counts(rewriter, input->file, err));
    for (size_t i = 0; i < parquet_group_count(scan.parquet); i++) {
        const ParquetGroup group = parquet_group(scan.parquet, i);
        bool copied = false;
        TRY(check_cancel(rewriter, err));
        if (group.row_count && is_worth_copying(rewriter, input, group))
            TRY(try_copy_group(rewriter, &scan, i, &copied, err));
        if (group.row_count && !copied)
            TRY(encode_group(rewriter, input, &scan, group, out_unreadable, err));
    }
    return OK;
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

static Status read_back(const Rewriter *rewriter, const ContentFiles *outputs, Error *err)
{
    uint64_t checksum = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        FileScan scan;
        TRY(file_scan_open(rewriter->view, &outputs->items[i], &rewriter->type, &scratch, &scan,
                           err));
        while (scan.position < scan.file->record_count) {
            column_clear(rewriter->read);
            TRY(read_some(&scan, scan.file->record_count, rewriter->read, err));
            add_to_checksum(&checksum, rewriter->read);
        }
    }
    if (checksum != rewriter->checksum)
        return FAIL(err, ERR_CORRUPT,
                    "the new files do not read back as the rows that were written");
    return OK;
}

static Status rewrite_all(Rewriter *rewriter, Rewrite *rewrite, const ContentFile **out_refused,
                          Error *err)
{
    int64_t live_rows = 0;
    for (size_t i = 0; i < rewrite->inputs.count; i++) {
        const RewriteInput *input = &rewrite->inputs.items[i];
        bool unreadable = false;
        const Status status = rewrite_input(rewriter, input, &unreadable, err);
        *out_refused = unreadable ? input->file : NULL;
        TRY(status);
        live_rows += input->file->record_count -
                     rowset_count_below(input->dropped, input->file->record_count);
    }
    TRY(data_writer_finish(rewriter->writer, err));
    rewrite->outputs = rewriter->writer->files;

    Status status = check_counts(rewriter, rewrite, live_rows, err);
    if (status == OK && rewriter->settings->compact_verify)
        status = read_back(rewriter, &rewrite->outputs, err);
    TRY_WITH(status, err, "checking the rewrite of %s and %zu more",
             rewrite->inputs.items[0].file->path, rewrite->inputs.count - 1);
    return OK;
}

Status rewrite_files(const Output *output, const TableView *view, const atomic_bool *cancel,
                     Arena *arena, Rewrite *rewrite, const ContentFile **out_refused, Error *err)
{
    Rewriter rewriter = {.view = view,
                         .settings = &output->settings,
                         .cancel = cancel,
                         .type = rewrite_type(view, arena)};
    SCOPED(arena_release) Arena scratch = {0};
    rewriter.writer =
        data_writer_open(output, &rewriter.type, rewrite->inputs.items[0].file, arena);
    rewriter.read = column_in(&scratch, &rewriter.type);
    rewriter.kept = column_in(&scratch, &rewriter.type);
    rewriter.expected_nulls = ARENA_ARRAY(&scratch, int64_t, rewriter.type.field_count);
    const Status status = rewrite_all(&rewriter, rewrite, out_refused, err);
    data_writer_abandon(rewriter.writer);
    return status;
}
