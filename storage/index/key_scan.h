// Reads the keys of one data or equality delete file, deleted rows included, but none with a null.
#pragma once
#include "storage/index/key.h"
#include "storage/scan/view.h"

// Borrowed for a visit.
typedef struct KeyBatch {
    const ContentFile *file;
    const Column *rows; // Of the key's type.
    const KeyHash *hashes;
} KeyBatch;

typedef Status (*KeyVisitor)(void *context, const KeyBatch *batch, Error *err);

// Fails as file_scan_read() does, or as the visitor does.
MUST_USE Status keys_visit(const TableView *view, const KeySpec *key, const ContentFile *file,
                           KeyVisitor visit, void *context, Error *err);

// A row as JSON, cut to a length that suits a message. It lives in `arena`.
const char *row_shown(const Column *batch, size_t row, Arena *arena);
