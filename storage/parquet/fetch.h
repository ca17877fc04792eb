// Brings a file's bytes into memory, in few reads and bounded space. Each column has a window that
// slides along its chunk; where reads are round trips, small chunks are first fetched together.
#pragma once
#include "base/buffer.h"
#include "storage/parquet/format.h"
#include "storage/parquet/reader.h"

typedef struct FetchedRange {
    FileRange range;
    size_t at; // In the fetcher's `data`.
} FetchedRange;

// Threads may share a Fetcher, each with its own windows, except during fetcher_prefetch().
typedef struct Fetcher {
    StoreReader *reader;
    bool is_remote;
    size_t size_max; // The most that a page or an index may take, whatever the file claims.
    ParquetCache cache;
    Buffer data;
    Buffer ranges; // FetchedRange, ascending.
} Fetcher;

void fetcher_free(Fetcher *fetcher);

// Whether all of the range was prefetched.
bool fetcher_holds(const Fetcher *fetcher, FileRange range);

// Replaces what was prefetched with as many of the ranges as fit in `size_max` bytes, in one read
// for those that lie close together. Sorts the ranges.
MUST_USE Status fetcher_prefetch(Fetcher *fetcher, FileRange *ranges, size_t count, size_t size_max,
                                 Error *err);

// Zero-initialised, it is empty.
typedef struct Window {
    int64_t offset;
    Buffer data;
} Window;

// The bytes from `offset` on that are already in the window or prefetched; perhaps none.
Bytes window_peek(const Window *window, const Fetcher *fetcher, int64_t offset);

// Gives the bytes of `needed`. If it has to read, it reads on until it holds `ahead` bytes from
// their start. *out lasts until the next call on the window, or the next prefetch.
MUST_USE Status window_get(Window *window, const Fetcher *fetcher, FileRange needed, int64_t ahead,
                           Bytes *out, Error *err);
void window_free(Window *window);
