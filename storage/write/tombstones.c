#include "storage/write/tombstones.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "storage/iceberg/side_state.h"

#include <xxhash.h>

#define KIND "tombstones"
#define MAGIC "FZTS"
#define VERSION 1
#define HEADER_SIZE 8
#define FILE_BYTES_MAX ((size_t)1 << 30)
#define MERGED_BYTES_MAX ((size_t)256 << 20)
#define ALWAYS_MERGED_BYTES ((size_t)64 << 10)

typedef struct Tombstone {
    Bytes key, order;
    int64_t deleted_ms;
} Tombstone;

// A shared object.
typedef struct TombstoneFile {
    const char *location;
    Bytes signature, records;
    const uint32_t *offsets;
    size_t count;
    int64_t newest_ms;
} TombstoneFile;

struct Tombstones {
    Arena *arena;
    Bytes signature;
    int64_t now_ms, lifetime_ms;
    VEC(const TombstoneFile *) files; // Oldest first.
    Strings others;                   // Side state of other kinds.
    bool dropped_some;
    Buffer added;
};

static void append_sized(Buffer *out, Bytes bytes)
{
    buffer_append_varint(out, bytes.size);
    buffer_append_bytes(out, bytes);
}

static Status read_sized(Cursor *in, Bytes *out, Error *err)
{
    uint64_t size;
    TRY(cursor_varint(in, &size, err));
    return cursor_take(in, size, out, err);
}

static void append_record(Buffer *out, const Tombstone *tombstone)
{
    append_sized(out, tombstone->key);
    append_sized(out, tombstone->order);
    buffer_append_zigzag(out, tombstone->deleted_ms);
}

static Status read_record(Cursor *in, Tombstone *out, Error *err)
{
    TRY(read_sized(in, &out->key, err));
    TRY(read_sized(in, &out->order, err));
    return cursor_zigzag(in, &out->deleted_ms, err);
}

static Status parse_file(Bytes stored, TombstoneFile *file, Error *err)
{
    if (stored.size < HEADER_SIZE + 8 || memcmp(stored.data, MAGIC, 4) != 0)
        return FAIL(err, ERR_CORRUPT, "it is not a tombstone file");
    if (load_le32(stored.data + 4) != VERSION)
        return FAIL(err, ERR_UNSUPPORTED, "a newer version of frazil wrote it");
    const Bytes frame = bytes_at(stored.data + HEADER_SIZE, stored.size - HEADER_SIZE - 8);
    if (XXH3_64bits(frame.data, frame.size) != load_le64(frame.data + frame.size))
        return FAIL(err, ERR_CORRUPT, "its checksum is wrong");

    SCOPED(buffer_free) Buffer text = {0};
    SCOPED(buffer_free) Buffer offsets = {0};
    TRY(decompress_append(CODEC_ZSTD, frame, FILE_BYTES_MAX, &text, err));
    Cursor in = cursor_over(buffer_move(&text, shared_arena(file)));
    TRY(read_sized(&in, &file->signature, err));
    TRY(cursor_take(&in, cursor_left(&in), &file->records, err));
    Tombstone tombstone = {0};
    for (in = cursor_over(file->records); cursor_left(&in); file->count++) {
        const Bytes before = tombstone.key;
        buffer_append_le32(&offsets, (uint32_t)in.offset);
        TRY(read_record(&in, &tombstone, err));
        // A search would miss keys, and their rows could come back.
        if (file->count && bytes_compare(before, tombstone.key) >= 0)
            return FAIL(err, ERR_CORRUPT, "its keys are out of order");
        file->newest_ms = MAX(file->newest_ms, tombstone.deleted_ms);
    }
    file->offsets = (const uint32_t *)(const void *)buffer_move(&offsets, shared_arena(file)).data;
    return OK;
}

static Status load_file(const Storage *storage, const char *location, Arena *arena,
                        const TombstoneFile **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(FILE_BYTES_MAX);
    TRY(store_check_reach(storage->store, location, err)); // All tables share the cache.
    const Bytes key = bytes_of(arena_printf(&scratch, KIND " %s", location));
    *out = cache_get(storage->cache, key, arena);
    if (*out)
        return OK;
    Bytes stored;
    TRY(store_get(storage->store, location, &scratch, &stored, err));
    TombstoneFile *file = SHARED_IN(arena, TombstoneFile);
    file->location = arena_strdup(shared_arena(file), location);
    TRY_WITH(parse_file(stored, file, err), err, "reading %s", location);
    cache_put(storage->cache, key, file);
    *out = file;
    return OK;
}

// Promotions that keep a value's sort key keep this.
static void describe_fields(Buffer *out, const Field *const *fields, size_t count)
{
    buffer_append_varint(out, count);
    for (size_t i = 0; i < count; i++) {
        const TypeKind kind = fields[i]->type.kind;
        const Type widest = {.kind = kind == TYPE_INT     ? TYPE_LONG
                                     : kind == TYPE_FLOAT ? TYPE_DOUBLE
                                                          : kind};
        buffer_append_zigzag(out, fields[i]->id);
        append_sized(out, bytes_of(type_name(&widest).text));
    }
}

static bool has_expired(const Tombstones *tombstones, int64_t deleted_ms)
{
    return clock_after(deleted_ms, tombstones->lifetime_ms) <= tombstones->now_ms;
}

