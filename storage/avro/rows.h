// Reads an Avro data or delete file as column batches, holding one block at a time.
// A damaged file is ERR_CORRUPT, and a column that cannot be read faithfully as the asked type is
// ERR_UNSUPPORTED. A row that passes 512 MB or the arena's budget is ERR_TOO_LARGE. Every error
// names the file. A reader belongs to one thread at a time.
#pragma once
#include "storage/column/projection.h"
#include "storage/store/store.h"

// Avro has no footer, so only these figures can show that a file was cut between blocks.
typedef struct AvroFile {
    const char *location;
    int64_t size, row_count;
} AvroFile;

typedef struct AvroRows AvroRows;

// Fields are matched by id or by the mapping, never `by_name`. *out is closed with `arena`; the
// location and what `projection` points to must last as long.
MUST_USE Status avro_rows_open(Store *store, AvroFile file, const Projection *projection,
                               Arena *arena, AvroRows **out, Error *err);

// Moves to any row, or to the end. Blocks on the way are passed over without being decompressed.
MUST_USE Status avro_rows_seek(AvroRows *rows, int64_t row, Error *err);

// Appends up to `max_rows` rows to `batch`, stopping near BATCH_BYTES. *out_rows is 0 only at the
// end. After a failure, neither the reader nor the batch's contents can be used.
MUST_USE Status avro_rows_read(AvroRows *rows, size_t max_rows, Column *batch, size_t *out_rows,
                               Error *err);
