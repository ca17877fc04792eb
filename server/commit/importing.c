#include "server/commit/importing.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/catalog/locations.h"
#include "storage/store/location.h"

typedef struct Importing {
    Import import;
    const Metadata *read_at; // The table that it was read against; or NULL.
    Following following;
} Importing;

static Status take_version(const Import *import, size_t version, Draft *draft, Error *err)
{
    Arena *arena = draft->arena;
    TRY(draft_update(draft, import_updates(import, version, draft->metadata, arena), ORIGIN_REQUEST,
                     err));
    Output output;
    TableView head;
    Change change;
    const Snapshot *added;
    TRY(draft_output(draft, &output, err));
    TRY(view_open(&draft->catalog->storage, draft->metadata,
                  metadata_head(draft->metadata, MAIN_BRANCH), arena, &head, err));
    TRY(import_change(import, version, &output, &head, arena, &change, err));
    return draft_add_to_branch(draft, MAIN_BRANCH, &change, (Event){.origin = ORIGIN_REQUEST},
                               &added, err);
}

static Status take_versions(void *context, Draft *draft, Error *err)
{
    const Importing *importing = context;
    const Metadata *was = importing->read_at, *now = draft->metadata;
    const Snapshot *head = metadata_head(now, MAIN_BRANCH);
    if (was && (!head || head->id != metadata_head(was, MAIN_BRANCH)->id ||
                now->last_sequence_number != was->last_sequence_number ||
                now->schema->id != was->schema->id || now->last_column_id != was->last_column_id))
        return FAIL(err, ERR_CONFLICT, "the table changed while its source was read");
    for (size_t i = importing->import.first; i < importing->import.source.versions.count; i++)
        TRY(take_version(&importing->import, i, draft, err));
    return OK;
}

// Nothing outside the source's folder is read, since the table could not reach it later.
static Status read_source(const Catalog *catalog, const ImportRequest *request,
                          const TableView *view, Arena *arena, Import *out, Error *err)
{
    Strings folders = {0};
    VEC_PUSH(arena, folders, locations_folder(request->location, arena));
    const Status status = import_read(store_confined(catalog->storage.store, folders, arena),
                                      request, view, arena, out, err);
    return status == ERR_NOT_FOUND || status == ERR_CORRUPT || status == ERR_UNSUPPORTED
               ? ERR_INVALID
               : status;
}

static Status draft_table(const Catalog *catalog, const ImportRequest *request,
                          const Import *import, Properties properties, Arena *arena,
                          const Metadata **out, Error *err)
{
    properties = properties_copy(&properties, arena);
    properties_set(&properties, IMPORT_FORMAT_PROPERTY, request->format, arena);
    properties_set(&properties, IMPORT_SOURCE_PROPERTY, request->location, arena);
    properties_set(&properties, READ_LOCATIONS_PROPERTY, request->location, arena);
    if (import_needs_version_3(import) && !properties_get(&properties, "format-version"))
        properties_set(&properties, "format-version", "3", arena);
    const NewTable table = {.schema = import->schemas[import->first]->json,
                            .spec = import_spec(import, import->first, arena),
                            .properties = properties,
                            .keeps_ids = true};
    TRY(catalog_draft_table(catalog, table, arena, out, err));
    if ((*out)->format_version < 2)
        return FAIL(err, ERR_INVALID, "an imported table needs format-version 2 or 3");
    return OK;
}

static Status create(Catalog *catalog, const TableName *name, const ImportRequest *request,
                     Properties properties, Arena *arena, Imported *out, Error *err)
{
    Importing importing = {0};
    Catalog batching = *catalog;
    Store *store = batching.storage.store = store_batching(catalog->storage.store, arena);
    Draft draft = {.catalog = &batching, .now_ms = clock_now_ms(), .arena = arena};
    TRY(entry_check_free(source_outside(catalog), entry_key_of_table(name), err));
    TRY(read_source(catalog, request, NULL, arena, &importing.import, err));
    TRY(draft_table(catalog, request, &importing.import, properties, arena, &draft.metadata, err));
    TRY(locations_check(catalog, source_outside(catalog), NULL, draft.metadata, err));
    TRY(confinement_admit(catalog, name, NULL, draft.metadata, err));
    TRY(take_versions(&importing, &draft, err));
    const Status flushed = store_flush(store, err);
    TRY(flushed == ERR_OUTCOME_UNKNOWN ? ERR_IO : flushed); // Files may exist, but no table does.
    *out = (Imported){.is_new = true, .snapshots = import_count(&importing.import)};
    TRY(catalog_store_new_table(catalog, name, draft.metadata, arena, &out->table, err));
    out->table.adopted = true;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    return catalog_swap_all(catalog, &txn, &(TableSwap){.after = out->table}, 1, err);
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Following *following = &((const Importing *)context)->following;
    return following->record(following->context, txn, err);
}

