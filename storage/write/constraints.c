#include "storage/write/constraints.h"

#include "base/text.h"
#include "storage/iceberg/expression_rows.h"
#include "storage/iceberg/expression_text.h"
#include "storage/index/key_scan.h"
#include "storage/scan/deletes.h"
#include "storage/scan/file_scan.h"

#include <xxhash.h>

#define OLD_BREAKERS_BUDGET ((size_t)256 << 20)

bool constraints_enforce_key(const Metadata *metadata)
{
    Settings settings;
    Error ignored; // Another property's fault does not switch this one off.
    (void)!settings_read(&metadata->properties, &settings, &ignored);
    return settings.key_enforce && metadata->schema->key_ids.count;
}

bool constraints_exist(const Metadata *metadata)
{
    for (size_t i = 0; i < metadata->properties.count; i++) {
        if (text_starts_with(metadata->properties.items[i].key, CHECK_PREFIX))
            return true;
    }
    return constraints_enforce_key(metadata);
}

static Status bind_check(const Metadata *metadata, const Property *property, Arena *arena,
                         const Expression **out, Error *err)
{
    json_t *json;
    TRY_WITH(expression_parse(property->value, arena, &json, err), err, "property %.200s",
             property->key);
    TRY_WITH(expression_bind(json, &metadata->schema->type, true, arena, out, err), err,
             "property %.200s", property->key);
    if (!expression_is_decidable(*out))
        return FAIL(err, ERR_INVALID,
                    "property %.200s: a check compares columns with literals that fit their types",
                    property->key);
    return OK;
}

Status constraints_check_definitions(const Metadata *before, const Metadata *after, Error *err)
{
    for (size_t i = 0; i < after->properties.count; i++) {
        const Property *property = &after->properties.items[i];
        if (!text_starts_with(property->key, CHECK_PREFIX))
            continue;
        SCOPED(arena_release) Arena scratch = {0};
        const Expression *expression;
        Error ignored;
        const bool is_old = before && text_equal(properties_get(&before->properties, property->key),
                                                 property->value);
        if (!is_old || (before->schema != after->schema &&
                        bind_check(before, property, &scratch, &expression, &ignored) == OK))
            TRY(bind_check(after, property, &scratch, &expression, err));
    }
    return OK;
}

typedef struct Check {
    const Property *property;
    const Expression *expression;
} Check;

typedef struct Checker {
    VEC(Check) checks;
    Type narrow; // The columns that the checks read, and the key.
    Map old;     // For each row that leaves and broke a check already: its hash, to a count.
    Arena *arena;
} Checker;

// Is told of a live row that breaks a check.
typedef Status (*BreakerVisitor)(Checker *checker, const Check *check, const Column *batch,
                                 size_t row, Error *err);

static Status visit_breakers(Checker *checker, const TableView *view, const ContentFile *file,
                             const Type *type, BreakerVisitor visit, Error *err)
{
    if (file->content != CONTENT_DATA)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const RowSet *deleted;
    FileScan scan;
    TRY(deletes_load(view, file, &scratch, &deleted, err));
    TRY(file_scan_open(view, file, type, &scratch, &scan, err));
    Column *batch = column_in(&scratch, type);
    for (size_t count = 1; count; column_clear(batch)) {
        const int64_t first = scan.position;
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &count, err));
        for (size_t row = 0; row < count; row++) {
            const Check *check = checker->checks.items, *end = check + checker->checks.count;
            while (check < end && expression_holds(check->expression, batch, row))
                check++;
            if (check < end && !rowset_contains(deleted, first + (int64_t)row))
                TRY(visit(checker, check, batch, row, err));
        }
    }
    return OK;
}

static Status refuse(Checker *checker, const Check *check, const Column *batch, size_t row,
                     Error *err)
{
    return FAIL(err, ERR_INVALID, BROKEN_CHECK_WORDS "%s breaks %.200s: %.300s",
                row_shown(batch, row, checker->arena), check->property->key,
                check->property->value);
}

static size_t *count_of(Checker *checker, const Column *batch, size_t row)
{
    SCOPED(buffer_free) Buffer values = {0};
    column_append_key(&values, batch, row);
    const XXH128_hash_t hash = XXH3_128bits(values.data, values.size);
    MapEntry *entry = map_entry(&checker->old, bytes_at(&hash, sizeof hash), checker->arena);
    if (!entry->value) {
        entry->key = arena_copy(checker->arena, entry->key);
        entry->value = ARENA_NEW(checker->arena, size_t);
    }
    return entry->value;
}

static Status remember(Checker *checker, const Check *check, const Column *batch, size_t row,
                       Error *err)
{
    (void)check;
    ++*count_of(checker, batch, row);
    TRY_WITH(arena_check(checker->arena, 0, 0, err), err, "too many old rows break a check");
    return OK;
}

static Status refuse_unless_copied(Checker *checker, const Check *check, const Column *batch,
                                   size_t row, Error *err)
{
    size_t *count = count_of(checker, batch, row);
    if (!*count)
        return refuse(checker, check, batch, row, err);
    --*count;
    return OK;
}

static Status visit_all(Checker *checker, const TableView *view, FileList files, const Type *type,
                        BreakerVisitor visit, Error *err)
{
    for (size_t i = 0; i < files.count; i++)
        TRY(visit_breakers(checker, view, files.items[i], type, visit, err));
    return OK;
}

