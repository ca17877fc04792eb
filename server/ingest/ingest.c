#include "server/ingest/ingest.h"

#include "base/metrics.h"
#include "base/text.h"
#include "base/turns.h"
#include "server/catalog/namespaces.h"
#include "server/ingest/landing.h"
#include "storage/text/names.h"

#include <inttypes.h>
#include <stdlib.h>

#define STAGINGS_MAX 20 // Of one body, for a table whose schema keeps changing.

COUNTER(batches, "frazil_row_batches_total",
        "Batches of rows, from requests and streams, that landed.");

struct Ingest {
    Landing landing;
    Catalog *catalog;
    Turns *turns;
};

Ingest *ingest_open(Coordinator *coordinator, Indexes *indexes, const char *spill_folder)
{
    Ingest *ingest = heap_alloc(1, sizeof *ingest);
    ingest->landing = (Landing){coordinator, indexes, spill_folder};
    ingest->catalog = coordinator_catalog(coordinator);
    ingest->turns = turns_open((TurnRules){landing_joins, landing_serve, &ingest->landing});
    return ingest;
}

void ingest_close(Ingest *ingest)
{
    if (ingest)
        turns_close(ingest->turns);
    free(ingest);
}

static Status stage(const Ingest *ingest, const RowWrite *write, const Metadata *metadata,
                    Pending *pending, Error *err)
{
    const WriteOp usual = metadata->schema->key_ids.count ? WRITE_UPSERT : WRITE_APPEND;
    if (!write->op && usual == WRITE_APPEND && row_source_events(write->source))
        return FAIL(err, ERR_INVALID,
                    "change events need a table with a key: name its columns with key=, or pass "
                    "op=append if the source only inserts");
    return rows_stage(write->source, metadata, write->op ? *write->op : usual,
                      ingest->landing.spill_folder, pending->arena, &pending->staged, err);
}

// The rows are staged first, so that a body with a bad row makes no table.
static Status create_and_stage(const Ingest *ingest, const RowWrite *write, Pending *pending,
                               Error *err)
{
    Catalog *catalog = ingest->catalog;
    if (!text_equal(write->branch, MAIN_BRANCH))
        return FAIL(err, ERR_INVALID, "a new table has no branch \"%.200s\"", write->branch);
    json_t *schema;
    const Metadata *first;
    Table table;
    TRY(row_source_new_schema(write->source, write->key, pending->arena, &schema, err));
    TRY(catalog_draft_table(catalog, (NewTable){.schema = schema}, pending->arena, &first, err));
    TRY(stage(ingest, write, first, pending, err));
    TRY(staged_check_inserts(&pending->staged, err));

    const Status made = catalog_create_namespace(catalog, write->name.ref, write->name.namespace,
                                                 &(Properties){0}, err);
    if (made != ERR_EXISTS)
        TRY(made);
    const Status added =
        catalog_add_table(catalog, &write->name, first, pending->arena, &table, err);
    pending->is_outdated = added == ERR_EXISTS; // Another request made it first.
    return added;
}

static Status check_key(const Schema *schema, Strings names, Arena *arena, Error *err)
{
    SCOPED(buffer_free) Buffer actual = {0};
    NameIndex paths = {.arena = arena};
    for (size_t i = 0; i < schema->key_ids.count; i++) {
        const char *path = type_path(&schema->type, schema->key_ids.items[i], arena);
        buffer_printf(&actual, "%s%s", i ? "," : "", path);
        names_add(&paths, bytes_of(path));
    }
    bool *is_named = ARENA_ARRAY(arena, bool, paths.count), agrees = true;
    for (size_t i = 0; agrees && i < names.count; i++) {
        const size_t index = names_find(&paths, bytes_of(names.items[i]), i);
        agrees = index < paths.count;
        if (agrees)
            is_named[index] = true;
    }
    for (size_t i = 0; names.count && i < paths.count; i++)
        agrees &= is_named[i];
    if (!agrees)
        return FAIL(err, ERR_INVALID, "key= does not agree with the table, whose key is %s",
                    actual.size ? buffer_string(&actual) : "not set");
    return OK;
}

static Status evolve_and_stage(const Ingest *ingest, const RowWrite *write,
                               const Metadata *metadata, Pending *pending, Error *err)
{
    json_t *schema = NULL;
    TRY(check_key(metadata->schema, write->key, pending->arena, err));
    TRY(row_source_evolve_schema(write->source, metadata->schema, metadata->last_column_id,
                                 write->evolve, pending->arena, &schema, err));
    if (schema) {
        pending->unevolved = metadata;
        pending->updates =
            json_give(json_pack("[{sssO}{sssi}]", "action", "add-schema", "schema", schema,
                                "action", "set-current-schema", "schema-id", -1),
                      pending->arena);
        TRY(metadata_update(metadata, pending->updates, clock_now_ms(), pending->arena, &metadata,
                            err));
    }
    return stage(ingest, write, metadata, pending, err);
}

static Status try_write(Ingest *ingest, const RowWrite *write, Pending *pending, Error *err)
{
    Table table;
    const Status loaded =
        catalog_load_table(ingest->catalog, &write->name, pending->arena, &table, err);
    if (loaded == ERR_NO_TABLE && !write->create)
        return FAIL(err, loaded, "%s; pass create=true to make it from these rows", err->message);
    if (loaded == ERR_NO_TABLE) {
        TRY(create_and_stage(ingest, write, pending, err));
    } else {
        TRY(loaded);
        // Looked for before the rows are read, since they may no longer fit the table.
        const Receipt *receipt = NULL;
        if (write->idempotency_key)
            TRY(receipt_find(
                ingest->catalog->db,
                receipt_scope_of_table(pending->ref, table.metadata->uuid, pending->arena),
                write->idempotency_key, pending->arena, &receipt, err));
        if (receipt) {
            pending->reply = receipt->reply;
            return receipt_check(receipt, write->fingerprint, err);
        }
        TRY(evolve_and_stage(ingest, write, table.metadata, pending, err));
    }
    if (write->before_landing)
        TRY(write->before_landing(write->context, err));
    const char *line = arena_printf(pending->arena, "%" PRId64 " %s %s", pending->ref,
                                    pending->staged.metadata->uuid, write->branch);
    return turns_take(ingest->turns, bytes_of(line),
                      coordinator_queue_max(ingest->landing.coordinator), pending)
               ? pending->status
               : coordinator_refuse_busy(err);
}

Status ingest_write(Ingest *ingest, const RowWrite *write, Arena *arena, const char **out_reply,
                    Error *err)
{
    for (int stagings = 0; stagings < STAGINGS_MAX; stagings++) {
        // The source goes on pointing at its last target, so each try's memory stays.
        Pending pending = {.ref = write->name.ref,
                           .branch = write->branch,
                           .idempotency_key = write->idempotency_key,
                           .fingerprint = write->fingerprint,
                           .progress = write->progress,
                           .fence = write->fence,
                           .err = err,
                           .arena = arena};
        const Status status = try_write(ingest, write, &pending, err);
        *out_reply = pending.reply;
        counter_add(&batches, status == OK && pending.is_settled && !pending.is_outdated);
        if (!pending.is_outdated)
            return status;
    }
    return FAIL(err, ERR_UNAVAILABLE, "the table's schema kept changing while the rows were read");
}
