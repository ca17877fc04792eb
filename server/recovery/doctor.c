#include "server/recovery/doctor.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/holds.h"
#include "server/reclaim/inventory.h"
#include "server/recovery/index_check.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define FILES_NAMED_MAX 20
#define ATTEMPTS 3

typedef struct Visit {
    const Doctor *doctor;
    Catalog *catalog;
    Diagnosis diagnosis;
    Arena *arena;
} Visit;

static void name_files(Visit *visit, Strings *list, Strings files, const char *fault)
{
    for (size_t i = 0; i < MIN(files.count, FILES_NAMED_MAX); i++)
        VEC_PUSH(visit->arena, *list, arena_printf(visit->arena, "%s %s", files.items[i], fault));
    if (files.count > FILES_NAMED_MAX)
        VEC_PUSH(
            visit->arena, *list,
            arena_printf(visit->arena, "and %zu more like that", files.count - FILES_NAMED_MAX));
}

static Status check_files(Visit *visit, Catalog *catalog, const Table *table, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Diagnosis *diagnosis = &visit->diagnosis;
    Inventory live = {.cancel = visit->doctor->cancel}, archived = live;
    TRY(inventory_take(catalog->storage.store, table->metadata, &scratch, &live, err));
    TRY(inventory_take_of_archive(catalog, table, &scratch, &archived, err));
    diagnosis->files = live.files + archived.files;
    name_files(visit, &diagnosis->problems, live.missing, "is missing");
    name_files(visit, &diagnosis->problems, live.unreachable, "lies where the server may not read");
    // A backup's archive is out of date, and the service that mends it waits for this check.
    name_files(visit, &diagnosis->notes, archived.missing,
               "is missing, so `orphans` will expire the archived snapshots that need it");
    return OK;
}

static Status check_index(Visit *visit, Catalog *catalog, const Table *table, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = table->metadata;
    Indexes *indexes = visit->doctor->workshop->indexes;
    TableView view;
    IndexCheck check = {.cancel = visit->doctor->cancel};
    if (!metadata->schema->key_ids.count)
        return OK;
    TRY(view_open(&catalog->storage, metadata, metadata_head(metadata, MAIN_BRANCH), &scratch,
                  &view, err));
    const Status status = index_check(indexes, &view, &scratch, &check, err);
    visit->diagnosis.indexed_rows = check.rows;
    if (status == ERR_UNSUPPORTED) {
        VEC_PUSH(visit->arena, visit->diagnosis.notes,
                 arena_printf(visit->arena, "the index was not checked: %s", err->message));
        return OK;
    }
    TRY(status);
    name_files(visit, &visit->diagnosis.problems, check.differing,
               "has other keys than the index says. The cached index was discarded");
    if (check.differing.count)
        indexes_forget(indexes, metadata->uuid);
    if (check.duplicated_rows)
        VEC_PUSH(visit->arena, visit->diagnosis.notes,
                 arena_printf(visit->arena, "%" PRId64 " rows share their key with another",
                              check.duplicated_rows));
    return OK;
}

// Registering an unproven file vouches for it, and for the versions before it.
static Status check_unproven(Visit *visit, const Metadata *metadata, Strings unproven, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map adopted = {0};
    Strings left = {0};
    for (size_t i = 0; metadata && i <= metadata->metadata_log.count; i++) {
        const char *file = i ? metadata->metadata_log.items[i - 1].location : metadata->file;
        map_entry(&adopted, bytes_of(location_canonical(file, &scratch)), &scratch);
    }
    for (size_t i = unproven.count; i-- > 0;) {
        if (map_has(&adopted, bytes_of(unproven.items[i])))
            break;
        ObjectInfo object;
        const Status status =
            store_stat(visit->catalog->storage.store, unproven.items[i], &scratch, &object, err);
        TRY(status == ERR_NOT_FOUND ? OK : status);
        if (status == OK)
            VEC_PUSH(&scratch, left, unproven.items[i]);
    }
    if (visit->doctor->abandons_newer)
        name_files(visit, &visit->diagnosis.notes, left, "is abandoned");
    else
        name_files(
            visit, &visit->diagnosis.problems, left,
            "is newer than the version that was recovered, and may hold commits. Register it "
            "to keep them, or pass --abandon-newer");
    return OK;
}

