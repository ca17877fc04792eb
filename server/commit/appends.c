#include "server/commit/appends.h"

#include "base/text.h"
#include "storage/column/sort_key.h"
#include "storage/index/key_scan.h"
#include "storage/write/tombstones.h"

#include <inttypes.h>

// Counters, and who wrote. Any other key may be a marker that its writer checks on every try.
static bool is_harmless(const char *key)
{
    static const char *const prefixes[] = {"added-", "deleted-",   "removed-",
                                           "total-", "manifests-", "partitions."};
    static const char *const keys[] = {"operation",         "changed-partition-count",
                                       "entries-processed", "partition-summaries-included",
                                       "engine-name",       "engine-version",
                                       "iceberg-version",   "app-id",
                                       "app-name",          "spark.app.id",
                                       "trino_query_id",    "trino_user"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(key, prefixes[i]))
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (text_equal(key, keys[i]))
            return true;
    }
    return false;
}

static Status check_isolation(const Properties *properties, Error *err)
{
    for (size_t i = 0; i < properties->count; i++) {
        const Property *property = &properties->items[i];
        if (text_starts_with(property->key, "write.") &&
            text_ends_with(property->key, ".isolation-level") &&
            text_is_word(bytes_of(property->value), "serializable"))
            return FAIL(err, ERR_CONFLICT, "%.200s is serializable", property->key);
    }
    return OK;
}

Status appends_check_snapshot(const Metadata *metadata, const Interval *interval,
                              const Snapshot *sent, FileList added, FileList removed, Error *err)
{
    TRY(check_isolation(&metadata->properties, err));
    for (size_t i = 0; i < sent->summary.count; i++) {
        if (!is_harmless(sent->summary.items[i].key))
            return FAIL(err, ERR_CONFLICT, "its summary has %.200s, so its writer must see this",
                        sent->summary.items[i].key);
    }
    const int32_t schema_id =
        sent->schema_id < 0 && interval->base ? interval->base->schema_id : sent->schema_id;
    if (schema_id != metadata->schema->id && metadata->schemas.count > 1)
        return FAIL(err, ERR_CONFLICT, "the schema has changed");
    TRY(appends_check_files(added, removed, err));
    for (size_t i = 0; i < added.count; i++) {
        if (added.items[i]->spec_id != metadata->spec->id)
            return FAIL(err, ERR_CONFLICT, "the partition spec has changed");
    }
    return OK;
}

Status appends_check_files(FileList added, FileList removed, Error *err)
{
    for (size_t i = 0; i < added.count; i++) {
        if (added.items[i]->content != CONTENT_DATA)
            return FAIL(err, ERR_CONFLICT, "it adds the delete file %s", added.items[i]->path);
    }
    for (size_t i = 0; i < removed.count; i++) {
        if (removed.items[i]->content == CONTENT_DATA)
            return FAIL(err, ERR_CONFLICT, "it removes %s", removed.items[i]->path);
    }
    return OK;
}

typedef struct KeyCheck {
    Indexes *indexes;
    const TableView *head;
    const Interval *interval;
    KeySpec key;
    int64_t deadline_ms;
    const KeyBatch *ours;
} KeyCheck;

// Where our keys' rows are in one snapshot.
typedef struct Standing {
    TableView view;
    IndexMatches matches;
    Arena arena;
} Standing;

static void standing_free(Standing *standing)
{
    arena_release(&standing->arena);
}

static Status find_standing(const KeyCheck *check, const TableView *near, const Snapshot *snapshot,
                            Standing *out, Error *err)
{
    if (clock_steady_ms() > check->deadline_ms)
        return FAIL(err, ERR_CONFLICT, "checking its keys took too long");
    TRY(view_open_near(near, snapshot, &out->arena, &out->view, err));
    return snapshot ? index_find(check->indexes, &out->view, check->ours->hashes,
                                 check->ours->rows->count, &out->arena, &out->matches, err)
                    : OK;
}

static Status collide(const KeyCheck *check, size_t row, int64_t snapshot_id, const char *verb,
                      Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return FAIL(err, ERR_CONFLICT, "snapshot %" PRId64 " %s the key %s", snapshot_id, verb,
                row_shown(check->ours->rows, row, &scratch));
}

