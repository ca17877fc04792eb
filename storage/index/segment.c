#include "storage/index/segment.h"

#include "base/cursor.h"
#include "base/random.h"
#include "base/shared.h"

#include <assert.h>
#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "FRZINDEX"
#define MAGIC_SIZE 8
#define HEAD_SIZE_MAX (INT64_C(1) << 30)
#define CHECKSUM_SIZE 8
#define PAYLOAD_SIZE (SEGMENT_BLOCK_SIZE - CHECKSUM_SIZE) // The most that XXH3 hashes at speed.
#define SLOT_SIZE 4
#define SLOTS_PER_BLOCK (PAYLOAD_SIZE / SLOT_SIZE)
#define ENTRIES_PER_SLOT 8
#define CACHE_LINE_SIZE 64
#define KEYS_AHEAD ((size_t)8)
#define WRITE_SIZE ((size_t)256 << 10)

static size_t entry_size(bool wide)
{
    return wide ? 20 : 12;
}

static uint64_t slot_count(int64_t rows)
{
    return (uint64_t)rows / ENTRIES_PER_SLOT + 1;
}

// Slots divide the range of the hashes' top bits evenly.
static uint64_t slot_of(KeyHash key, int64_t rows)
{
    return (uint64_t)((Uint128)key.high * slot_count(rows) >> 64);
}

static uint64_t directory_blocks(int64_t rows)
{
    return (slot_count(rows) + SLOTS_PER_BLOCK - 1) / SLOTS_PER_BLOCK;
}

static uint64_t block_count(int64_t rows, bool wide)
{
    return directory_blocks(rows) +
           ((uint64_t)rows * entry_size(wide) + PAYLOAD_SIZE - 1) / PAYLOAD_SIZE;
}

// A block is valid only in its own place in its own segment.
static uint64_t block_checksum(const uint8_t *block, uint64_t segment_id, uint64_t number)
{
    return XXH3_64bits_withSeed(block, PAYLOAD_SIZE, segment_id + number);
}

static SegmentFile file_named(const char *path, int64_t size, int64_t rows)
{
    SegmentFile file = {.path = path, .size = size, .rows = rows};
    XXH128_hash_t hash = XXH3_128bits_withSeed(path, strlen(path), (uint64_t)size);
    hash.low64 += (uint64_t)rows;
    memcpy(file.id.bytes, &hash, sizeof file.id.bytes);
    return file;
}

SegmentFile segment_file_of(const ContentFile *file)
{
    return file_named(file->path, file->size, file->record_count);
}

Status segment_head_size(const uint8_t start[SEGMENT_START_SIZE], int64_t size, size_t *out,
                         Error *err)
{
    if (memcmp(start, MAGIC, MAGIC_SIZE) != 0 || load_le64(start + 8) != SEGMENT_VERSION)
        return FAIL(err, ERR_CORRUPT, "not an index segment of version %d", SEGMENT_VERSION);
    *out = load_le64(start + 16);
    if (*out < SEGMENT_START_SIZE + CHECKSUM_SIZE || *out > (size_t)MIN(size, HEAD_SIZE_MAX))
        return FAIL(err, ERR_CORRUPT, "its head cannot have %zu bytes", *out);
    return OK;
}

static Status read_text(Cursor *in, Bytes *out, Error *err)
{
    uint64_t size;
    TRY(cursor_varint(in, &size, err));
    return cursor_take(in, size, out, err);
}

static Status read_file(Cursor *in, Arena *arena, SegmentHead *head, Error *err)
{
    Bytes path;
    uint64_t size, rows;
    TRY(read_text(in, &path, err));
    TRY(cursor_varint(in, &size, err));
    TRY(cursor_varint(in, &rows, err));
    if (rows > (uint64_t)(SEGMENT_ROWS_MAX - head->rows))
        return FAIL(err, ERR_CORRUPT, "it has too many rows");
    SegmentFile file = file_named(arena_string(arena, path), (int64_t)size, (int64_t)rows);
    file.first_row = head->rows;
    head->rows += file.rows;
    VEC_PUSH(arena, head->files, file);
    return OK;
}

