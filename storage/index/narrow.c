#include "storage/index/narrow.h"

#include "base/log.h"
#include "storage/index/call.h"

#define KEYS_MAX 100000
#define KEY_PARTS_MAX 2000000 // Made on the way, which bounds both time and memory.
// The index needs the snapshot's whole file set, which should fit the cache.
#define FILE_SET_BYTES_MAX ((Int128)64 << 20)
#define FILE_BYTES 500
#define COLUMN_BYTES 80
// What a plan may wait for the index to read.
#define UNINDEXED_FILES_MAX 32
#define UNINDEXED_ROWS_MAX 250000

// Each key has a value for each key field, or null where any will do. Every matching row has one
// of the keys.
typedef VEC(const Value *) Keys;

typedef struct KeyFinder {
    const KeySpec *spec;
    Arena *arena;
    Keys any; // The one key that every row has.
    size_t parts_left;
} KeyFinder;

static bool afford(KeyFinder *finder, size_t key_count)
{
    const size_t parts = key_count * finder->spec->fields.count;
    if (key_count > KEYS_MAX || parts > finder->parts_left)
        return false;
    finder->parts_left -= parts;
    return true;
}

static Keys keys_of_test(KeyFinder *finder, const Expression *test)
{
    const size_t width = finder->spec->fields.count;
    size_t part = 0;
    while (part < width && finder->spec->fields.items[part]->id != test->term.field->id)
        part++;
    if (part == width || test->negated || test->condition.op != OP_IN ||
        test->term.transform.kind != TRANSFORM_IDENTITY ||
        !afford(finder, test->condition.literals.count))
        return finder->any;
    Keys keys = {0};
    for (size_t i = 0; i < test->condition.literals.count; i++) {
        Value *key = ARENA_ARRAY(finder->arena, Value, width);
        key[part] = test->condition.literals.items[i];
        VEC_PUSH(finder->arena, keys, key);
    }
    return keys;
}

// NULL if the keys contradict each other.
static const Value *combine(KeyFinder *finder, const Value *a, const Value *b)
{
    Value *key = ARENA_ARRAY(finder->arena, Value, finder->spec->fields.count);
    for (size_t i = 0; i < finder->spec->fields.count; i++) {
        key[i] = a[i].kind == VALUE_NULL ? b[i] : a[i];
        if (b[i].kind != VALUE_NULL && value_compare(key[i], b[i]) != 0)
            return NULL;
    }
    return key;
}

static Keys keys_of_both(KeyFinder *finder, Keys left, Keys right)
{
    if (left.items == finder->any.items || right.items == finder->any.items)
        return left.items == finder->any.items ? right : left;
    if (!afford(finder, left.count * right.count))
        return left.count < right.count ? left : right;
    Keys keys = {0};
    for (size_t i = 0; i < left.count * right.count; i++) {
        const Value *key =
            combine(finder, left.items[i / right.count], right.items[i % right.count]);
        if (key)
            VEC_PUSH(finder->arena, keys, key);
    }
    return keys;
}

static Keys keys_of_either(KeyFinder *finder, Keys left, Keys right)
{
    if (left.items == finder->any.items || right.items == finder->any.items ||
        left.count + right.count > KEYS_MAX || !afford(finder, right.count))
        return finder->any;
    for (size_t i = 0; i < right.count; i++)
        VEC_PUSH(finder->arena, left, right.items[i]);
    return left;
}

static Keys keys_of(KeyFinder *finder, const Expression *expression)
{
    if (expression->kind == EXPRESSION_TEST)
        return keys_of_test(finder, expression);
    if (!expression->left)
        return finder->any;
    const Keys left = keys_of(finder, expression->left), right = keys_of(finder, expression->right);
    return (expression->kind == EXPRESSION_AND ? keys_of_both : keys_of_either)(finder, left,
                                                                                right);
}