static ImportRequest request_of(const Metadata *metadata)
{
    const char *format = properties_get(&metadata->properties, IMPORT_FORMAT_PROPERTY);
    return (ImportRequest){.format = format ? format : "",
                           .location =
                               properties_get(&metadata->properties, IMPORT_SOURCE_PROPERTY)};
}

static Status follow(Coordinator *coordinator, Catalog *catalog, const ImportRequest *request,
                     Following following, Arena *arena, Imported *out, Error *err)
{
    const Metadata *metadata = out->table.metadata;
    Importing importing = {.read_at = metadata, .following = following};
    Catalog *confined;
    TableView view;
    TRY(catalog_confine(catalog, metadata->uuid, arena, &confined, err));
    // A table's writers can overwrite its metadata file, and so name any source.
    TRY(store_check_reach(confined->storage.store, location_join(request->location, "*", arena),
                          err));
    TRY(view_open(&confined->storage, metadata, metadata_head(metadata, MAIN_BRANCH), arena, &view,
                  err));
    TRY(read_source(catalog, request, &view, arena, &importing.import, err));
    out->snapshots = import_count(&importing.import);
    if (!out->snapshots || following.is_dry_run)
        return OK;
    return commit_propose(coordinator, out->table.name.ref, metadata->uuid,
                          (Proposal){take_versions, following.record ? record : NULL, &importing},
                          arena, &out->table, err);
}

Status commit_import_again(Coordinator *coordinator, Catalog *catalog, Following following,
                           Arena *arena, Imported *imported, Error *err)
{
    ImportRequest request = request_of(imported->table.metadata);
    request.location = source_folder(request.location, arena);
    return follow(coordinator, catalog, &request, following, arena, imported, err);
}

// So that the same command can be run again, but not in the belief that it changes these.
static Status check_as_made(const Metadata *metadata, Strings key, Properties properties,
                            Error *err)
{
    const Schema *schema = metadata->schema;
    bool is_same = !key.count || key.count == schema->key_ids.count;
    for (size_t i = 0; is_same && i < key.count; i++) {
        const Field *field = source_field(&schema->type, key.items[i]);
        is_same = false;
        for (size_t at = 0; field && at < key.count; at++)
            is_same |= schema->key_ids.items[at] == field->id;
    }
    if (!is_same)
        return FAIL(err, ERR_INVALID, "the table exists, and an import does not change its key");
    for (const Property *one = properties.items; one && one < properties.items + properties.count;
         one++)
        if (!text_equal(one->key, "format-version") &&
            !text_equal(one->value, properties_get(&metadata->properties, one->key)))
            return FAIL(err, ERR_INVALID,
                        "the table exists, and an import does not change its property %.200s",
                        one->key);
    return OK;
}

Status commit_import(Coordinator *coordinator, Catalog *catalog, const TableName *name,
                     ImportRequest request, Properties properties, Arena *arena, Imported *out,
                     Error *err)
{
    *out = (Imported){0};
    TRY(store_check_allowed(catalog->storage.store, request.location, err));
    request.location = source_folder(request.location, arena);
    if (strchr(request.location, ',') || text_ends_with(request.location, " "))
        return FAIL(err, ERR_INVALID,
                    "%.500s cannot stand in " READ_LOCATIONS_PROPERTY
                    ", since it has a comma or ends in a space",
                    request.location);
    const Status loaded = catalog_load_table(catalog, name, arena, &out->table, err);
    if (loaded == ERR_NO_TABLE)
        return create(catalog, name, &request, properties, arena, out, err);
    TRY(loaded);
    const ImportRequest had = request_of(out->table.metadata);
    if (!text_equal(had.location, request.location) || !text_equal(had.format, request.format))
        return FAIL(err, ERR_EXISTS, "Table already exists, and is no %.20s import of %.500s: %s",
                    request.format, request.location, table_name_shown(name, arena));
    TRY(check_as_made(out->table.metadata, request.key, properties, err));
    request.key.count = 0;
    return follow(coordinator, catalog, &request, (Following){0}, arena, out, err);
}
