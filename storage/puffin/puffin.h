// Deletion vectors in Puffin files. Safe from any thread. Every error names the file.
#pragma once
#include "storage/column/rowset.h"
#include "storage/store/store.h"

// Goes by offset and size alone, as a manifest gives them: some writers put vectors in files with
// no Puffin header or footer. *out lives in `arena`. Damage is ERR_CORRUPT.
MUST_USE Status puffin_read_vector(Store *store, const char *location, int64_t offset, int64_t size,
                                   Arena *arena, RowSet **out, Error *err);

// A vector's blob, which Delta shares: a length, a magic number and the bitmap, and a checksum.
void puffin_append_vector(Buffer *file, const RowSet *deleted);

typedef struct PuffinVector {
    int64_t file_size, offset, size;
} PuffinVector;

// Durably writes a file with one vector. Engines clean up by path, so vectors never share a file.
MUST_USE Status puffin_write_vector(Store *store, const char *location, const char *data_file,
                                    const RowSet *deleted, PuffinVector *out, Error *err);
