// The inside of a ParquetFile, for the code in this folder, and the other Thrift structures of a
// file. Opening checks the schema's shape, and that each row group has a chunk for each leaf, of
// its physical type and within the file. Damage is ERR_CORRUPT.
#pragma once
#include "storage/parquet/format.h"
#include "storage/parquet/reader.h"

#define PARQUET_FOOTER_SIZE_MAX ((size_t)256 << 20)
// A list takes two levels of a file's schema for one of Iceberg's.
#define PARQUET_DEPTH_MAX (2 * TYPE_DEPTH_MAX)

typedef struct SchemaNode {
    SchemaElement element;
    const struct SchemaNode *parent;        // NULL for the root.
    const struct SchemaNode *children;      // element.child_count of them.
    size_t first_leaf, leaf_count;          // The leaves at or below it, as indexes of chunks.
    uint8_t max_definition, max_repetition; // With its own repetition counted.
    ColumnOrder order;                      // Of a leaf.
} SchemaNode;

static inline bool schema_node_is_leaf(const SchemaNode *node)
{
    return node->element.physical != PHYSICAL_NONE;
}

struct ParquetFile {
    const char *location;
    int64_t size;
    int64_t footer_offset;
    const char *created_by; // Empty when not given.
    SchemaNode root;
    VEC(const SchemaNode *) leaves;
    bool has_field_ids; // Some node below the root has one.
    RowGroup *groups;
    size_t group_count;
    int64_t row_count; // The sum over the groups.
};

// A chunk's pages, from its dictionary on. Empty when the chunk has no values.
FileRange parquet_chunk_range(const ColumnChunk *chunk);

// The names from the root's child down to the node, joined by dots.
const char *schema_node_path(const SchemaNode *node, Arena *arena);

// Parses the header that `bytes` starts with, and gives its length. When `bytes` ends before the
// header does, that length is 0 and the call succeeds. Counts and sizes are not negative, and the
// levels of a version 2 page fit in both of its sizes.
MUST_USE Status parquet_parse_page_header(Bytes bytes, PageHeader *out, size_t *out_size,
                                          Error *err);

// Checks that the pages lie in order within the chunk, and that their first rows ascend from 0
// within `row_count`. *out lives in `arena`.
MUST_USE Status parquet_parse_offset_index(Bytes bytes, const ColumnChunk *chunk, int64_t row_count,
                                           Arena *arena, OffsetIndex *out, Error *err);
