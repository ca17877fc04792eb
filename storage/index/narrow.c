#include "storage/index/narrow.h"

#include "base/log.h"
#include "storage/index/secondary.h"

#define MATCHES_BUDGET ((size_t)32 << 20)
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

// Leaves in the scan only files that this index finds for the keys.
static Status narrow_by(Indexes *indexes, const TableView *view, const KeySpec *spec, Keys keys,
                        Arena *arena, Scan *scan, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(MATCHES_BUDGET);
    IndexBacklog backlog;
    TRY(index_backlog_for_request(indexes, view, &backlog, err));
    if (backlog.unindexed_files > UNINDEXED_FILES_MAX ||
        backlog.unindexed_rows > UNINDEXED_ROWS_MAX)
        return OK;
    IndexMatches matches;
    const Status status = index_find(indexes, view, hash_keys(spec, keys, &scratch), keys.count,
                                     &scratch, &matches, err);
    if (status != OK) // So common a value is likely to be in most files anyway.
        return status == ERR_TOO_LARGE ? OK : status;
    Map *paths = ARENA_NEW(arena, Map);
    for (size_t i = 0; i < matches.count; i++) {
        const Bytes path = bytes_of(matches.items[i].file->path);
        if (!scan->only_paths || map_has(scan->only_paths, path))
            map_entry(paths, path, arena);
    }
    scan->only_paths = paths;
    return OK;
}

// Leaves the view with no files if the snapshot has too many.
static Status open_view(const Schema *schema, Arena *arena, Scan *scan, TableView *out, Error *err)
{
    const ManifestFiles *list;
    TRY(plan_manifests(scan, arena, &list, err));
    if (!file_set_fits(list, schema))
        return OK;
    TRY(view_open(&scan->storage, scan->metadata, scan->snapshot, arena, out, err));
    out->schema = schema;
    scan->files = out->files;
    return OK;
}

static Status narrow(Indexes *indexes, const Schema *schema, Arena *arena, Scan *scan, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TableView view = {.metadata = scan->metadata, .schema = schema};
    const IndexViews choices = index_views(&view, &scratch);
    for (size_t i = 0; i < choices.count; i++) {
        KeySpec spec;
        Keys keys;
        TRY(key_spec_of_view(&choices.items[i], &scratch, &spec, err));
        if (!find_keys(scan->filter, &spec, &scratch, &keys))
            continue;
        if (!view.files)
            TRY(open_view(schema, arena, scan, &view, err));
        if (!view.files)
            return OK;
        view.indexed = choices.items[i].indexed;
        TRY(narrow_by(indexes, &view, &spec, keys, arena, scan, err));
    }
    return OK;
}

void index_narrow_scan(Indexes *indexes, const Schema *schema, Arena *arena, Scan *scan)
{
    Error err;
    // An incremental scan also has rows that were deleted later, which the index leaves out.
    if (scan->snapshot && !scan->is_incremental && narrow(indexes, schema, arena, scan, &err) != OK)
        log_info("planning a scan of %s without the index: %s", scan->metadata->location,
                 err.message);
}