Status segment_head_parse(const SegmentHome *home, Bytes head, int64_t size, Arena *arena,
                          SegmentHead *out, Error *err)
{
    const size_t checked = head.size - CHECKSUM_SIZE;
    if (XXH3_64bits(head.data, checked) != load_le64(head.data + checked))
        return FAIL(err, ERR_CORRUPT, "the checksum of its head is wrong");
    Cursor in = cursor_over(bytes_at(head.data + SEGMENT_START_SIZE, checked - SEGMENT_START_SIZE));
    *out = (SegmentHead){.size = head.size};
    Bytes definition;
    TRY(cursor_le64(&in, &out->id, err));
    TRY(cursor_zigzag(&in, &out->as_of_ms, err));
    TRY(read_text(&in, &definition, err));
    if (!bytes_equal(definition, home->definition))
        return FAIL(err, ERR_CORRUPT, "it is for another table or key");
    while (cursor_left(&in))
        TRY(read_file(&in, arena, out, err));
    if ((uint64_t)size != head.size + block_count(out->rows, home->wide) * SEGMENT_BLOCK_SIZE)
        return FAIL(err, ERR_CORRUPT, "its size does not fit its %" PRId64 " rows", out->rows);
    return OK;
}

static Status read_head(const SegmentHome *home, Segment *segment, Error *err)
{
    const Mapping *mapping = segment->mapping;
    uint8_t start[SEGMENT_START_SIZE] = {0};
    size_t size;
    mapping_copy(mapping, 0, MIN(sizeof start, mapping->size), start);
    TRY(segment_head_size(start, (int64_t)mapping->size, &size, err));
    SCOPED(buffer_free) Buffer head = {0};
    mapping_copy(mapping, 0, size, buffer_extend(&head, size));
    return segment_head_parse(home, buffer_bytes(&head), (int64_t)mapping->size,
                              shared_arena(segment), &segment->head, err);
}

Status segment_open(const SegmentHome *home, int descriptor, Arena *arena, Segment **out,
                    Error *err)
{
    Segment *segment = SHARED_IN(arena, Segment);
    Arena *own = shared_arena(segment);
    segment->wide = home->wide;
    TRY(mapping_open(descriptor, own, &segment->mapping, err));
    TRY(read_head(home, segment, err));
    segment->path =
        arena_printf(own, "%s/%016" PRIx64 SEGMENT_SUFFIX, home->folder, segment->head.id);
    for (size_t i = 0; i < segment->head.files.count; i++) {
        const SegmentFile *file = &segment->head.files.items[i];
        map_put(&segment->files, file_id_bytes(&file->id), file, own);
    }
    *out = segment;
    return OK;
}

// The copy is what is checked and then used, so the file may change at any moment.
static bool read_block(Segment *segment, uint64_t number, SegmentBlock *block)
{
    if (block->number == number + 1)
        return true;
    mapping_copy(segment->mapping, segment->head.size + number * SEGMENT_BLOCK_SIZE,
                 SEGMENT_BLOCK_SIZE, block->bytes);
    const bool is_sound = block_checksum(block->bytes, segment->head.id, number) ==
                          load_le64(block->bytes + PAYLOAD_SIZE);
    block->number = is_sound ? number + 1 : 0;
    if (!is_sound)
        segment->damaged = true;
    return is_sound;
}

bool segment_verify(Segment *segment)
{
    SegmentBlock block = {0};
    const uint64_t count = block_count(segment->head.rows, segment->wide);
    for (uint64_t number = 0; number < count; number++)
        if (!read_block(segment, number, &block))
            return false;
    return true;
}

bool segments_cover(Segments segments, const FileId *file)
{
    for (size_t i = 0; i < segments.count; i++)
        if (map_has(&segments.items[i]->files, file_id_bytes(file)))
            return true;
    return false;
}

const SegmentFile *segment_file_at(const Segment *segment, uint32_t row)
{
    const SegmentFile *file = segment->head.files.items;
    for (size_t count = segment->head.files.count; count > 1; count -= count / 2)
        file += file[count / 2].first_row <= row ? count / 2 : 0;
    return file;
}

void segment_rewind(Segment *segment, SegmentCursor *out)
{
    *out = (SegmentCursor){.segment = segment};
}

static bool load_entries(SegmentCursor *cursor)
{
    Segment *segment = cursor->segment;
    const uint64_t rows = (uint64_t)segment->head.rows;
    const uint64_t offset = cursor->next * entry_size(segment->wide), block = offset / PAYLOAD_SIZE;
    const uint64_t number = directory_blocks(segment->head.rows) + block;
    if (cursor->next >= rows || !read_block(segment, number, &cursor->block))
        return false;
    cursor->offset = offset % PAYLOAD_SIZE;
    cursor->block_end = MIN(rows, (block + 1) * (PAYLOAD_SIZE / entry_size(segment->wide)));
    return true;
}

static inline bool next_entry(SegmentCursor *cursor, SegmentEntry *out)
{
    if (cursor->next == cursor->block_end && !load_entries(cursor))
        return false;
    Segment *segment = cursor->segment;
    const uint8_t *entry = cursor->block.bytes + cursor->offset;
    out->row = load_le32(entry);
    out->key.high = load_le64(entry + 4);
    out->key.low = segment->wide ? load_le64(entry + 12) : 0;
    cursor->offset += entry_size(segment->wide);
    cursor->next++;
    if (out->row < segment->head.rows)
        return true;
    if (out->row != SEGMENT_NO_ROW)
        segment->damaged = true;
    return false;
}

