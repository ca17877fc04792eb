// The files that hold Roaring sets: deletion vectors and row maps. Parts, one of:
// - "vector"; a set, which gets its frame and checksum
// - "puffin"; a file; the offset and the size that a manifest claims, in 8 bytes each
// - "row map"; a directory, and a block of an order, which are compressed and summed
// - "row map file"; a file
#include "base/compress.h"
#include "storage/puffin/puffin.h"
#include "storage/write/row_map.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/memory_store.h"

#include <assert.h>
#include <xxhash.h>

#define LOCATION MEMORY_ROOT "/given"
#define AGAIN MEMORY_ROOT "/again"
#define MEMBERS_CHECKED 200

static void check_members(const RowSet *set, const RowSet *same, int64_t first)
{
    int64_t members[MEMBERS_CHECKED];
    const size_t count = rowset_read(set, first, members, COUNT_OF(members));
    const int64_t before = rowset_count_below(set, first);
    assert((int64_t)count == MIN(rowset_count(same) - before, MEMBERS_CHECKED));
    for (size_t i = 0; i < count; i++) {
        assert(members[i] >= first && rowset_contains(same, members[i]));
        assert(rowset_count_below(set, members[i]) == before + (int64_t)i);
    }
}

static Status read_vector(Store *store, Bytes file, int64_t offset, int64_t size, Arena *arena,
                          Error *err)
{
    RowSet *set, *again;
    PuffinVector written;
    memory_put(store, LOCATION, file);
    TRY_FILE(puffin_read_vector(store, LOCATION, offset, size, arena, &set, err));
    MUST(puffin_write_vector(store, AGAIN, "data", set, &written, err));
    MUST(puffin_read_vector(store, AGAIN, written.offset, written.size, arena, &again, err));
    check_members(set, again, 0);
    check_members(set, again, 65500);
    rowset_add(again, 7);
    rowset_add_all(again, set);
    rowset_remove_all(again, set);
    assert(rowset_count(again) == !rowset_contains(set, 7));
    return OK;
}

static Bytes frame_vector(Bytes set, Arena *arena)
{
    Buffer blob = {0};
    buffer_append_le32(&blob, __builtin_bswap32((uint32_t)set.size + 4));
    buffer_append_text(&blob, "\xd1\xd3\x39\x64");
    buffer_append_bytes(&blob, set);
    buffer_append_le32(&blob,
                       __builtin_bswap32(checksum_crc32(bytes_at(blob.data + 4, blob.size - 4))));
    return buffer_move(&blob, arena);
}

static size_t append_part(Buffer *file, Bytes text)
{
    const size_t start = file->size;
    compress_append(CODEC_ZSTD, 1, text, file);
    buffer_append_le64(file, XXH3_64bits(file->data + start, file->size - start));
    return file->size - start;
}

// No row may be lost on the way, nor land beyond its output.
static Status translate(Store *store, const RowMap *map, const MappedGroup *group, Arena *arena,
                        Error *err)
{
    const RowSet **rows = ARENA_ARRAY(arena, const RowSet *, group->inputs.count);
    RowSet **out = ARENA_ARRAY(arena, RowSet *, group->outputs.count);
    int64_t kept = 0;
    for (size_t i = 0; i < group->inputs.count; i++) {
        const MappedFile *input = &group->inputs.items[i];
        RowSet *named = rowset_new(arena);
        rowset_add_below(named, MIN(input->record_count, 3));
        if (input->record_count)
            rowset_add(named, input->record_count - 1);
        rowset_remove_all(named, input->dropped);
        kept += rowset_count(named);
        rows[i] = named;
    }
    for (size_t i = 0; i < group->outputs.count; i++)
        out[i] = rowset_new(arena);
    TRY_FILE(row_map_translate(store, map, group, rows, out, err));
    for (size_t i = 0; i < group->outputs.count; i++)
        kept -= rowset_count_below(out[i], group->outputs.items[i].record_count);
    assert(kept == 0);
    return OK;
}

// A `block_size` replaces a small claimed size, so that a block can change and still be found.
static Status read_row_map(Store *store, Bytes file, size_t block_size, Arena *arena, Error *err)
{
    RowMap map;
    memory_put(store, LOCATION, file);
    TRY_FILE(row_map_read(store, LOCATION, arena, &map, err));
    for (size_t i = 0; i < map.groups.count; i++) {
        const MappedGroup *group = &map.groups.items[i];
        if (block_size && group->order.count && group->order.items[0].size < 256)
            group->order.items[0].size = (int64_t)block_size;
        TRY(translate(store, &map, group, arena, err));
    }
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    Store *store = memory_storage(false, arena).store;
    if (input_is(input, "vector")) {
        const Bytes blob = frame_vector(input->parts[1], arena);
        return read_vector(store, blob, 0, (int64_t)blob.size, arena, err);
    }
    if (input_is(input, "puffin")) {
        int64_t place[2] = {0};
        memcpy(place, input->parts[2].data, MIN(sizeof place, input->parts[2].size));
        return read_vector(store, input->parts[1], place[0], place[1], arena, err);
    }
    if (!input_is(input, "row map"))
        return read_row_map(store, input->parts[1], 0, arena, err);
    SCOPED(buffer_free) Buffer file = {0};
    buffer_append(&file, "FZRM\1\0\0\0", 8);
    const size_t block_size = append_part(&file, input->parts[2]);
    buffer_append_le64(&file, append_part(&file, input->parts[1]));
    return read_row_map(store, buffer_bytes(&file), block_size, arena, err);
}
