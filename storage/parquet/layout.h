// A file's schema as structs, lists and maps, in all the ways that writers have spelled those.
#pragma once
#include "storage/parquet/footer.h"

typedef enum LayoutKind {
    LAYOUT_LEAF,
    LAYOUT_STRUCT,
    LAYOUT_LIST,
    LAYOUT_MAP, // With one child, it has keys alone.
} LayoutKind;

typedef struct Layout {
    LayoutKind kind;
    const SchemaNode *node;
    bool required;
    uint8_t definition;        // The least level at which it is not null.
    const SchemaNode *entries; // The repeated node of a list or a map.
    bool entries_are_elements; // A list has no level between that node and its element.
    size_t child_count;
} Layout;

Layout layout_of_root(const ParquetFile *file);

// Variants, and lists and maps of a shape that no rule explains, are ERR_UNSUPPORTED.
MUST_USE Status layout_child(const Layout *parent, size_t index, Layout *out, Error *err);
