#include "storage/column/rowset.h"

#include "base/cursor.h"

#include <assert.h>
#include <roaring/roaring.h>
#include <stdlib.h>

// The positions that share their upper 32 bits.
typedef struct Chunk {
    uint32_t key;
    roaring_bitmap_t *bitmap;
} Chunk;

struct RowSet {
    Chunk *chunks; // Ascending by key.
    size_t count;
};

static void rowset_free(void *handle)
{
    RowSet *set = handle;
    for (size_t i = 0; i < set->count; i++)
        roaring_bitmap_free(set->chunks[i].bitmap);
    free(set->chunks);
}

RowSet *rowset_new(Arena *arena)
{
    RowSet *set = ARENA_NEW(arena, RowSet);
    arena_defer(arena, rowset_free, set);
    return set;
}

static size_t chunk_count(const RowSet *set)
{
    return set ? set->count : 0;
}

static uint32_t key_of(int64_t position)
{
    return (uint32_t)(position >> 32);
}

// The first chunk whose key is not below this one.
static size_t chunk_search(const RowSet *set, uint32_t key)
{
    size_t low = 0, high = chunk_count(set);
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (set->chunks[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static roaring_bitmap_t *bitmap_find(const RowSet *set, uint32_t key)
{
    const size_t at = chunk_search(set, key);
    return at < chunk_count(set) && set->chunks[at].key == key ? set->chunks[at].bitmap : NULL;
}

// CRoaring returns NULL when memory runs out.
static roaring_bitmap_t *allocated(roaring_bitmap_t *bitmap)
{
    if (!bitmap)
        abort();
    return bitmap;
}

static roaring_bitmap_t *chunk_insert(RowSet *set, uint32_t key, roaring_bitmap_t *bitmap)
{
    const size_t at = chunk_search(set, key);
    set->chunks = heap_resize(set->chunks, (set->count + 1) * sizeof(Chunk));
    memmove(set->chunks + at + 1, set->chunks + at, (set->count++ - at) * sizeof(Chunk));
    set->chunks[at] = (Chunk){.key = key, .bitmap = allocated(bitmap)};
    return bitmap;
}

static roaring_bitmap_t *bitmap_for(RowSet *set, uint32_t key)
{
    roaring_bitmap_t *bitmap = bitmap_find(set, key);
    return bitmap ? bitmap : chunk_insert(set, key, roaring_bitmap_create());
}

void rowset_add(RowSet *set, int64_t position)
{
    assert(position >= 0);
    roaring_bitmap_add(bitmap_for(set, key_of(position)), (uint32_t)position);
}

void rowset_add_below(RowSet *set, int64_t end)
{
    for (int64_t first = 0, count; first < end; first += count) {
        count = MIN(end - first, INT64_C(1) << 32);
        roaring_bitmap_add_range_closed(bitmap_for(set, key_of(first)), 0, (uint32_t)(count - 1));
    }
}

void rowset_add_all(RowSet *set, const RowSet *other)
{
    for (size_t i = 0; other != set && i < chunk_count(other); i++)
        roaring_bitmap_or_inplace(bitmap_for(set, other->chunks[i].key), other->chunks[i].bitmap);
}

void rowset_remove_all(RowSet *set, const RowSet *other)
{
    for (size_t i = 0; i < set->count; i++) {
        Chunk *chunk = &set->chunks[i];
        const roaring_bitmap_t *removed = bitmap_find(other, chunk->key);
        if (!removed)
            continue;
        roaring_bitmap_t *rest = allocated(roaring_bitmap_andnot(chunk->bitmap, removed));
        roaring_bitmap_free(chunk->bitmap);
        chunk->bitmap = rest;
    }
}

bool rowset_contains(const RowSet *set, int64_t position)
{
    const roaring_bitmap_t *bitmap = bitmap_find(set, key_of(position));
    return bitmap && roaring_bitmap_contains(bitmap, (uint32_t)position);
}

static int64_t count_chunks(const RowSet *set, size_t end)
{
    uint64_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += roaring_bitmap_get_cardinality(set->chunks[i].bitmap);
    return (int64_t)count;
}

int64_t rowset_count(const RowSet *set)
{
    return count_chunks(set, chunk_count(set));
}

int64_t rowset_count_below(const RowSet *set, int64_t position)
{
    if (position <= 0)
        return 0;
    const int64_t last = position - 1;
    const roaring_bitmap_t *bitmap = bitmap_find(set, key_of(last));
    return count_chunks(set, chunk_search(set, key_of(last))) +
           (bitmap ? (int64_t)roaring_bitmap_rank(bitmap, (uint32_t)last) : 0);
}

size_t rowset_size(const RowSet *set)
{
    size_t size = sizeof(RowSet);
    for (size_t i = 0; i < chunk_count(set); i++)
        size += sizeof(Chunk) + sizeof(roaring_bitmap_t) +
                roaring_bitmap_portable_size_in_bytes(set->chunks[i].bitmap);
    return size;
}

size_t rowset_read(const RowSet *set, int64_t first, int64_t *out, size_t capacity)
{
    first = MAX(first, 0);
    size_t count = 0;
    for (size_t i = chunk_search(set, key_of(first)); i < chunk_count(set) && count < capacity;
         i++) {
        const Chunk *chunk = &set->chunks[i];
        roaring_uint32_iterator_t members;
        roaring_init_iterator(chunk->bitmap, &members);
        if (members.has_value && chunk->key == key_of(first))
            roaring_move_uint32_iterator_equalorlarger(&members, (uint32_t)first);
        for (; members.has_value && count < capacity; roaring_advance_uint32_iterator(&members))
            out[count++] = (int64_t)chunk->key << 32 | members.current_value;
    }
    return count;
}

void rowset_serialize(const RowSet *set, Buffer *out)
{
    size_t used = 0;
    for (size_t i = 0; i < chunk_count(set); i++)
        used += !roaring_bitmap_is_empty(set->chunks[i].bitmap);
    buffer_append_le64(out, used);
    for (size_t i = 0; i < chunk_count(set); i++) {
        if (roaring_bitmap_is_empty(set->chunks[i].bitmap))
            continue;
        // Finding runs changes a bitmap, and other threads may be reading this one.
        roaring_bitmap_t *copy = allocated(roaring_bitmap_copy(set->chunks[i].bitmap));
        roaring_bitmap_run_optimize(copy);
        buffer_append_le32(out, set->chunks[i].key);
        const size_t size = roaring_bitmap_portable_size_in_bytes(copy);
        roaring_bitmap_portable_serialize(copy, (char *)buffer_extend(out, size));
        roaring_bitmap_free(copy);
    }
}

// CRoaring trusts the order and the counts that a serialized bitmap claims, so they are checked
// here first. A bitmap is a header, then containers that each hold the low 16 bits of members.
#define COOKIE_WITHOUT_RUNS 12346
#define COOKIE_WITH_RUNS 12347
#define CONTAINER_MEMBERS 65536
#define ARRAY_MEMBERS_MAX 4096
#define OFFSETS_FROM 4 // With runs, fewer containers than this have no table of offsets.

static uint32_t le16_at(Bytes numbers, size_t index)
{
    return numbers.data[2 * index] | (uint32_t)numbers.data[2 * index + 1] << 8;
}

static Status check_array(Cursor *in, size_t members, Error *err)
{
    Bytes values;
    TRY(cursor_take(in, 2 * members, &values, err));
    for (size_t i = 1; i < members; i++)
        if (le16_at(values, i) <= le16_at(values, i - 1))
            return FAIL(err, ERR_CORRUPT, "members are out of order");
    return OK;
}

static Status check_count(size_t found, size_t members, Error *err)
{
    if (found != members)
        return FAIL(err, ERR_CORRUPT, "a container claims %zu members and has %zu", members, found);
    return OK;
}

static Status check_bitset(Cursor *in, size_t members, Error *err)
{
    Bytes words;
    TRY(cursor_take(in, CONTAINER_MEMBERS / 8, &words, err));
    size_t found = 0;
    for (size_t at = 0; at < words.size; at += 8)
        found += (size_t)__builtin_popcountll(load_le64(words.data + at));
    return check_count(found, members, err);
}

static Status check_runs(Cursor *in, size_t members, Error *err)
{
    Bytes count, runs;
    TRY(cursor_take(in, 2, &count, err));
    TRY(cursor_take(in, 4 * (size_t)le16_at(count, 0), &runs, err));
    size_t found = 0, end = 0;
    for (size_t i = 0; i < runs.size / 2; i += 2) {
        const size_t start = le16_at(runs, i), length = le16_at(runs, i + 1) + 1;
        if (start < end || start + length > CONTAINER_MEMBERS)
            return FAIL(err, ERR_CORRUPT, "runs overlap or leave their container");
        end = start + length;
        found += length;
    }
    return check_count(found, members, err);
}

typedef struct BitmapHeader {
    size_t container_count;
    Bytes run_flags;    // A bit a container, or empty.
    Bytes descriptions; // For each, its key and its members less one.
} BitmapHeader;

static Status read_header(Cursor *in, BitmapHeader *out, Error *err)
{
    *out = (BitmapHeader){0};
    uint32_t cookie, count;
    TRY(cursor_le32(in, &cookie, err));
    if ((cookie & 0xffff) == COOKIE_WITH_RUNS) {
        count = (cookie >> 16) + 1;
        TRY(cursor_take(in, (count + 7) / 8, &out->run_flags, err));
    } else if (cookie == COOKIE_WITHOUT_RUNS) {
        TRY(cursor_le32(in, &count, err));
    } else {
        return FAIL(err, ERR_CORRUPT, "not a Roaring bitmap");
    }
    out->container_count = count;
    TRY(cursor_take(in, 4 * (size_t)count, &out->descriptions, err));
    Bytes offsets; // No reader that goes in order uses them.
    const bool has_offsets = cookie == COOKIE_WITHOUT_RUNS || count >= OFFSETS_FROM;
    return cursor_take(in, has_offsets ? 4 * (size_t)count : 0, &offsets, err);
}

static Status check_bitmap(Cursor *in, Error *err)
{
    BitmapHeader header;
    TRY(read_header(in, &header, err));
    for (size_t i = 0; i < header.container_count; i++) {
        if (i && le16_at(header.descriptions, 2 * i) <= le16_at(header.descriptions, 2 * i - 2))
            return FAIL(err, ERR_CORRUPT, "containers are out of order");
        const size_t members = le16_at(header.descriptions, 2 * i + 1) + 1;
        if (header.run_flags.size && header.run_flags.data[i / 8] >> (i % 8) & 1)
            TRY(check_runs(in, members, err));
        else if (members > ARRAY_MEMBERS_MAX)
            TRY(check_bitset(in, members, err));
        else
            TRY(check_array(in, members, err));
    }
    return OK;
}

static Status read_chunk(RowSet *set, Cursor *in, Error *err)
{
    uint32_t key;
    TRY(cursor_le32(in, &key, err));
    if (key > INT32_MAX)
        return FAIL(err, ERR_CORRUPT, "a position is negative");
    if (set->count && key <= set->chunks[set->count - 1].key)
        return FAIL(err, ERR_CORRUPT, "bitmaps are out of order");
    const size_t start = in->offset;
    TRY(check_bitmap(in, err));
    chunk_insert(set, key,
                 roaring_bitmap_portable_deserialize_safe((const char *)in->data + start,
                                                          in->offset - start));
    return OK;
}

Status rowset_deserialize(Bytes bytes, Arena *arena, RowSet **out, Error *err)
{
    TRY(arena_check(arena, 1, bytes.size, err));
    Cursor in = cursor_over(bytes);
    RowSet *set = rowset_new(arena);
    uint64_t count;
    TRY(cursor_le64(&in, &count, err));
    for (uint64_t i = 0; i < count; i++)
        TRY(read_chunk(set, &in, err));
    if (cursor_left(&in))
        return FAIL(err, ERR_CORRUPT, "%zu bytes follow the last bitmap", cursor_left(&in));
    arena_charge(arena, rowset_size(set));
    *out = set;
    return OK;
}
