// Copies the chunks of another file's row group without decoding them.
#pragma once
#include "storage/parquet/chunk_writer.h"
#include "storage/parquet/footer.h"

// The leaf of `file` whose chunk in this row group can stand for `leaf`, or NULL.
const SchemaNode *copy_find_source(const WriterLeaf *leaf, Compression compression,
                                   const ParquetFile *file, size_t group);

// Whether the file's writer is known to get the bounds of this leaf right, where it gives any.
bool copy_trusts_bounds(const ParquetFile *file, const SchemaNode *node);
// -1 when it is not known.
int64_t copy_trusted_null_count(const ParquetFile *file, const SchemaNode *node,
                                const ColumnChunk *chunk);
// The chunk's exact measure by its statistics, which it borrows from; false if they cannot say.
bool copy_trusted_measure(const WriterLeaf *leaf, const ParquetFile *file, const SchemaNode *node,
                          const ColumnChunk *chunk, Measure *out);

typedef struct GroupCopy GroupCopy;

// Prepares to copy the first `leaf_count` leaves of `type`, and decodes those whose statistics or
// Bloom filter the source cannot supply. `writers` has an idle one for each, and its filter is
// used. *out lives in `arena`, and borrows the other arguments.
MUST_USE Status copy_prepare(WriterOutput *output, const Type *type, ChunkWriter *writers,
                             size_t leaf_count, const ParquetFile *file, size_t group, Arena *arena,
                             GroupCopy **out, Error *err);
// Both write to the output, and fill the first of `chunks`.
MUST_USE Status copy_chunks(GroupCopy *copy, ColumnChunk *chunks, Error *err);
MUST_USE Status copy_bloom_filters(GroupCopy *copy, ColumnChunk *chunks, Error *err);
