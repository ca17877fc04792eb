// Bytes that are appended and read back, in memory while they are few and in a nameless temporary
// file after that. One thread appends; once it has finished, any number may read.
#pragma once
#include "base/buffer.h"

typedef struct Spool Spool;

// Holds at most about `memory_max` bytes in memory, and puts its file in `folder`, which it makes
// if need be. It is closed with `arena`.
Spool *spool_open(const char *folder, size_t memory_max, Arena *arena);

MUST_USE Status spool_append(Spool *spool, Bytes bytes, Error *err); // ERR_IO on a full disk.
int64_t spool_size(const Spool *spool);
const char *spool_folder(const Spool *spool);

// Reads exactly `size` bytes. Reading past the end is ERR_CORRUPT.
MUST_USE Status spool_read(const Spool *spool, int64_t offset, size_t size, uint8_t *out,
                           Error *err);
