// Opens a rewrite's inputs one after another. On S3, where each takes round trips, it opens the
// next few meanwhile, and fetches the small ones whole.
#pragma once
#include "storage/scan/file_scan.h"
#include "storage/write/rewrite.h"

typedef struct ReadAhead ReadAhead;

// Borrows the arguments. Releasing `arena` waits for what is under way.
ReadAhead *read_ahead_open(const TableView *view, const Rewrite *rewrite, const Type *type,
                           Arena *arena);

// Gives the next input's scan, and the arena that it lives in until the next call. A failure is
// that input's.
MUST_USE Status read_ahead_next(ReadAhead *ahead, FileScan **out, Arena **out_arena, Error *err);
