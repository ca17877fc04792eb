#include "storage/parquet/fetch.h"

#include <inttypes.h>

// Bytes that arrive in about the time of one more round trip.
#define GAP_MAX ((int64_t)512 << 10)

void fetcher_free(Fetcher *fetcher)
{
    buffer_free(&fetcher->data);
    buffer_free(&fetcher->ranges);
}

static FetchedRange *fetched_ranges(const Fetcher *fetcher, size_t *out_count)
{
    *out_count = fetcher->ranges.size / sizeof(FetchedRange);
    return (FetchedRange *)(void *)fetcher->ranges.data;
}

// The part of `data`, which starts at `start` in the file, from `offset` on.
static Bytes bytes_from(Bytes data, int64_t start, int64_t offset)
{
    if (offset < start || (size_t)(offset - start) >= data.size)
        return (Bytes){0};
    return bytes_at(data.data + (offset - start), data.size - (size_t)(offset - start));
}

static Bytes prefetched_from(const Fetcher *fetcher, int64_t offset)
{
    size_t count;
    const FetchedRange *ranges = fetched_ranges(fetcher, &count);
    for (size_t i = 0; i < count; i++) {
        const FileRange range = ranges[i].range;
        if (offset < range.offset + range.size)
            return bytes_from(bytes_at(fetcher->data.data + ranges[i].at, (size_t)range.size),
                              range.offset, offset);
    }
    return (Bytes){0};
}

bool fetcher_holds(const Fetcher *fetcher, FileRange range)
{
    return (int64_t)prefetched_from(fetcher, range.offset).size >= range.size;
}

static int compare_ranges(const void *a, const void *b)
{
    const FileRange *left = a, *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

// Adds a range that starts no earlier than the others, if it fits, and returns the new total.
static size_t plan_range(Fetcher *fetcher, FileRange range, size_t total, size_t size_max)
{
    size_t count;
    FetchedRange *planned = fetched_ranges(fetcher, &count);
    const int64_t last_end =
        count ? planned[count - 1].range.offset + planned[count - 1].range.size : 0;
    const bool joins = count && range.offset - last_end <= GAP_MAX;
    const int64_t growth = joins ? range.offset + range.size - last_end : range.size;
    if (!range.size || growth <= 0 || (size_t)growth > size_max - total)
        return total;
    if (joins)
        planned[count - 1].range.size += growth;
    else
        buffer_append(&fetcher->ranges, &(FetchedRange){range, total}, sizeof(FetchedRange));
    return total + (size_t)growth;
}

Status fetcher_prefetch(Fetcher *fetcher, FileRange *ranges, size_t count, size_t size_max,
                        Error *err)
{
    sort_items(ranges, count, sizeof *ranges, compare_ranges);
    fetcher->ranges.size = fetcher->data.size = 0;
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total = plan_range(fetcher, ranges[i], total, size_max);

    uint8_t *data = buffer_extend(&fetcher->data, total);
    const FetchedRange *planned = fetched_ranges(fetcher, &count);
    for (size_t i = 0; i < count; i++)
        TRY(store_read(fetcher->reader, planned[i].range.offset, (size_t)planned[i].range.size,
                       data + planned[i].at, err));
    return OK;
}

Bytes window_peek(const Window *window, const Fetcher *fetcher, int64_t offset)
{
    const Bytes own = bytes_from(buffer_bytes(&window->data), window->offset, offset);
    const Bytes shared = prefetched_from(fetcher, offset);
    return shared.size > own.size ? shared : own;
}

static Status window_move(Window *window, const Fetcher *fetcher, int64_t offset, size_t size,
                          Error *err)
{
    const Bytes kept = bytes_from(buffer_bytes(&window->data), window->offset, offset);
    if (kept.size)
        memmove(window->data.data, kept.data, kept.size);
    window->offset = offset;
    window->data.size = kept.size;
    const size_t missing = size - kept.size;
    return store_read(fetcher->reader, offset + (int64_t)kept.size, missing,
                      buffer_extend(&window->data, missing), err);
}

Status window_get(Window *window, const Fetcher *fetcher, FileRange needed, int64_t ahead,
                  Bytes *out, Error *err)
{
    if ((size_t)needed.size > fetcher->size_max)
        return FAIL(err, ERR_TOO_LARGE, "it takes %" PRId64 " bytes at once, and the limit is %zu",
                    needed.size, fetcher->size_max);
    *out = window_peek(window, fetcher, needed.offset);
    if (out->size < (size_t)needed.size) {
        TRY(window_move(window, fetcher, needed.offset, (size_t)MAX(needed.size, ahead), err));
        out->data = window->data.data;
    }
    out->size = (size_t)needed.size;
    return OK;
}

void window_free(Window *window)
{
    buffer_free(&window->data);
}
