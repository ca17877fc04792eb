// Moves a chunk's pages from one file to another in bounded memory, checking them on the way.
#pragma once
#include "storage/parquet/fetch.h"
#include "storage/parquet/footer.h"
#include "storage/parquet/writer_output.h"

// A window, with how far it reads ahead.
typedef struct CopyWindow {
    const Fetcher *fetcher;
    Window held;
    int64_t read_size; // What a read aims for,
    int64_t read_end;  // without going past this unless asked to.
} CopyWindow;

// Gives a start of `range` that has at least `size_min` bytes, valid until the next call.
MUST_USE Status copy_window_view(CopyWindow *window, FileRange range, size_t size_min, Bytes *out,
                                 Error *err);
// Writes the range. Unless `crc` is NULL, its checksum continues the one there.
MUST_USE Status copy_window_send(CopyWindow *window, FileRange range, WriterOutput *output,
                                 uint32_t *crc, Error *err);

typedef struct CopiedPages {
    VEC(PageLocation) pages; // The data pages, at their new offsets.
    bool rows_known;         // The headers tell the first rows, and each page has some.
} CopiedPages;

// Writes the pages of `from` and counts them in `to`. Fails with ERR_CORRUPT unless their headers
// parse, tile the chunk, add up to its values and rows, and match any checksums that they hold.
// *out lives in `arena`.
MUST_USE Status copy_pages(CopyWindow *window, const SchemaNode *node, const ColumnChunk *from,
                           int64_t row_count, WriterOutput *output, ColumnChunk *to, Arena *arena,
                           CopiedPages *out, Error *err);
