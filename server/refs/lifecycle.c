#include "server/refs/lifecycle.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/catalog/table_versions.h"
#include "server/catalog/tables.h"
#include "server/catalog/versions.h"
#include "server/reclaim/sharing.h"

#include <inttypes.h>

#define REF_NAME_BYTES_MAX 100
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define DELETE_TRIES_MAX 16

Status ref_check_head(const Ref *ref, const int64_t *expected_head, Error *err)
{
    if (expected_head && *expected_head != ref->head)
        return FAIL(err, ERR_CONFLICT,
                    "Catalog ref %s has moved: its head is %" PRId64 ", not %" PRId64, ref->name,
                    ref->head, *expected_head);
    return OK;
}

// Clients put it into paths as it is.
static Status check_name(const char *name, Error *err)
{
    const size_t size = strlen(name);
    if (!size || size > REF_NAME_BYTES_MAX || strspn(name, NAME_CHARACTERS) != size ||
        *name == '.' || *name == '-')
        return FAIL(
            err, ERR_INVALID,
            "Invalid ref name \"%.200s\": it must be 1 to %d ASCII letters, digits, _, - and "
            "dots, with no dot or - first",
            name, REF_NAME_BYTES_MAX);
    return OK;
}

Status ref_create(Catalog *catalog, const char *from, const int64_t *expected_head, Arena *arena,
                  Ref *made, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    Ref origin;
    TRY(check_name(made->name, err));
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(ref_find(source_inside(&txn), from, arena, &origin, err));
    TRY(ref_check_head(&origin, expected_head, err));
    TRY(ref_fork(&txn, &origin, made, err));
    TRY(ref_find(source_inside(&txn), made->name, arena, made, err));
    return catalog_commit(catalog, &txn, NULL, err);
}

// The tables whose files would be nobody's once the branch has gone.
static Status list_doomed(Source source, const Ref *ref, Arena *arena, Entries *out, Error *err)
{
    Strings uuids = {0};
    *out = (Entries){0};
    if (ref->type == REF_BRANCH)
        TRY(versions_list_beyond_main(source, ref->id, arena, &uuids, err));
    for (size_t i = 0; i < uuids.count; i++) {
        bool decides;
        Entry entry;
        TRY(sharing_decides_fate(source, ref->id, uuids.items[i], &decides, err));
        TRY(entry_find_by_uuid(source, ref->id, uuids.items[i], arena, &entry, err));
        if (decides && entry.found)
            VEC_PUSH(arena, *out, entry);
    }
    return OK;
}

static Status try_delete(Catalog *catalog, const Ref *ref, const int64_t *expected_head,
                         bool *out_overtaken, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entries doomed;
    Map loaded = {0}; // By metadata file.
    TRY(list_doomed(source_outside(catalog), ref, &scratch, &doomed, err));
    for (size_t i = 0; i < doomed.count; i++) {
        Table table;
        TRY(catalog_load_version_if_any(catalog, &doomed.items[i], &scratch, &table, err));
        map_put(&loaded, bytes_of(doomed.items[i].metadata_file), table.metadata, &scratch);
    }

    SCOPED(txn_end) Txn txn = {0};
    Ref now;
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(ref_find(source_inside(&txn), ref->name, &scratch, &now, err));
    if (now.id != ref->id)
        return FAIL(err, ERR_CONFLICT, "Catalog ref %s was deleted and made again meanwhile",
                    ref->name);
    TRY(ref_check_head(&now, expected_head, err));
    TRY(list_doomed(source_inside(&txn), ref, &scratch, &doomed, err));
    Table *tables = ARENA_ARRAY(&scratch, Table, doomed.count);
    TableEvent *events = ARENA_ARRAY(&scratch, TableEvent, doomed.count);
    for (size_t i = 0; i < doomed.count; i++) {
        const Entry *entry = &doomed.items[i];
        *out_overtaken = !map_has(&loaded, bytes_of(entry->metadata_file));
        if (*out_overtaken)
            return FAIL(err, ERR_UNAVAILABLE, "Tables of %s keep changing: stop their writers",
                        ref->name);
        tables[i] = table_of_entry(entry, map_get(&loaded, bytes_of(entry->metadata_file)));
        TRY(catalog_remove_within(catalog, &txn, entry, &tables[i], true, &events[i], err));
    }
    TRY(ref_remove(catalog, &txn, ref, err));
    return catalog_publish(catalog, &txn, events, doomed.count, NULL, err);
}

Status ref_delete(Catalog *catalog, const Ref *ref, const int64_t *expected_head, Error *err)
{
    if (ref->id == MAIN_REF)
        return FAIL(err, ERR_INVALID, "The catalog ref " MAIN_REF_NAME " cannot be deleted");
    TRY(refs_prune(catalog, clock_now_ms(), err)); // Or a crashed merge of it could keep its files.
    for (int tries = 1;; tries++) {
        bool overtaken = false;
        const Status status = try_delete(catalog, ref, expected_head, &overtaken, err);
        if (!overtaken || tries == DELETE_TRIES_MAX)
            return status;
    }
}
