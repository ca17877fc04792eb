// Carries a file's simple columns to a writer without making batches of them: those at the top
// level that are stored as the writer would store them. Their dictionary indexes stay indexes, and
// rows are dropped on the way. The writer still chooses its own encodings. A relay checks what a
// reader checks, belongs to one thread at a time, and cannot be used after a failure.
#pragma once
#include "storage/parquet/reader.h"

typedef struct ParquetRelay ParquetRelay;

// Takes over a reader that has read nothing, and lives in the same arena. With no column to carry,
// it returns NULL and leaves the reader as it was. Fields with reserved ids are never carried.
ParquetRelay *relay_open(ParquetReader *reader, Arena *arena);

// The reader's other fields, in order, which the caller has to supply.
const Type *relay_rest_type(const ParquetRelay *relay);

// Moves to the start of a later row group that has rows.
MUST_USE Status relay_start_group(ParquetRelay *relay, size_t group, Error *err);

// The next rows of a relay's row group. Calls that take some of them leave the others here.
typedef struct RelayedRows {
    ParquetRelay *relay;
    size_t count;
    const uint8_t *keep; // A byte for each: 1, or 0 to drop it.
    const Column *rest;  // The other fields of those to keep,
    size_t rest_first;   // from this slot on.
} RelayedRows;

MUST_USE Status relay_skip_dropped(RelayedRows *rows,
                                   Error *err); // Takes all before the first to keep.

int64_t relay_dropped_nulls(const ParquetRelay *relay,
                            size_t field);        // So far; 0 unless it is carried.
bool relay_has_failed(const ParquetRelay *relay); // Whether a failure came of reading.

// The rest is for the writer. `field` counts among those of the reader's type.
struct ChunkWriter;

// About the bytes that a field has in one of the next rows; 0 unless it is carried.
size_t relay_row_size(const ParquetRelay *relay, size_t field);
size_t relay_rows_foreseen(const ParquetRelay *relay); // For how many rows that holds.

// Takes `count` of the rows for one carried field. Threads may do different fields at once.
MUST_USE Status relay_pour(const RelayedRows *rows, size_t count, size_t field,
                           struct ChunkWriter *chunk, Error *err);