static Status examine(Visit *visit, const Hold *hold, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Diagnosis *diagnosis = &visit->diagnosis;
    Table table;
    Catalog *confined;
    TRY(catalog_load_table_by_uuid(visit->catalog, diagnosis->name.ref, diagnosis->uuid, &scratch,
                                   &table, err));
    TRY(metadata_load(visit->catalog->storage.store, table.metadata->file, &scratch,
                      &table.metadata,
                      err)); // The cache must not stand in for the file.
    TRY(confinement_check_stored(visit->catalog, table.metadata, err));
    TRY(catalog_confine(visit->catalog, diagnosis->uuid, &scratch, &confined, err));
    TRY(check_files(visit, confined, &table, err));
    if (!diagnosis->problems.count)
        TRY(check_index(visit, confined, &table, err));
    return check_unproven(visit, table.metadata, hold->unproven, err);
}

// Only a stop, or the table's drop, is a failure.
static Status note_fault(Visit *visit, Status status, const Error *err)
{
    if (status == ERR_CANCELLED || status == ERR_NO_TABLE)
        return status;
    if (status != OK)
        VEC_PUSH(visit->arena, visit->diagnosis.problems, arena_strdup(visit->arena, err->message));
    return OK;
}

static Status conclude(Visit *visit, Diagnoses *out, Error *err)
{
    const Diagnosis *diagnosis = &visit->diagnosis;
    VEC_PUSH(visit->arena, *out, *diagnosis);
    if (!diagnosis->was_held || diagnosis->problems.count)
        return OK;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(visit->catalog->db, &txn, err));
    TRY(hold_lift(&txn, diagnosis->uuid, err));
    TRY(schedule_wake(&txn, diagnosis->name.ref, diagnosis->uuid, err));
    return txn_commit(&txn, err);
}

Status doctor_check_table(const Doctor *doctor, int64_t ref, const char *uuid, Arena *arena,
                          Diagnoses *out, Error *err)
{
    Catalog *catalog = doctor->workshop->catalog;
    Visit visit = {.doctor = doctor, .catalog = catalog, .arena = arena};
    const char *checked = NULL;
    // A file may have been cleaned away since the version that was checked.
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        Entry entry;
        Hold hold;
        TRY(entry_find_by_uuid(source_outside(catalog), ref, uuid, arena, &entry, err));
        if (!entry.found)
            return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s", uuid);
        if (text_equal(entry.metadata_file, checked))
            break;
        checked = entry.metadata_file;
        TRY(hold_read(catalog->db, uuid, arena, &hold, err));
        visit.diagnosis = (Diagnosis){.uuid = entry.uuid,
                                      .name = {ref, entry.key.namespace, entry.key.name},
                                      .was_held = hold.is_on && entry.sharing != SHARING_WITH_MAIN};
        TRY(note_fault(&visit, examine(&visit, &hold, err), err));
        if (!visit.diagnosis.problems.count)
            break;
    }
    return conclude(&visit, out, err);
}

static Status check_purge(const Doctor *doctor, const char *uuid, Arena *arena, Diagnoses *out,
                          Error *err)
{
    Catalog *catalog = doctor->workshop->catalog;
    Dropped dropped;
    Hold hold;
    TRY(dropped_find(source_outside(catalog), uuid, arena, &dropped, err));
    TRY(hold_read(catalog->db, uuid, arena, &hold, err));
    if (dropped.fate != FATE_PURGING)
        return OK;
    Visit visit = {doctor,
                   catalog,
                   {.uuid = uuid, .name = dropped.name, .is_dropped = true, .was_held = hold.is_on},
                   arena};
    TRY(note_fault(&visit, check_unproven(&visit, NULL, hold.unproven, err), err));
    return conclude(&visit, out, err);
}

static int by_name(const void *a, const void *b)
{
    const TableName *x = &((const Diagnosis *)a)->name, *y = &((const Diagnosis *)b)->name;
    const int order = strcmp(x->namespace, y->namespace);
    return order ? order : strcmp(x->name, y->name);
}

Status doctor_check_all(const Doctor *doctor, int64_t ref, Arena *arena, Diagnoses *out, Error *err)
{
    Catalog *catalog = doctor->workshop->catalog;
    Strings tables, purges;
    TRY(catalog_list_table_uuids(catalog, ref, arena, &tables, err));
    for (size_t i = 0; i < tables.count; i++) {
        const Status status = doctor_check_table(doctor, ref, tables.items[i], arena, out, err);
        TRY(status == ERR_NO_TABLE ? OK : status);
    }
    TRY(hold_list_purges(catalog->db, arena, &purges, err));
    for (size_t i = 0; i < purges.count; i++)
        TRY(check_purge(doctor, purges.items[i], arena, out, err));
    VEC_SORT(*out, by_name);
    return OK;
}