bool segment_next(SegmentCursor *cursor, SegmentEntry *out)
{
    return next_entry(cursor, out);
}

// A prefetch cannot fault, so it needs no guard.
static void prefetch_block(const Segment *segment, uint64_t number, uint64_t *last)
{
    if (number + 1 == *last)
        return;
    *last = number + 1;
    const size_t start = segment->head.size + number * SEGMENT_BLOCK_SIZE;
    const size_t end = MIN(start + SEGMENT_BLOCK_SIZE + CACHE_LINE_SIZE, segment->mapping->size);
    for (size_t at = start; at < end; at += CACHE_LINE_SIZE)
        __builtin_prefetch(segment->mapping->data + at);
}

// A key costs two misses of the CPU's caches, the second depending on the first. So its steps are
// taken some keys apart, which lets the misses of several overlap.
typedef struct Search {
    SegmentCursor cursor;
    SegmentBlock directory;
    uint64_t expected_directory, expected_entries;
    uint32_t starts[KEYS_AHEAD];
} Search;

static void expect_slot(Search *search, KeyHash key)
{
    const Segment *segment = search->cursor.segment;
    prefetch_block(segment, slot_of(key, segment->head.rows) / SLOTS_PER_BLOCK,
                   &search->expected_directory);
}

static uint32_t read_slot(Search *search, KeyHash key)
{
    Segment *segment = search->cursor.segment;
    const uint64_t slot = slot_of(key, segment->head.rows);
    if (!read_block(segment, slot / SLOTS_PER_BLOCK, &search->directory))
        return UINT32_MAX;
    const uint32_t start = load_le32(search->directory.bytes + slot % SLOTS_PER_BLOCK * SLOT_SIZE);
    // A slot's entries often run on into a second block.
    for (uint64_t entry = start; entry <= (uint64_t)start + ENTRIES_PER_SLOT;
         entry += ENTRIES_PER_SLOT)
        prefetch_block(segment,
                       directory_blocks(segment->head.rows) +
                           entry * entry_size(segment->wide) / PAYLOAD_SIZE,
                       &search->expected_entries);
    return start;
}

static Status visit_rows(SegmentCursor *cursor, uint32_t start, const SegmentEntry *wanted,
                         SegmentVisitor visit, void *context, Error *err)
{
    cursor->next = cursor->block_end = start;
    for (SegmentEntry entry; next_entry(cursor, &entry) && !key_before(wanted->key, entry.key);) {
        if (!key_before(entry.key, wanted->key))
            TRY(visit(context, wanted, entry.row, err));
    }
    return OK;
}

Status segment_find(Segment *segment, const SegmentEntry *wanted, size_t count,
                    SegmentVisitor visit, void *context, Error *err)
{
    Search search = {.cursor.segment = segment};
    for (size_t at = 0; at < count + 2 * KEYS_AHEAD; at++) {
        uint32_t *start = &search.starts[at % KEYS_AHEAD];
        if (at >= 2 * KEYS_AHEAD)
            TRY(visit_rows(&search.cursor, *start, &wanted[at - 2 * KEYS_AHEAD], visit, context,
                           err));
        if (at >= KEYS_AHEAD && at - KEYS_AHEAD < count)
            *start = read_slot(&search, wanted[at - KEYS_AHEAD].key);
        if (at < count)
            expect_slot(&search, wanted[at].key);
    }
    return OK;
}

// The directory and the entries are written side by side, each to its own part of the file.
typedef struct BlockStream {
    Buffer pending; // Whole blocks, then `filled` bytes of the next.
    size_t filled;
    uint64_t number; // Of that next block.
} BlockStream;

struct SegmentWriter {
    const SegmentHome *home;
    Draft *draft;
    uint64_t id;
    size_t head_size;
    int64_t rows, written;
    uint64_t next_slot;
    KeyHash last_key;
    BlockStream directory, entries;
};

static void seal_block(const SegmentWriter *writer, BlockStream *stream)
{
    const size_t padding = PAYLOAD_SIZE - stream->filled;
    memset(buffer_extend(&stream->pending, padding), 0, padding);
    const uint8_t *block = stream->pending.data + stream->pending.size - PAYLOAD_SIZE;
    buffer_append_le64(&stream->pending, block_checksum(block, writer->id, stream->number++));
    stream->filled = 0;
}

