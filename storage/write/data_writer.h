// Writes one partition's rows as Parquet files of about the table's target size. A writer belongs
// to one thread at a time, and cannot be used after a failure.
#pragma once
#include "storage/parquet/relay.h"
#include "storage/write/output.h"

typedef struct DataWriter {
    ContentFiles files;    // Those that are finished, in the order of their rows.
    int64_t *null_counts;  // In those files, for each top-level field that is primitive.
    int32_t sort_order_id; // What the files' entries will say; -1 unless the caller sets it.
    const char *suffix;    // How their names end; ".parquet" unless the caller sets it.

    const Output *output;
    const Type *type;
    const ContentFile *beside;
    Arena *arena;
    Arena file_arena;
    const char *location;
    ParquetWriter *parquet; // NULL between files.
} DataWriter;

// The files go in the partition of `beside`, and their entries live in `arena`. Releasing it
// abandons an unfinished file. The other arguments must last until the writer is finished.
DataWriter *data_writer_open(const Output *output, const Type *type, const ContentFile *beside,
                             Arena *arena);

MUST_USE Status data_writer_write(DataWriter *writer, const Column *batch, Error *err);
MUST_USE Status data_writer_write_relayed(DataWriter *writer, RelayedRows rows, Error *err);

// The file being written, started if need be, for copying row groups into. Call
// data_writer_roll() afterwards.
MUST_USE Status data_writer_parquet(DataWriter *writer, ParquetWriter **out, Error *err);
MUST_USE Status data_writer_roll(DataWriter *writer, Error *err); // Ends a file that is full.

// Ends the file being written. More rows may follow, and start another.
MUST_USE Status data_writer_finish(DataWriter *writer, Error *err);
void data_writer_abandon(DataWriter *writer); // Drops the file being written, and its memory.
