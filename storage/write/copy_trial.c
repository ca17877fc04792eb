#include "storage/write/copy_trial.h"

#include "base/text.h"

// The size of the group's chunks once encoded again, or some size above their present one.
static Status encoded_size(const CopyTrials *trials, const ContentFile *file, ParquetGroup group,
                           int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileScan scan;
    TRY(file_scan_open(trials->view, file, trials->type, &scratch, &scan, err));
    TRY(file_scan_seek(&scan, group.first_row, err));
    ParquetOptions options = output_parquet_options(trials->output, CONTENT_DATA, &scratch);
    options.bloom_count = 0;
    ParquetWriter *writer;
    TRY(parquet_writer_open(NULL, file->path, trials->type, &options, &scratch, &writer, err));
    Column *batch = column_in(&scratch, trials->type);
    for (size_t count, left = (size_t)group.row_count; left; left -= count, column_clear(batch)) {
        TRY(file_scan_read(&scan, MIN(left, BATCH_ROWS), batch, &count, err));
        TRY(parquet_write(writer, batch, err));
        *out = parquet_writer_size(writer);
        if (*out > group.size + (int64_t)BATCH_BYTES)
            return OK;
    }
    ParquetSummary summary;
    TRY(parquet_writer_finish(writer, &summary, err));
    *out = 0;
    for (size_t i = 0; i < summary.leaves.count; i++)
        *out += summary.leaves.items[i].size;
    return OK;
}

Status copy_trials_judge(CopyTrials *trials, const FileScan *scan, ParquetGroup group,
                         bool *out_shrinks, Error *err)
{
    const double saving = trials->output->settings.compact_encode_saving;
    const char *created_by = parquet_created_by(scan->parquet);
    *out_shrinks = false;
    if (saving >= 1)
        return OK;
    for (size_t i = 0; i < trials->verdicts.count; i++) {
        if (text_equal(trials->verdicts.items[i].created_by, created_by)) {
            *out_shrinks = trials->verdicts.items[i].shrinks;
            return OK;
        }
    }
    int64_t size = 0;
    TRY(encoded_size(trials, scan->file, group, &size, err));
    *out_shrinks = (double)size < (double)group.size * (1 - saving);
    VEC_PUSH(trials->arena, trials->verdicts,
             (CopyVerdict){arena_strdup(trials->arena, created_by), *out_shrinks});
    return OK;
}