static Status flush_stream(const SegmentWriter *writer, BlockStream *stream, Error *err)
{
    if (stream->filled)
        seal_block(writer, stream);
    const size_t end = writer->head_size + stream->number * SEGMENT_BLOCK_SIZE;
    const Bytes blocks = buffer_bytes(&stream->pending);
    stream->pending.size = 0;
    return draft_write(writer->draft, (int64_t)(end - blocks.size), blocks, err);
}

// Counts an item that the caller has appended.
static Status end_item(const SegmentWriter *writer, BlockStream *stream, size_t size, Error *err)
{
    stream->filled += size;
    if (stream->filled < PAYLOAD_SIZE)
        return OK;
    seal_block(writer, stream);
    return stream->pending.size < WRITE_SIZE ? OK : flush_stream(writer, stream, err);
}

static void append_text(Buffer *out, Bytes text)
{
    buffer_append_varint(out, text.size);
    buffer_append_bytes(out, text);
}

static Status write_head(SegmentWriter *writer, SegmentFiles files, int64_t as_of_ms, Error *err)
{
    SCOPED(buffer_free) Buffer head = {0};
    buffer_append_text(&head, MAGIC);
    buffer_append_le64(&head, SEGMENT_VERSION);
    buffer_append_le64(&head, 0);
    buffer_append_le64(&head, writer->id);
    buffer_append_zigzag(&head, as_of_ms);
    append_text(&head, writer->home->definition);
    for (size_t i = 0; i < files.count; i++) {
        append_text(&head, bytes_of(files.items[i].path));
        buffer_append_varint(&head, (uint64_t)files.items[i].size);
        buffer_append_varint(&head, (uint64_t)files.items[i].rows);
        writer->rows += files.items[i].rows;
        assert(files.items[i].rows >= 0 && writer->rows <= SEGMENT_ROWS_MAX);
    }
    const uint64_t size = head.size + CHECKSUM_SIZE;
    memcpy(head.data + 16, &size, sizeof size);
    buffer_append_le64(&head, XXH3_64bits(head.data, head.size));
    writer->head_size = head.size;
    return draft_write(writer->draft, 0, buffer_bytes(&head), err);
}

static void writer_free(void *handle)
{
    SegmentWriter *writer = handle;
    buffer_free(&writer->directory.pending);
    buffer_free(&writer->entries.pending);
}

Status segment_writer_open(const SegmentHome *home, SegmentFiles files, int64_t as_of_ms,
                           Arena *arena, SegmentWriter **out, Error *err)
{
    SegmentWriter *writer = ARENA_NEW(arena, SegmentWriter);
    arena_defer(arena, writer_free, writer);
    writer->home = home;
    writer->id = (uint64_t)random_id();
    TRY(draft_open(home->folder, arena, &writer->draft, err));
    TRY(write_head(writer, files, as_of_ms, err));
    writer->entries.number = directory_blocks(writer->rows);
    *out = writer;
    return OK;
}

// Points the slots up to this one at the next entry.
static Status fill_slots(SegmentWriter *writer, uint64_t last, Error *err)
{
    for (; writer->next_slot <= last; writer->next_slot++) {
        buffer_append_le32(&writer->directory.pending, (uint32_t)writer->written);
        TRY(end_item(writer, &writer->directory, SLOT_SIZE, err));
    }
    return OK;
}

Status segment_write(SegmentWriter *writer, const SegmentEntry *entry, Error *err)
{
    assert(writer->written < writer->rows);
    assert(entry->row < writer->rows || entry->row == SEGMENT_NO_ROW);
    assert(!key_before(entry->key, writer->last_key));
    TRY(fill_slots(writer, slot_of(entry->key, writer->rows), err));
    buffer_append_le32(&writer->entries.pending, entry->row);
    buffer_append_le64(&writer->entries.pending, entry->key.high);
    if (writer->home->wide)
        buffer_append_le64(&writer->entries.pending, entry->key.low);
    writer->last_key = entry->key;
    writer->written++;
    return end_item(writer, &writer->entries, entry_size(writer->home->wide), err);
}

Status segment_writer_finish(SegmentWriter *writer, bool keep, Arena *arena, Segment **out,
                             Error *err)
{
    static const SegmentEntry filler = {{UINT64_MAX, UINT64_MAX}, SEGMENT_NO_ROW};
    while (writer->written < writer->rows)
        TRY(segment_write(writer, &filler, err));
    TRY(fill_slots(writer, slot_count(writer->rows) - 1, err));
    TRY(flush_stream(writer, &writer->directory, err));
    TRY(flush_stream(writer, &writer->entries, err));
    if (segment_open(writer->home, writer->draft->descriptor, arena, out, err) != OK) {
        error_prefix(err, "reading back %s", writer->draft->path);
        return ERR_IO;
    }
    if (keep)
        draft_keep(writer->draft, (*out)->path);
    return OK;
}
