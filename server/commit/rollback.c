#include "server/commit/rollback.h"

#include "base/parallel.h"
#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/commit/validate.h"
#include "server/timeline/history.h"
#include "storage/column/evolution.h"

#include <inttypes.h>

typedef struct Moving {
    const RefMove *move;
    RollbackOptions rollback;
    int64_t max_age_ms;
    const char *outcome;
} Moving;

typedef struct FileCheck {
    Store *store;
    FileList files;
} FileCheck;

static Status check_file(void *context, size_t index, Error *err)
{
    const FileCheck *check = context;
    SCOPED(arena_release) Arena scratch = {0};
    ObjectInfo info;
    return store_stat(check->store, check->files.items[index]->path, &scratch, &info, err);
}

// An engine's cleaner does not know of archived snapshots, and may have taken their files. So the
// target's manifests are read from the store, whatever the cache has.
static Status find_files(const Storage *storage, const RefMove *move, Arena *arena, FileList *out,
                         Error *err)
{
    const Metadata *metadata = move->table->metadata;
    const FileSet *then, *now;
    Error ignored; // A damaged head is a reason to roll back.
    if (fileset_load(storage, metadata, metadata_head(metadata, move->name), arena, &now,
                     &ignored) != OK)
        TRY(fileset_load(storage, metadata, NULL, arena, &now, err));
    TRY(fileset_read(storage->store, metadata, move->target, now, arena, &then, err));
    *out = fileset_subtract(then, now, arena);
    return parallel_for_io(out->count, check_file, &(FileCheck){storage->store, *out}, err);
}

// *out, held by `arena`, has the files that the move brings back.
static Status check_files(Coordinator *coordinator, const RefMove *move, Arena *arena,
                          FileList *out, Error *err)
{
    Catalog *catalog;
    TRY(catalog_confine(coordinator_catalog(coordinator), move->table->metadata->uuid, arena,
                        &catalog, err));
    const Status status = find_files(&catalog->storage, move, arena, out, err);
    if (status != OK)
        error_prefix(err, "Snapshot %" PRId64 " cannot be read", move->target->id);
    return status == ERR_NOT_FOUND ? ERR_CORRUPT : status;
}

// A column may have become required once its nulls were gone.
static Status check_nulls(const RefMove *move, FileList files, Error *err)
{
    const Type *columns = &move->table->metadata->schema->type;
    for (size_t i = 0; i < files.count; i++) {
        for (size_t j = 0; files.items[i]->content == CONTENT_DATA && j < columns->field_count;
             j++) {
            const Field *field = &columns->fields[j];
            const ColumnMetrics *metrics =
                field->required ? content_file_metrics(files.items[i], field->id) : NULL;
            if (metrics && metrics->null_count > 0)
                return FAIL(err, ERR_INVALID,
                            "Snapshot %" PRId64
                            " has nulls in column %.200s, which is now required; "
                            "restore-schema=true brings back its schema",
                            move->target->id, field->name);
        }
    }
    return OK;
}

// Puts an archived target back in the metadata. Asked again in the table's turn, since it may have
// expired or been archived meanwhile.
static Status restore_target(Draft *draft, const RefMove *move, Error *err)
{
    const int64_t id = move->target->id;
    if (metadata_snapshot(draft->metadata, id))
        return OK;
    const Snapshot *snapshot;
    TRY(history_find(draft->catalog->db, draft->table, id, draft->arena, &snapshot, err));
    if (!snapshot)
        return FAIL(err, ERR_GONE, "Snapshot %" PRId64 " has just expired", id);
    draft->metadata = metadata_restore_snapshot(draft->metadata, snapshot, draft->arena);
    return OK;
}

static Status finish(Moving *moving, Draft *draft, const json_t *updates, Error *err)
{
    const RefMove *move = moving->move;
    const SnapshotRef *ref = metadata_ref(draft->metadata, move->name);
    if (move->describe)
        moving->outcome = move->describe(move->context, ref ? ref->snapshot_id : NO_SNAPSHOT);
    TRY(draft_update(draft, updates, ORIGIN_REQUEST, err));
    draft->has_rider |= move->rider != NULL;
    return OK;
}

// The default spec may name a column that the schema lacks. The newest that suits it then takes
// its place, or else one with no fields.
static void fit_spec(const Metadata *metadata, const Schema *schema, json_t *updates)
{
    Error ignored;
    if (spec_check(metadata->spec, &schema->type, &ignored) == OK)
        return;
    size_t left = metadata->specs.count;
    while (left && spec_check(metadata->specs.items[left - 1], &schema->type, &ignored) != OK)
        left--;
    if (!left)
        json_array_append_new(updates,
                              json_pack("{sss{s[]}}", "action", "add-spec", "spec", "fields"));
    json_array_append_new(updates, json_pack("{sssi}", "action", "set-default-spec", "spec-id",
                                             left ? metadata->specs.items[left - 1]->id : -1));
}

// The same for the default sort order.
static void fit_sort_order(const Metadata *metadata, const Schema *schema, json_t *updates)
{
    Error ignored;
    if (sort_order_check(metadata->sort_order, &schema->type, &ignored) == OK)
        return;
    const SortOrder *const *orders = metadata->sort_orders.items;
    size_t left = metadata->sort_orders.count;
    while (left && sort_order_check(orders[left - 1], &schema->type, &ignored) != OK)
        left--;
    if (!left)
        json_array_append_new(
            updates, json_pack("{sss{s[]}}", "action", "add-sort-order", "sort-order", "fields"));
    json_array_append_new(updates, json_pack("{sssi}", "action", "set-default-sort-order",
                                             "sort-order-id", left ? orders[left - 1]->id : 0));
}

