#include "storage/scan/equality.h"

#include "storage/iceberg/expression_prune.h"
#include "storage/scan/file_scan.h"

#include <inttypes.h>
#include <xxhash.h>

#define KEY_SET_BUDGET ((size_t)2 << 30)

// The 128-bit hashes of the rows of some delete files; a shared object. A zero slot is empty.
typedef struct KeySet {
    XXH128_hash_t *slots;
    size_t mask;
} KeySet;

// The rows of one data file that some delete files remove; a shared object.
typedef struct Found {
    Map applied; // The delete files' paths.
    RowSet *rows;
} Found;

// For cache keys: all that decides which values are read from a file.
static const char *reading_of(const Metadata *metadata, Arena *arena)
{
    const char *mapping = properties_get(&metadata->properties, NAME_MAPPING_PROPERTY);
    return arena_printf(arena, "%s %d %" PRIx64, metadata->uuid, metadata->schema->id,
                        mapping ? XXH3_64bits(mapping, strlen(mapping)) : 0);
}

// A dropped column still counts, so each field comes from the newest schema that has it.
static Status delete_columns(const Metadata *metadata, const ContentFile *deletes, Arena *arena,
                             Type *out, Error *err)
{
    VEC(Field) fields = {0};
    *out = (Type){.kind = TYPE_STRUCT};
    for (size_t age = 0; age <= metadata->schemas.count; age++) {
        const Schema *schema =
            age ? metadata->schemas.items[metadata->schemas.count - age] : metadata->schema;
        VEC(int32_t) missing = {0};
        for (size_t i = 0; i < deletes->equality_ids.count; i++) {
            if (!type_find(out, deletes->equality_ids.items[i]))
                VEC_PUSH(arena, missing, deletes->equality_ids.items[i]);
        }
        const Type some = type_select(&schema->type, missing.items, missing.count, arena);
        for (size_t i = 0; i < some.field_count; i++) {
            VEC_PUSH(arena, fields, some.fields[i]);
            fields.items[fields.count - 1].required = false;
        }
        *out = (Type){.kind = TYPE_STRUCT, .fields = fields.items, .field_count = fields.count};
    }
    for (size_t i = 0; i < deletes->equality_ids.count; i++) {
        if (!type_find(out, deletes->equality_ids.items[i]))
            return FAIL(err, ERR_UNSUPPORTED, "%s deletes by field %d, which no schema has",
                        deletes->path, deletes->equality_ids.items[i]);
    }
    if (!fields.count)
        return FAIL(err, ERR_CORRUPT, "%s names no equality fields", deletes->path);
    return OK;
}

// The slot that holds the hash, or the empty one where it belongs.
static XXH128_hash_t *find_slot(const KeySet *set, XXH128_hash_t hash)
{
    size_t at = hash.high64 & set->mask;
    while (set->slots[at].low64 && !XXH128_isEqual(set->slots[at], hash))
        at = (at + 1) & set->mask;
    return &set->slots[at];
}

// With `matches`, notes the file's rows that are in the set; without, adds its rows to the set.
static Status hash_file(const TableView *view, const ContentFile *file, const ContentFile *deletes,
                        const KeySet *set, RowSet *matches, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Type *type = ARENA_NEW(&arena, Type);
    TRY(delete_columns(view->metadata, deletes, &arena, type, err));
    FileScan scan;
    TRY(file_scan_open(view, file, type, &arena, &scan, err));
    Column *batch = column_in(&arena, type);
    const size_t count = deletes->equality_ids.count;
    const Column **columns = ARENA_ARRAY(&arena, const Column *, count);
    for (size_t i = 0; i < count; i++)
        columns[i] = column_find(batch, deletes->equality_ids.items[i]);

    const uint64_t seed = map_hash(bytes_of("equality"));
    SCOPED(buffer_free) Buffer key = {0};
    for (size_t rows = 1; rows; column_clear(batch)) {
        const int64_t first = scan.position;
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &rows, err));
        for (size_t row = 0; row < rows; row++, key.size = 0) {
            for (size_t i = 0; i < count; i++)
                column_append_key(&key, columns[i], row);
            XXH128_hash_t hash = XXH3_128bits_withSeed(key.data, key.size, seed);
            hash.low64 |= 1;
            XXH128_hash_t *slot = find_slot(set, hash);
            if (!matches)
                *slot = hash;
            else if (slot->low64)
                rowset_add(matches, first + (int64_t)row);
        }
    }
    return OK;
}