Status tombstones_open(const TableView *view, const KeySpec *key, const MergeRules *rules,
                       int64_t now_ms, bool starts_empty, Arena *arena, Tombstones **out,
                       Error *err)
{
    SCOPED(buffer_free) Buffer signature = {0};
    describe_fields(&signature, key->fields.items, key->fields.count);
    describe_fields(&signature, rules->order_by.items, rules->order_by.count);
    Tombstones *tombstones = *out = ARENA_NEW(arena, Tombstones);
    *tombstones = (Tombstones){arena, buffer_move(&signature, arena), now_ms,
                               .lifetime_ms = rules->tombstone_ms};
    buffer_tie(&tombstones->added, arena);

    // With no order there are none to find, and the ancestors are not worth a walk.
    const bool is_unused = !rules->order_by.count || !rules->tombstone_ms;
    const Strings locations = !view->snapshot ? (Strings){0}
                              : is_unused     ? side_state_named_by(view->snapshot, arena)
                                          : side_state_of(view->metadata, view->snapshot, arena);
    for (size_t i = 0; i < locations.count; i++) {
        const TombstoneFile *file = NULL;
        if (!side_state_is_kind(locations.items[i], KIND)) {
            VEC_PUSH(arena, tombstones->others, locations.items[i]);
            continue;
        }
        if (!starts_empty && !is_unused)
            TRY(load_file(&view->storage, locations.items[i], arena, &file, err));
        if (file && bytes_equal(file->signature, tombstones->signature) &&
            !has_expired(tombstones, file->newest_ms))
            VEC_PUSH(arena, tombstones->files, file);
        else
            tombstones->dropped_some = true;
    }
    return OK;
}

// The records have been checked, or are our own.
static Tombstone record_at(Bytes records, size_t *offset)
{
    Cursor in = cursor_over(records);
    in.offset = *offset;
    Tombstone tombstone = {0};
    Error unused;
    *offset = read_record(&in, &tombstone, &unused) == OK ? in.offset : records.size;
    return tombstone;
}

bool tombstones_find(const Tombstones *tombstones, Bytes key, Bytes *out_order)
{
    for (size_t i = tombstones->files.count; i-- > 0;) {
        const TombstoneFile *file = tombstones->files.items[i];
        for (size_t low = 0, high = file->count; low < high;) {
            const size_t middle = (low + high) / 2;
            size_t offset = file->offsets[middle];
            const Tombstone tombstone = record_at(file->records, &offset);
            const int order = bytes_compare(tombstone.key, key);
            *out_order = tombstone.order;
            if (order == 0)
                return !has_expired(tombstones, tombstone.deleted_ms);
            if (order < 0)
                low = middle + 1;
            else
                high = middle;
        }
    }
    return false;
}

void tombstones_add(Tombstones *tombstones, Bytes key, Bytes order)
{
    if (tombstones->lifetime_ms)
        append_record(&tombstones->added, &(Tombstone){key, order, tombstones->now_ms});
}

// Takes the older records into those added, leaving out what has been superseded or has expired.
static void absorb(Tombstones *tombstones, Bytes older)
{
    const Bytes newer = buffer_bytes(&tombstones->added);
    Buffer merged = {0};
    for (size_t old_at = 0, new_at = 0; old_at < older.size || new_at < newer.size;) {
        size_t old_end = old_at, new_end = new_at;
        const Tombstone old = old_at < older.size ? record_at(older, &old_end) : (Tombstone){0};
        const Tombstone fresh = new_at < newer.size ? record_at(newer, &new_end) : (Tombstone){0};
        const int order = old_at == older.size   ? 1
                          : new_at == newer.size ? -1
                                                 : bytes_compare(old.key, fresh.key);
        const Tombstone *winner = order < 0 ? &old : &fresh;
        if (!has_expired(tombstones, winner->deleted_ms))
            append_record(&merged, winner);
        old_at = order <= 0 ? old_end : old_at;
        new_at = order >= 0 ? new_end : new_at;
    }
    buffer_free(&tombstones->added);
    tombstones->added = merged;
}

static Status write_added(Tombstones *tombstones, const Output *output, const char *location,
                          Error *err)
{
    if (tombstones->added.size > FILE_BYTES_MAX / 2)
        return FAIL(err, ERR_TOO_LARGE,
                    "the batch deletes more keys than one tombstone file holds");
    SCOPED(buffer_free) Buffer text = {0};
    SCOPED(buffer_free) Buffer stored = {0};
    append_sized(&text, tombstones->signature);
    buffer_append_bytes(&text, buffer_bytes(&tombstones->added));
    buffer_append_text(&stored, MAGIC);
    buffer_append_le32(&stored, VERSION);
    compress_append(CODEC_ZSTD, 1, buffer_bytes(&text), &stored);
    buffer_append_le64(&stored, XXH3_64bits(stored.data + HEADER_SIZE, stored.size - HEADER_SIZE));
    TRY(output->claim(output->context, location, err));
    return store_create(output->store, location, buffer_bytes(&stored), err);
}

Status tombstones_write(Tombstones *tombstones, const Output *output, Change *change, Error *err)
{
    Arena *arena = tombstones->arena;
    if (!tombstones->added.size && !tombstones->dropped_some)
        return OK;
    while (tombstones->added.size && tombstones->files.count) {
        const Bytes older = tombstones->files.items[tombstones->files.count - 1]->records;
        if (older.size > MAX(2 * tombstones->added.size, ALWAYS_MERGED_BYTES) ||
            older.size + tombstones->added.size > MERGED_BYTES_MAX)
            break;
        absorb(tombstones, older);
        tombstones->files.count--;
    }
    Strings locations = tombstones->others;
    for (size_t i = 0; i < tombstones->files.count; i++)
        VEC_PUSH(arena, locations, tombstones->files.items[i]->location);
    if (tombstones->added.size) {
        VEC_PUSH(arena, locations, side_state_location(output->metadata, KIND, arena));
        TRY(write_added(tombstones, output, locations.items[locations.count - 1], err));
    }
    side_state_set(&change->summary, locations, arena);
    return OK;
}