// False unless the filter leaves some keys, all of them whole.
static bool find_keys(const Expression *filter, const KeySpec *spec, Arena *arena, Keys *out)
{
    KeyFinder finder = {.spec = spec, .arena = arena, .parts_left = KEY_PARTS_MAX};
    VEC_PUSH(arena, finder.any, ARENA_ARRAY(arena, Value, spec->fields.count));
    *out = keys_of(&finder, filter);
    for (size_t i = 0; i < out->count; i++)
        for (size_t part = 0; part < spec->fields.count; part++)
            if (out->items[i][part].kind == VALUE_NULL || out->items[i][part].kind == VALUE_REAL)
                return false;
    return out->count > 0;
}

static void append_key(Column *batch, const KeySpec *spec, const Value *key)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        if (batch->type->fields[i].type.kind == TYPE_STRUCT)
            append_key(&batch->children[i], spec, key);
        for (size_t part = 0; part < spec->fields.count; part++)
            if (spec->fields.items[part]->id == batch->type->fields[i].id)
                column_append(&batch->children[i], key[part]);
    }
    column_end_slot(batch);
}

static const KeyHash *hash_keys(const KeySpec *spec, Keys keys, Arena *arena)
{
    KeyHash *hashes = ARENA_ARRAY(arena, KeyHash, keys.count);
    SCOPED(column_free) Column batch = column_of(&spec->type);
    for (size_t i = 0; i < keys.count; i++) {
        column_clear(&batch);
        append_key(&batch, spec, keys.items[i]);
        key_hash_rows(spec, &batch, &hashes[i]);
    }
    return hashes;
}

static bool file_set_fits(const ManifestFiles *list, const Schema *schema)
{
    Int128 files = 0;
    for (size_t i = 0; i < list->count; i++) {
        const ManifestFile *listed = &list->items[i];
        if (listed->added_files < 0 || listed->existing_files < 0)
            return false;
        files += (Int128)listed->added_files + listed->existing_files;
    }
    const int64_t columns = MIN(schema->highest_field_id, 100); // Writers' default for metrics.
    return files * (FILE_BYTES + columns * COLUMN_BYTES) <= FILE_SET_BYTES_MAX;
}

static Status is_nearly_indexed(Indexes *indexes, const TableView *view, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    IndexCall *call;
    FileList uncovered;
    FileTotals totals = {0};
    TRY(call_begin(indexes, view, &scratch, &call, err));
    table_coverage(call->table, view->files, &scratch, &uncovered);
    for (size_t i = 0; i < uncovered.count; i++)
        file_totals_add(&totals, uncovered.items[i]);
    *out = totals.data_files <= UNINDEXED_FILES_MAX && totals.records <= UNINDEXED_ROWS_MAX;
    return OK;
}

static Status narrow(Indexes *indexes, const Schema *schema, Arena *arena, Scan *scan, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    KeySpec spec;
    Keys keys;
    TRY(key_spec_of(scan->metadata, schema, &scratch, &spec, err));
    if (!find_keys(scan->filter, &spec, &scratch, &keys))
        return OK;
    const ManifestFiles *list;
    TRY(plan_manifests(scan, &scratch, &list, err));
    if (!file_set_fits(list, schema))
        return OK;

    TableView view;
    bool is_ready;
    TRY(view_open(&scan->storage, scan->metadata, scan->snapshot, arena, &view, err));
    view.schema = schema;
    scan->files = view.files;
    TRY(is_nearly_indexed(indexes, &view, &is_ready, err));
    if (!is_ready)
        return OK;
    IndexMatches matches;
    TRY(index_find(indexes, &view, hash_keys(&spec, keys, &scratch), keys.count, &scratch, &matches,
                   err));
    Map *paths = ARENA_NEW(arena, Map);
    for (size_t i = 0; i < matches.count; i++)
        map_entry(paths, bytes_of(matches.items[i].file->path), arena);
    scan->only_paths = paths;
    return OK;
}

void index_narrow_scan(Indexes *indexes, const Schema *schema, Arena *arena, Scan *scan)
{
    Error err;
    // An incremental scan also has rows that were deleted later, which the index leaves out.
    if (scan->snapshot && !scan->is_incremental && schema->key_ids.count &&
        narrow(indexes, schema, arena, scan, &err) != OK)
        log_info("planning a scan of %s without the index: %s", scan->metadata->location,
                 err.message);
}