// Data files of one age meet the same delete files, and so share a set.
static Status load_key_set(const TableView *view, FileList deletes, Arena *arena,
                           const KeySet **out, Error *err)
{
    SCOPED(buffer_free) Buffer key = {0};
    buffer_printf(&key, "equality keys %s", reading_of(view->metadata, arena));
    size_t rows = 0;
    for (size_t i = 0; i < deletes.count; i++) {
        buffer_printf(&key, "\n%s", deletes.items[i]->path);
        rows += MIN((size_t)deletes.items[i]->record_count, KEY_SET_BUDGET);
    }
    *out = cache_get(view->storage.cache, buffer_bytes(&key), arena);
    if (*out)
        return OK;

    KeySet *set = SHARED_IN(arena, KeySet);
    shared_arena(set)->budget = KEY_SET_BUDGET;
    size_t slot_count = 2;
    while (slot_count <= rows + rows / 3)
        slot_count *= 2;
    TRY_WITH(arena_check(shared_arena(set), slot_count, sizeof *set->slots, err), err, "reading %s",
             deletes.items[0]->path);
    *set = (KeySet){ARENA_ARRAY(shared_arena(set), XXH128_hash_t, slot_count), slot_count - 1};
    for (size_t i = 0; i < deletes.count; i++)
        TRY(hash_file(view, deletes.items[i], deletes.items[i], set, NULL, err));
    cache_put(view->storage.cache, buffer_bytes(&key), set);
    *out = set;
    return OK;
}

static int by_columns(const void *a, const void *b)
{
    const ContentFile *x = *(const ContentFile *const *)a, *y = *(const ContentFile *const *)b;
    return bytes_compare(bytes_at(x->equality_ids.items, x->equality_ids.count * sizeof(int32_t)),
                         bytes_at(y->equality_ids.items, y->equality_ids.count * sizeof(int32_t)));
}

// Scans the data file once for each list of columns.
static Status scan_for(const TableView *view, const ContentFile *data, FileList deletes,
                       RowSet *out, Error *err)
{
    VEC_SORT(deletes, by_columns);
    for (size_t first = 0, end; first < deletes.count; first = end) {
        end = first + 1;
        while (end < deletes.count && by_columns(&deletes.items[first], &deletes.items[end]) == 0)
            end++;
        SCOPED(arena_release) Arena arena = {0};
        const KeySet *set;
        TRY(load_key_set(view, (FileList){.items = deletes.items + first, .count = end - first},
                         &arena, &set, err));
        TRY(hash_file(view, data, deletes.items[first], set, out, err));
    }
    return OK;
}

static FileList not_in(FileList deletes, const Found *found, Arena *arena)
{
    FileList rest = {0};
    for (size_t i = 0; i < deletes.count; i++) {
        if (!found || !map_has(&found->applied, bytes_of(deletes.items[i]->path)))
            VEC_PUSH(arena, rest, deletes.items[i]);
    }
    return rest;
}

Status equality_find_rows(const TableView *view, const ContentFile *data, FileList deletes,
                          RowSet *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Bytes key = bytes_of(arena_printf(&scratch, "equality rows %s %s",
                                            reading_of(view->metadata, &scratch), data->path));
    const Found *known = cache_get(view->storage.cache, key, &scratch);
    FileList fresh = not_in(deletes, known, &scratch);
    if (known && known->applied.entries.count + fresh.count != deletes.count) {
        known = NULL; // It counts a delete file that does not apply here.
        fresh = not_in(deletes, NULL, &scratch);
    }
    if (known && !fresh.count) {
        rowset_add_all(out, known->rows);
        return OK;
    }

    Found *found = SHARED_IN(&scratch, Found);
    Arena *arena = shared_arena(found);
    found->rows = rowset_new(arena);
    rowset_add_all(found->rows, known ? known->rows : NULL);
    TRY(scan_for(view, data, fresh, found->rows, err));
    for (size_t i = 0; i < deletes.count; i++)
        map_entry(&found->applied, arena_copy(arena, bytes_of(deletes.items[i]->path)), arena);
    arena_charge(arena, rowset_size(found->rows));
    cache_put(view->storage.cache, key, found);
    rowset_add_all(out, found->rows);
    return OK;
}

Status equality_try_reading(const TableView *view, const ContentFile *deletes, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const KeySet *set;
    return load_key_set(view, (FileList){.items = &deletes, .count = 1}, &scratch, &set, err);
}

bool equality_may_reach(const Metadata *metadata, const ContentFile *deletes,
                        const ContentFile *data)
{
    if (deletes->content != CONTENT_EQUALITY_DELETES)
        return true;
    for (size_t i = 0; i < deletes->equality_ids.count; i++) {
        const Field *field = metadata_field(metadata, deletes->equality_ids.items[i]);
        if (field && !files_may_share_value(deletes, data, field))
            return false;
    }
    return true;
}
