// Appends rows of datums to a batch of a table's type. A bad row is ERR_INVALID, and names its
// line, column and value; after it the loader is fit only to be closed.
#pragma once
#include "storage/text/spelling.h"

typedef struct LoaderOptions {
    const Type *type; // A struct.
    const int32_t *key_ids;
    size_t key_count;
    bool sparse;          // Rows need only their key, and take no defaults.
    bool whole_structs;   // But a struct that such a row gives is whole, unless it is -U or -D.
    bool ignores_others;  // Columns that `type` lacks are skipped.
    bool notes_unchanged; // Rows may hold DATUM_UNCHANGED.
    const Spelling *spelling;
    const char *line_word;
    // Asked at most once for each field, when one of its values is ambiguous.
    Status (*find_habits)(void *context, const Field *field, unsigned *out, Error *err);
    void *context;
} LoaderOptions;

typedef struct LoadedRows {
    Column *rows;
    Buffer ops;   // A byte a row: 0 without `_op`, or 1 to 4 for +I, -U, +U and -D.
    Buffer lines; // int64_t.
    Column *
        unchanged; // If asked for: a binary of uint32_t, the fields that a row leaves as they were.
} LoadedRows;

typedef struct Loader Loader;

// Closed with `arena`. What the options point to must last until the last row.
Loader *loader_open(const LoaderOptions *options, Arena *arena);
RowSink loader_sink(Loader *loader);

const LoadedRows *loader_rows(const Loader *loader);
void loader_clear(Loader *loader);

// A column that the body lists before its rows and the table lacks, if no row has come; or NULL.
const char *loader_idle_stranger(const Loader *loader);