// The first row that `some` has and `others` lacks, or NULL. Both are in the index's order.
static const IndexMatch *first_unshared(const IndexMatches *some, const IndexMatches *others)
{
    for (size_t i = 0, start = 0; i < some->count; i++) {
        const IndexMatch *match = &some->items[i];
        while (start < others->count && others->items[start].key < match->key)
            start++;
        bool found = false;
        for (size_t j = start; !found && j < others->count && others->items[j].key == match->key;
             j++)
            found = others->items[j].position == match->position &&
                    text_equal(others->items[j].file->path, match->file->path);
        if (!found)
            return match;
    }
    return NULL;
}

typedef struct DeletedKeys {
    const KeyCheck *check;
    Map ours; // A hash to its address in the batch.
    int64_t snapshot_id;
} DeletedKeys;

static Status check_deleted_batch(void *context, const KeyBatch *batch, Error *err)
{
    const DeletedKeys *deleted = context;
    for (size_t row = 0; row < batch->rows->count; row++) {
        const KeyHash *ours =
            map_get(&deleted->ours, bytes_at(&batch->hashes[row], sizeof(KeyHash)));
        if (ours)
            return collide(deleted->check, (size_t)(ours - deleted->check->ours->hashes),
                           deleted->snapshot_id, "deleted", err);
    }
    return OK;
}

static bool deletes_by_key(const ContentFile *file, const KeySpec *key)
{
    size_t found = 0;
    for (size_t i = 0; file->content == CONTENT_EQUALITY_DELETES && i < key->fields.count; i++)
        for (size_t j = 0; j < file->equality_ids.count; j++)
            found += file->equality_ids.items[j] == key->fields.items[i]->id;
    return found >= key->fields.count;
}

// An equality delete speaks of a key even if no row had it.
static Status check_equality_deletes(const KeyCheck *check, const TableView *before,
                                     const TableView *after, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DeletedKeys deleted = {.check = check, .snapshot_id = after->snapshot->id};
    const FileList added = fileset_subtract(after->files, before->files, &scratch);
    for (size_t i = 0; i < added.count; i++) {
        if (!deletes_by_key(added.items[i], &check->key))
            continue;
        const KeyHash *hashes = check->ours->hashes;
        for (size_t row = deleted.ours.entries.count ? SIZE_MAX : 0; row < check->ours->rows->count;
             row++)
            map_put(&deleted.ours, bytes_at(&hashes[row], sizeof *hashes), &hashes[row], &scratch);
        TRY(keys_visit(after, &check->key, added.items[i], check_deleted_batch, &deleted, err));
    }
    return OK;
}

static Status compare(const KeyCheck *check, const Standing *before, const Standing *after,
                      Error *err)
{
    const IndexMatch *written = first_unshared(&after->matches, &before->matches);
    if (written)
        return collide(check, written->key, written->file->snapshot_id, "also wrote", err);
    const IndexMatch *deleted = first_unshared(&before->matches, &after->matches);
    if (deleted)
        return collide(check, deleted->key, after->view.snapshot->id, "deleted", err);
    return check_equality_deletes(check, &before->view, &after->view, err);
}

static bool only_adds(const Step *step)
{
    return text_equal(step->snapshot->operation, "append");
}

// Walks back from the head. Our own rewrites move rows and change none, and a run of appends can
// only add, so its two ends tell all. A key could come and go between the ends of any other run.
static Status check_batch(void *context, const KeyBatch *batch, Error *err)
{
    KeyCheck *check = context;
    const Interval *interval = check->interval;
    const Step *steps = interval->steps.items;
    check->ours = batch;
    SCOPED(standing_free) Standing after = {0};
    TRY(find_standing(check, check->head, check->head->snapshot, &after, err));
    for (size_t step = 0, last; step < interval->steps.count; step = last + 1) {
        const bool is_harmless_run =
            steps[step].is_row_preserving || (only_adds(&steps[step]) && !after.matches.count);
        for (last = step; last + 1 < interval->steps.count; last++) {
            const Step *next = &steps[last + 1];
            const bool joins = is_harmless_run ? next->is_row_preserving ||
                                                     (only_adds(next) && !after.matches.count)
                                               : only_adds(&steps[step]) && only_adds(next);
            if (!joins)
                break;
        }
        if (is_harmless_run && last + 1 == interval->steps.count)
            break;
        SCOPED(standing_free) Standing before = {0};
        TRY(find_standing(check, &after.view, interval_before(interval, last), &before, err));
        if (!is_harmless_run)
            TRY(compare(check, &before, &after, err));
        const Standing newer = after;
        after = before;
        before = newer;
    }
    return OK;
}