static Status fit_schema(const Moving *moving, const Metadata *metadata, json_t *updates,
                         Error *err)
{
    const Snapshot *target = moving->move->target;
    const Schema *then = metadata_schema(metadata, target->schema_id);
    if (!moving->rollback.restores_schema) {
        if (!then || (type_can_hold(&metadata->schema->type, &then->type, false) &&
                      type_has_required(&then->type, &metadata->schema->type)))
            return OK;
        return FAIL(err, ERR_INVALID,
                    "The rows of snapshot %" PRId64 " do not fit the current schema; "
                    "restore-schema=true brings back theirs",
                    target->id);
    }
    if (!then)
        return FAIL(err, ERR_INVALID, "The table no longer has the schema of snapshot %" PRId64,
                    target->id);
    json_array_append_new(
        updates, json_pack("{sssi}", "action", "set-current-schema", "schema-id", then->id));
    fit_spec(metadata, then, updates);
    fit_sort_order(metadata, then, updates);
    return OK;
}

static Status apply_rollback(void *context, Draft *draft, Error *err)
{
    Moving *moving = context;
    const RefMove *move = moving->move;
    const SnapshotRef *found = metadata_ref(draft->metadata, move->name);
    if (found ? !found->is_branch : !text_equal(move->name, MAIN_BRANCH))
        return FAIL(err, ERR_NOT_FOUND, "The table has no branch \"%.200s\"", move->name);
    const int64_t *expected_id = moving->rollback.expected_id;
    if (expected_id && *expected_id != (found ? found->snapshot_id : NO_SNAPSHOT))
        return FAIL(err, ERR_CONFLICT, "Branch %.200s is no longer at snapshot %" PRId64,
                    move->name, *expected_id);
    json_t *updates =
        updates_moving_branch(draft->metadata, move->name, move->target->id, draft->arena);
    const Metadata *before = draft->metadata;
    TRY(fit_schema(moving, before, updates, err));
    TRY(restore_target(draft, move, err));
    TRY(finish(moving, draft, updates, err));
    return validate_constraints(draft, before, false, err);
}

static Status apply_savepoint(void *context, Draft *draft, Error *err)
{
    Moving *moving = context;
    const RefMove *move = moving->move;
    const SnapshotRef *ref = metadata_ref(draft->metadata, move->name);
    if (text_equal(move->name, MAIN_BRANCH) || (ref && ref->is_branch))
        return FAIL(err, ERR_EXISTS, "A branch is called \"%.200s\"", move->name);
    if (ref && ref->snapshot_id != move->target->id)
        return FAIL(err, ERR_EXISTS, "Savepoint \"%.200s\" already exists, at snapshot %" PRId64,
                    move->name, ref->snapshot_id);
    json_t *update, *updates = updates_of("set-snapshot-ref", draft->arena, &update);
    json_put_text(update, "ref-name", move->name);
    json_put_text(update, "type", "tag");
    json_put_int(update, "snapshot-id", move->target->id);
    if (moving->max_age_ms >= 0)
        json_put_int(update, "max-ref-age-ms", moving->max_age_ms);
    TRY(restore_target(draft, move, err));
    return finish(moving, draft, updates, err);
}

static Status apply_deletion(void *context, Draft *draft, Error *err)
{
    Moving *moving = context;
    const SnapshotRef *ref = metadata_ref(draft->metadata, moving->move->name);
    if (!ref || ref->is_branch)
        return FAIL(err, ERR_NOT_FOUND, "Savepoint does not exist: %.200s", moving->move->name);
    json_t *update, *updates = updates_of("remove-snapshot-ref", draft->arena, &update);
    json_put_text(update, "ref-name", ref->name);
    return finish(moving, draft, updates, err);
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Moving *moving = context;
    const Rider *rider = moving->move->rider;
    return rider ? rider->record(rider->context, txn, moving->outcome, err) : OK;
}

static Status propose(Coordinator *coordinator, Proposal proposal, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Table *table = ((const Moving *)proposal.context)->move->table;
    return commit_propose(coordinator, table->name.ref, table->metadata->uuid, proposal, &scratch,
                          NULL, err);
}

Status rollback_branch(Coordinator *coordinator, const RefMove *move, RollbackOptions options,
                       Error *err)
{
    if (options.restores_schema && !text_equal(move->name, MAIN_BRANCH))
        return FAIL(err, ERR_INVALID,
                    "restore-schema is only for main, since all branches share one schema");
    SCOPED(arena_release) Arena scratch = {0};
    FileList files;
    TRY(check_files(coordinator, move, &scratch, &files, err));
    if (!options.restores_schema)
        TRY(check_nulls(move, files, err));
    Moving moving = {.move = move, .rollback = options};
    return propose(coordinator, (Proposal){apply_rollback, record, &moving}, err);
}

Status savepoint_create(Coordinator *coordinator, const RefMove *move, int64_t max_age_ms,
                        Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileList files;
    if (!metadata_snapshot(move->table->metadata, move->target->id))
        TRY(check_files(coordinator, move, &scratch, &files, err));
    Moving moving = {.move = move, .max_age_ms = max_age_ms};
    return propose(coordinator, (Proposal){apply_savepoint, record, &moving}, err);
}

Status savepoint_delete(Coordinator *coordinator, const RefMove *move, Error *err)
{
    Moving moving = {.move = move};
    return propose(coordinator, (Proposal){apply_deletion, record, &moving}, err);
}
