// frazil's other files. Parts, one of:
// - "segment" or "wide segment"; an index segment, whose checksums are mended unless a part follows
// - "tombstones"; what the frame holds
// - "tombstones file" or "offsets"; a file
// - "marker"; a file; its location
#include "base/compress.h"
#include "base/text.h"
#include "server/recovery/marker.h"
#include "storage/iceberg/side_state.h"
#include "storage/index/merge.h"
#include "storage/write/offsets.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/sample.h"

#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#define TOMBSTONES MEMORY_ROOT "/given.tombstones"
#define OFFSETS MEMORY_ROOT "/given.offsets"

static void put_le64(uint8_t *at, uint64_t value)
{
    memcpy(at, &value, sizeof value);
}

static void mend_segment(uint8_t *file, size_t size)
{
    const size_t head = size < SEGMENT_START_SIZE ? 0 : load_le64(file + 16);
    if (head < SEGMENT_START_SIZE + 8 || head > size)
        return;
    put_le64(file + head - 8, XXH3_64bits(file, head - 8));
    uint64_t seed = load_le64(file + SEGMENT_START_SIZE);
    const size_t payload = SEGMENT_BLOCK_SIZE - 8;
    for (size_t at = head; size - at >= SEGMENT_BLOCK_SIZE; at += SEGMENT_BLOCK_SIZE)
        put_le64(file + at + payload, XXH3_64bits_withSeed(file + at, payload, seed++));
}

static Status note_own_row(void *has_found, const SegmentEntry *wanted, uint32_t row, Error *err)
{
    (void)err;
    *(bool *)has_found |= row == wanted->row;
    return OK;
}

// How many of its entries a lookup of their key finds.
static int64_t look_up_all(Segment *segment, int64_t *out_total)
{
    SegmentCursor all;
    int64_t found = 0;
    segment_rewind(segment, &all);
    *out_total = 0;
    for (SegmentEntry entry; segment_next(&all, &entry); ++*out_total) {
        const SegmentFile *file = segment_file_at(segment, entry.row);
        assert(entry.row >= file->first_row && entry.row - file->first_row < file->rows);
        bool has_found = false;
        Error err;
        found +=
            segment_find(segment, &entry, 1, note_own_row, &has_found, &err) == OK && has_found;
    }
    return found;
}

// A merge either finds its input damaged, or gives a segment in which every entry can be found.
static Status read_segment(const Input *input, Arena *arena, Error *err)
{
    const Bytes file = input->parts[1];
    if (input->count < 3)
        mend_segment((uint8_t *)file.data, file.size);
    const SegmentHome home = {"segments", bytes_of("key"), input_is(input, "wide segment")};
    const int descriptor = memfd_create("segment", 0);
    const ssize_t written = write(descriptor, file.data, file.size);
    assert(written == (ssize_t)file.size);
    Segment *segment, *merged;
    const Status status = segment_open(&home, descriptor, arena, &segment, err);
    close(descriptor);
    TRY(status);
    int64_t total, merged_total;
    segment_verify(segment);
    look_up_all(segment, &total);

    int64_t *shifts = ARENA_ARRAY(arena, int64_t, segment->head.files.count);
    const MergePlan plan = {{&segment, 1, 1}, &shifts, .files = segment->head.files};
    TRY_FILE(merge_write(&home, &plan, NULL, arena, &merged, err));
    const int64_t found = look_up_all(merged, &merged_total);
    assert(found == total && merged_total == total && segment_verify(merged));
    return OK;
}

static Status read_tombstones(Storage storage, Bytes file, Arena *arena, Error *err)
{
    memory_put(storage.store, TOMBSTONES, file);
    const Output output = sample_output(storage.store);
    Tombstones *tombstones;
    Change change = {0};
    Bytes order;
    TRY_FILE(sample_tombstones(storage, TOMBSTONES, arena, &tombstones, err));
    tombstones_find(tombstones, bytes_of("key 3"), &order);
    tombstones_add(tombstones, bytes_of("key 3"), bytes_of("new"));
    MUST(tombstones_write(tombstones, &output, &change, err));
    const char *merged = properties_get(&change.summary, SIDE_STATE_KEY);
    MUST(sample_tombstones(storage, merged, arena, &tombstones, err));
    const bool is_found = tombstones_find(tombstones, bytes_of("key 3"), &order);
    assert(is_found && bytes_equal(order, bytes_of("new")));
    return OK;
}

static Bytes frame_tombstones(Bytes text, Arena *arena)
{
    Buffer file = {0};
    buffer_append(&file, "FZTS\1\0\0\0", 8);
    compress_append(CODEC_ZSTD, 1, text, &file);
    buffer_append_le64(&file, XXH3_64bits(file.data + 8, file.size - 8));
    return buffer_move(&file, arena);
}

static Status read_offsets(Storage storage, Bytes file, Arena *arena, Error *err)
{
    memory_put(storage.store, OFFSETS, file);
    const Metadata *metadata = sample_with_state(OFFSETS, arena);
    const Snapshot *head = metadata->snapshots.items[0];
    Output output = sample_output(storage.store);
    output.metadata = metadata;
    const json_t *lanes;
    TRY_FILE(offsets_load(&storage, metadata, head, "stream", arena, &lanes, err));
    Progress progress = {.stream = "stream"};
    VEC_PUSH(arena, progress.advances, (Advance){"lane", offsets_get(lanes, "lane"), {7, 1}});
    Change change = {0};
    MUST(offsets_advance(&storage, &output, head, &progress, arena, &change, err));
    return OK;
}

static Status read_marker(Store *store, const Input *input, Arena *arena, Error *err)
{
    MarkerName name;
    if (!marker_name_parse(input_text(input, 2, arena), arena, &name))
        return FAIL(err, ERR_INVALID, "it is not a marker's name");
    name.home = MEMORY_ROOT "/";
    Marker marker, again;
    TRY(store_create(store, marker_file(name, arena), input->parts[1], err));
    TRY_FILE(marker_read(store, name, arena, &marker, err));
    name.sequence ^= 1;
    MUST(marker_write(store, name, &marker, err));
    MUST(marker_read(store, name, arena, &again, err));
    assert(again.entries.count == marker.entries.count && again.dropped_ms == marker.dropped_ms);
    assert(text_equal(again.location, marker.location));
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    if (input_is(input, "segment") || input_is(input, "wide segment"))
        return read_segment(input, arena, err);
    const Storage storage = memory_storage(false, arena);
    if (input_is(input, "tombstones"))
        return read_tombstones(storage, frame_tombstones(input->parts[1], arena), arena, err);
    if (input_is(input, "offsets"))
        return read_offsets(storage, input->parts[1], arena, err);
    if (input_is(input, "marker"))
        return read_marker(storage.store, input, arena, err);
    return read_tombstones(storage, input->parts[1], arena, err);
}