Status appends_check_keys(Indexes *indexes, const TableView *head, const Interval *interval,
                          FileList files, int64_t deadline_ms, Error *err)
{
    if (!head->schema->key_ids.count)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    IndexBacklog backlog;
    TRY(index_backlog_for_request(indexes, head, &backlog, err));
    if (!index_backlog_is_small(&backlog))
        return FAIL(err, ERR_CONFLICT, "the record index is too far behind to check its keys");
    KeyCheck check = {
        .indexes = indexes, .head = head, .interval = interval, .deadline_ms = deadline_ms};
    TRY(key_spec_of(head->metadata, head->schema, &scratch, &check.key, err));
    for (size_t i = 0; i < files.count; i++)
        TRY(keys_visit(head, &check.key, files.items[i], check_batch, &check, err));
    return OK;
}

typedef struct AbsenceCheck {
    Indexes *indexes;
    const TableView *views[2]; // The head, and the base.
    Tombstones *tombstones[2];
} AbsenceCheck;

static Status check_not_buried(const AbsenceCheck *check, const Column *rows, Error *err)
{
    SCOPED(buffer_free) Buffer key = {0};
    const Schema *schema = check->views[0]->schema;
    for (size_t row = 0; row < rows->count; row++) {
        Bytes now, then;
        key.size = 0;
        for (size_t i = 0; i < schema->key_ids.count; i++)
            sort_key_append_present(&key,
                                    column_get(column_find(rows, schema->key_ids.items[i]), row));
        if (tombstones_find(check->tombstones[0], buffer_bytes(&key), &now) &&
            !(tombstones_find(check->tombstones[1], buffer_bytes(&key), &then) &&
              bytes_equal(now, then))) {
            SCOPED(arena_release) Arena scratch = {0};
            return FAIL(err, ERR_CONFLICT, "the target has deleted the key %s",
                        row_shown(rows, row, &scratch));
        }
    }
    return OK;
}

static Status check_absent(void *context, const KeyBatch *batch, Error *err)
{
    const AbsenceCheck *check = context;
    for (size_t i = 0; i < COUNT_OF(check->views); i++) {
        SCOPED(arena_release) Arena scratch = {0};
        IndexMatches matches = {0};
        if (check->views[i]->snapshot)
            TRY(index_find(check->indexes, check->views[i], batch->hashes, batch->rows->count,
                           &scratch, &matches, err));
        if (matches.count)
            return FAIL(err, ERR_CONFLICT, "both sides have written the key %s",
                        row_shown(batch->rows, matches.items[0].key, &scratch));
    }
    return check_not_buried(check, batch->rows, err);
}

Status appends_check_absent(Indexes *indexes, const TableView *head, const TableView *base,
                            FileList files, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    AbsenceCheck check = {.indexes = indexes, .views = {head, base}};
    KeySpec key;
    MergeRules rules;
    TRY(key_spec_of(head->metadata, head->schema, &scratch, &key, err));
    TRY(merge_rules_of(head->metadata, &scratch, &rules, err));
    for (size_t i = 0; i < COUNT_OF(check.views); i++)
        TRY(tombstones_open(check.views[i], &key, &rules, clock_now_ms(), false, &scratch,
                            &check.tombstones[i], err));
    for (size_t i = 0; i < files.count; i++)
        TRY(keys_visit(head, &key, files.items[i], check_absent, &check, err));
    return OK;
}