static Status bind_checks(Checker *checker, const Metadata *metadata, Error *err)
{
    FieldIds ids = {0};
    for (size_t i = 0; i < metadata->properties.count; i++) {
        Check check = {.property = &metadata->properties.items[i]};
        if (!text_starts_with(check.property->key, CHECK_PREFIX))
            continue;
        TRY(bind_check(metadata, check.property, checker->arena, &check.expression, err));
        expression_add_fields(check.expression, checker->arena, &ids);
        VEC_PUSH(checker->arena, checker->checks, check);
    }
    const Schema *schema = metadata->schema;
    for (size_t i = 0; i < schema->key_ids.count; i++)
        VEC_PUSH(checker->arena, ids, schema->key_ids.items[i]);
    checker->narrow =
        ids.count ? type_select(&schema->type, ids.items, ids.count, checker->arena) : schema->type;
    return OK;
}

// A rebase may turn the removal of a file into deletes of its rows. So a file that gets position
// deletes counts as removed too, and *out_kept holds what stays of it.
static Status list_thinned(const TableView *before, const TableView *after, FileList added,
                           Arena *arena, FileList *removed, FileList *out_kept, Error *err)
{
    Map seen = {0};
    for (size_t i = 0; i < added.count; i++) {
        Strings targets = {0};
        if (added.items[i]->content == CONTENT_POSITION_DELETES)
            TRY(deletes_read_targets(after, added.items[i], arena, &targets, err));
        for (size_t j = 0; j < targets.count; j++) {
            const ContentFile *then = fileset_find(before->files, targets.items[j]);
            const ContentFile *now = fileset_find(after->files, targets.items[j]);
            if (!then || !now || map_has(&seen, bytes_of(now->path)))
                continue;
            map_entry(&seen, bytes_of(now->path), arena);
            VEC_PUSH(arena, *removed, then);
            VEC_PUSH(arena, *out_kept, now);
        }
    }
    return OK;
}

Status constraints_check_rows(const TableView *before, const TableView *after, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(OLD_BREAKERS_BUDGET);
    Checker checker = {.arena = &scratch};
    TRY(bind_checks(&checker, after->metadata, err));
    if (!checker.checks.count)
        return OK;
    const FileList added = fileset_subtract(after->files, before->files, &scratch);
    const Status status = visit_all(&checker, after, added, &checker.narrow, refuse, err);
    if (status != ERR_INVALID)
        return status;
    FileList removed = fileset_subtract(before->files, after->files, &scratch), kept = {0};
    TRY(list_thinned(before, after, added, &scratch, &removed, &kept, err));
    if (!removed.count)
        return status;
    // Only now are whole rows worth reading.
    TRY(visit_all(&checker, before, removed, &after->schema->type, remember, err));
    TRY(visit_all(&checker, after, kept, &after->schema->type, refuse_unless_copied, err));
    return visit_all(&checker, after, added, &after->schema->type, refuse_unless_copied, err);
}

typedef struct KeyChecker {
    Indexes *indexes;
    const TableView *before, *after;
} KeyChecker;

static Status count_rows(Indexes *indexes, const TableView *view, const KeyBatch *batch,
                         Arena *arena, size_t **out, Error *err)
{
    IndexMatches matches = {0};
    if (view->snapshot)
        TRY(index_find(indexes, view, batch->hashes, batch->rows->count, arena, &matches, err));
    *out = ARENA_ARRAY(arena, size_t, batch->rows->count);
    for (size_t i = 0; i < matches.count; i++)
        (*out)[matches.items[i].key]++;
    return OK;
}

static Status check_key_batch(void *context, const KeyBatch *batch, Error *err)
{
    const KeyChecker *checker = context;
    SCOPED(arena_release) Arena scratch = arena_with_budget(OLD_BREAKERS_BUDGET);
    size_t *now, *then = NULL;
    TRY(count_rows(checker->indexes, checker->after, batch, &scratch, &now, err));
    for (size_t row = 0; row < batch->rows->count; row++) {
        if (now[row] < 2)
            continue;
        if (!then)
            TRY(count_rows(checker->indexes, checker->before, batch, &scratch, &then, err));
        if (now[row] > then[row])
            return FAIL(err, ERR_INVALID,
                        "The key %s would have %zu rows, which frazil.key.enforce forbids; it is "
                        "in %s",
                        row_shown(batch->rows, row, &scratch), now[row], batch->file->path);
    }
    return OK;
}

Status constraints_check_keys(Indexes *indexes, const TableView *before, const TableView *after,
                              Error *err)
{
    if (!constraints_enforce_key(after->metadata))
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    KeySpec key;
    FileList files;
    TRY(key_spec_of(after->metadata, after->schema, &scratch, &key, err));
    TRY(deletes_find_revived(before, after, &scratch, &files, err));
    const FileList added = fileset_subtract(after->files, before->files, &scratch);
    for (size_t i = 0; i < added.count; i++) {
        if (added.items[i]->content == CONTENT_DATA)
            VEC_PUSH(&scratch, files, added.items[i]);
    }
    KeyChecker checker = {indexes, before, after};
    for (size_t i = 0; i < files.count; i++)
        TRY(keys_visit(after, &key, files.items[i], check_key_batch, &checker, err));
    return OK;
}
