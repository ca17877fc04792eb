// Segments: the sorted key hashes of whole data files. README.md has the format.
// A Segment is a shared object (base/shared.h); only its two flags ever change.
#pragma once
#include "base/map.h"
#include "storage/iceberg/manifest.h"
#include "storage/index/disk.h"
#include "storage/index/key.h"

#include <stdatomic.h>

#define SEGMENT_VERSION 1
#define SEGMENT_SUFFIX ".seg"
#define SEGMENT_ROWS_MAX INT64_C(0xffffffff)
#define SEGMENT_NO_ROW UINT32_MAX
#define SEGMENT_START_SIZE 24 // Enough of a segment to learn the size of its head.
#define SEGMENT_BLOCK_SIZE 248

// Where the segments of one key of one table are, and what they must say of themselves.
typedef struct SegmentHome {
    const char *folder;
    Bytes definition; // Equal exactly when segments can stand in for each other.
    bool wide;
} SegmentHome;

// Stands for a data file's path, size and row count.
typedef struct FileId {
    uint8_t bytes[16];
} FileId;

typedef struct SegmentFile {
    const char *path;
    int64_t size, rows;
    FileId id;
    int64_t first_row; // A segment numbers the rows of its files one after another.
} SegmentFile;

typedef VEC(SegmentFile) SegmentFiles;

SegmentFile segment_file_of(const ContentFile *file); // Borrows the path.

static inline Bytes file_id_bytes(const FileId *id)
{
    return bytes_at(id->bytes, sizeof id->bytes);
}

typedef struct SegmentHead {
    uint64_t id;      // Random.
    int64_t as_of_ms; // The time of the newest table metadata that gave it a file.
    SegmentFiles files;
    int64_t rows;
    size_t size;
} SegmentHead;

// For a segment of `size` bytes. Both fail with ERR_CORRUPT. *out lives in `arena`.
MUST_USE Status segment_head_size(const uint8_t start[SEGMENT_START_SIZE], int64_t size,
                                  size_t *out, Error *err);
MUST_USE Status segment_head_parse(const SegmentHome *home, Bytes head, int64_t size, Arena *arena,
                                   SegmentHead *out, Error *err);

typedef struct Segment {
    SegmentHead head;
    Map files; // FileId to SegmentFile.
    bool wide;
    const char *path;
    const Mapping *mapping;
    atomic_bool damaged; // A read has failed, and ended as if there were no more entries.
    bool merging;        // Guarded by the table's mutex.
} Segment;

typedef VEC(Segment *) Segments;

// Checks the head and the size; blocks are checked whenever they are read. *out is held by
// `arena`. Fails with ERR_CORRUPT or ERR_IO.
MUST_USE Status segment_open(const SegmentHome *home, int descriptor, Arena *arena, Segment **out,
                             Error *err);
bool segment_verify(Segment *segment); // Reads every block.
bool segments_cover(Segments segments, const FileId *file);
const SegmentFile *segment_file_at(const Segment *segment, uint32_t row);

typedef struct SegmentEntry {
    KeyHash key;
    uint32_t row;
} SegmentEntry;

static inline bool key_before(KeyHash a, KeyHash b)
{
    return a.high != b.high ? a.high < b.high : a.low < b.low;
}

typedef struct SegmentBlock {
    uint64_t number; // Plus one, or 0 while there is none.
    uint8_t bytes[SEGMENT_BLOCK_SIZE];
} SegmentBlock;

typedef struct SegmentCursor {
    Segment *segment;
    uint64_t next, block_end; // Entries: the next, and the first that is not in `block`.
    size_t offset;            // Of the next in `block`.
    SegmentBlock block;
} SegmentCursor;

// Reading all entries in order.
void segment_rewind(Segment *segment, SegmentCursor *out);
bool segment_next(SegmentCursor *cursor, SegmentEntry *out);

// Visits each row that has the key of one of `wanted`. Where those are in order of key, a block is
// read once for all of them. A visitor's failure ends it.
typedef Status (*SegmentVisitor)(void *context, const SegmentEntry *wanted, uint32_t row,
                                 Error *err);
MUST_USE Status segment_find(Segment *segment, const SegmentEntry *wanted, size_t count,
                             SegmentVisitor visit, void *context, Error *err);

typedef struct SegmentWriter SegmentWriter; // Belongs to one thread at a time.

// Starts a segment that will get one entry for each row of the files that has a key, in order of
// key. They may have SEGMENT_ROWS_MAX rows. Releasing `arena` abandons it. It needs little memory
// however large it grows.
MUST_USE Status segment_writer_open(const SegmentHome *home, SegmentFiles files, int64_t as_of_ms,
                                    Arena *arena, SegmentWriter **out, Error *err);
MUST_USE Status segment_write(SegmentWriter *writer, const SegmentEntry *entry, Error *err);
// *out is held by `arena`. Unless `keep`, it has no name on disk and goes with the last reference.
MUST_USE Status segment_writer_finish(SegmentWriter *writer, bool keep, Arena *arena, Segment **out,
                                      Error *err);
