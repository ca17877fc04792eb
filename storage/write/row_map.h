// Where a row-preserving rewrite put each row, kept in a file so that deletes which were planned
// against the old files can be redirected to the new ones.
//
// The file is "FZRM" and a 32-bit version, then the blocks of any orders, then a directory, and
// last the directory's 64-bit size. A block and the directory are each a zstd frame followed by its
// 64-bit XXH3. All numbers in them are zigzag varints. For each group, the directory has its inputs
// (path, rows, and the dropped rows as a portable Roaring set), its outputs (path, rows) and the
// blocks of its order (offset, size, rows). A block holds the differences between its ordinals.
#pragma once
#include "storage/write/rewrite.h"

#define ROW_MAP_KEY "frazil.row-map" // In the summary of the snapshot that made the move.

// The map that the snapshot names, as long as a writer could need it: while the table also has the
// snapshot before. Otherwise NULL.
const char *row_map_in_use(const Metadata *metadata, const Snapshot *snapshot);

// It belongs to one thread at a time. Releasing its arena abandons an unfinished file.
typedef struct RowMapWriter RowMapWriter;

// Borrows the output. No file is claimed or begun until there is something to write.
RowMapWriter *row_map_writer_open(const Output *output, Arena *arena);

// For a rewrite that reorders: the next rows of the outputs, each as its ordinal among the rows
// that the inputs keep. A group that is given no order keeps its rows as they came.
MUST_USE Status row_map_add_order(RowMapWriter *writer, const int64_t *ordinals, size_t count,
                                  Error *err);
// Ends a group. One that failed is forgotten instead, with the order given so far.
MUST_USE Status row_map_add_group(RowMapWriter *writer, const Rewrite *rewrite, Error *err);
void row_map_forget_group(RowMapWriter *writer);

typedef struct MappedFile {
    const char *path;
    int64_t record_count;
    const RowSet *dropped; // Of an input: rows that were already deleted, and went nowhere.
} MappedFile;

typedef struct OrderBlock {
    int64_t offset, size, rows;
} OrderBlock;

typedef struct MappedGroup {
    VEC(MappedFile) inputs, outputs;
    VEC(OrderBlock) order; // Empty if the rows kept their order.
} MappedGroup;

// Immutable, and threads may share it.
typedef struct RowMap {
    const char *location;    // NULL when there is no group.
    VEC(MappedGroup) groups; // In the order that they were added.
} RowMap;

// Makes the file durable. *out lives in the writer's arena, and borrows from the rewrites.
MUST_USE Status row_map_finish(RowMapWriter *writer, RowMap *out, Error *err);

// *out lives in `arena`. A damaged file is ERR_CORRUPT, and a newer one ERR_UNSUPPORTED.
MUST_USE Status row_map_read(Store *store, const char *location, Arena *arena, RowMap *out,
                             Error *err);

// rows[i], which may be NULL, names rows of input i. Adds to out[j] where output j holds them;
// dropped rows are passed over. Only a group with an order reads the store.
MUST_USE Status row_map_translate(Store *store, const RowMap *map, const MappedGroup *group,
                                  const RowSet *const *rows, RowSet *const *out, Error *err);
