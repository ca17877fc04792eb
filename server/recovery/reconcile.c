#include "server/recovery/reconcile.h"

#include "base/random.h"
#include "base/text.h"
#include "server/auth/accounts.h"
#include "server/catalog/confinement.h"
#include "server/catalog/definitions.h"
#include "server/catalog/locations.h"
#include "server/catalog/namespaces.h"
#include "server/catalog/refs.h"
#include "server/catalog/versions.h"
#include "server/jobs/records.h"
#include "server/jobs/schedule.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/holds.h"
#include "server/reclaim/reclaim.h"
#include "server/recovery/scribe.h"
#include "server/recovery/unproven.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/store/location.h"

#define NAME_TRIES_MAX 4
#define KEPT_CHARACTERS 50 // Of a name that gets a suffix.

static void report(Work *work, const char *verdict, EntryKey key, const char *detail)
{
    VEC_PUSH(work->arena, *work->outcomes,
             (Outcome){verdict, entry_key_described(key, work->arena), detail, false});
}

static bool is_table(const Entry *entry)
{
    return text_equal(entry->key.kind, ENTRY_TABLE);
}

static DefinitionKind definition_kind(const Entry *entry)
{
    return text_equal(entry->key.kind, ENTRY_VIEW) ? DEFINITION_VIEW : DEFINITION_FUNCTION;
}

static TableName name_of(EntryKey key)
{
    return (TableName){key.ref, key.namespace, key.name};
}

// Namespaces.

static Status ensure_namespace(Work *work, const char *namespace, Error *err)
{
    const Status status =
        catalog_create_namespace(work->catalog, MAIN_REF, namespace, &(Properties){0}, err);
    return status == ERR_EXISTS ? OK : status;
}

static Status put_namespace(Work *work, const Entry *want, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(ensure_namespace(work, namespace_child(want->key.namespace, want->key.name, work->arena),
                         err));
    TRY(txn_begin(work->catalog->db, &txn, err));
    TRY(entry_set_properties(&txn, want->key, want->properties, err));
    return txn_commit(&txn, err);
}

static Status drop_namespaces(Work *work, Error *err)
{
    Map kept = {0};
    DbRows rows;
    for (size_t i = 0; i < work->word.marker.entries.count; i++) {
        const Entry *entry = &work->word.marker.entries.items[i];
        if (!entry->uuid)
            map_entry(&kept,
                      bytes_of(namespace_child(entry->key.namespace, entry->key.name, work->arena)),
                      work->arena);
    }
    TRY(db_read(work->catalog->db,
                SQL("SELECT namespace, name FROM entries WHERE ref = $1 AND kind = $2"
                    " ORDER BY namespace DESC",
                    db_int(MAIN_REF), db_text(ENTRY_NAMESPACE)),
                work->arena, &rows, err));
    for (size_t i = 0; work->word.sequence && i < rows.count; i++) {
        const char *namespace =
            namespace_child(rows.items[i][0].text, rows.items[i][1].text, work->arena);
        if (map_has(&kept, bytes_of(namespace)))
            continue;
        const Status status = catalog_drop_namespace(work->catalog, MAIN_REF, namespace, err);
        TRY(status == ERR_NOT_EMPTY ? OK : status);
        if (status == OK)
            report(work, "dropped", (EntryKey){.namespace = namespace}, NULL);
    }
    return OK;
}

// Planning, and dropping what has gone.

static Status plan_definitions(Work *work, Error *err)
{
    Map kept = {0};
    Strings uuids;
    for (size_t i = 0; i < work->word.marker.entries.count; i++) {
        Step step = {.want = work->word.marker.entries.items[i]};
        if (!step.want.uuid) {
            TRY(put_namespace(work, &step.want, err));
            continue;
        }
        map_entry(&kept, bytes_of(step.want.uuid), work->arena);
        TRY(work_find_entry(work, step.want.uuid, &step.have, err));
        VEC_PUSH(work->arena, work->steps, step);
    }
    TRY(source_texts(source_outside(work->catalog),
                     SQL("SELECT uuid FROM entries WHERE ref = $1 AND kind IN ($2, $3)",
                         db_int(MAIN_REF), db_text(ENTRY_VIEW), db_text(ENTRY_FUNCTION)),
                     work->arena, &uuids, err));
    for (size_t i = 0; work->word.sequence && i < uuids.count; i++) {
        Entry have;
        if (map_has(&kept, bytes_of(uuids.items[i])))
            continue;
        TRY(work_find_entry(work, uuids.items[i], &have, err));
        const TableName name = name_of(have.key);
        TRY(catalog_drop_definition(work->catalog, definition_kind(&have), &name, err));
        report(work, "dropped", have.key, NULL);
    }
    return OK;
}

// A marker's word is not enough to delete a table's files, so a purge becomes a plain drop.
static Status follow_drop(Work *work, const Entry *have, const char *uuid, const Word *word,
                          Error *err)
{
    const Marker *marker = &word->marker;
    Dropped known;
    TRY(dropped_find(source_outside(work->catalog), uuid, work->arena, &known, err));
    if (have->found) {
        const TableName name = name_of(have->key);
        TRY(catalog_drop_table(work->catalog, &name, false, err));
    }
    const int64_t now_ms = clock_now_ms();
    const int64_t until_ms = marker->purge ? now_ms + RESTORE_USUAL_MS : marker->until_ms;
    const bool is_restorable = marker->entries.count && !word->fault && until_ms > now_ms;
    if (have->found && !is_restorable)
        report(work, "dropped", have->key, NULL);
    // A purge in the backup stands only if the table has not been restored and dropped again.
    if (known.fate != FATE_KEPT && marker->purge && marker->dropped_ms == known.dropped_ms)
        return OK;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(work->catalog->db, &txn, err));
    if (known.fate == FATE_PURGING)
        TRY(reclaim_call_off_purge(&txn, uuid, err));
    if (!is_restorable)
        return txn_commit(&txn, err);
    const Entry *last = &marker->entries.items[0];
    report(work, "dropped", last->key,
           marker->purge ? "its purge is called off; restore it to purge it again"
                         : "it can be restored");
    TRY(dropped_put(&txn,
                    &(Dropped){uuid, name_of(last->key), last->metadata_file, marker->location,
                               last->created_ms, last->adopted, marker->dropped_ms, until_ms,
                               FATE_KEPT},
                    word->homes, err));
    return txn_commit(&txn, err);
}

static Status plan_table(Work *work, const char *uuid, Error *err)
{
    Step step = {0};
    Strings homes;
    Word word;
    TRY(work_find_entry(work, uuid, &step.have, err));
    if (step.have.found && !is_table(&step.have))
        return OK;
    TRY(locations_owned_by(source_outside(work->catalog), uuid, work->arena, &homes, err));
    TRY(findings_of_table(&work->findings, uuid, homes, &word, err));
    if (word.sequence > work->sequence && word.marker.dropped_ms)
        return follow_drop(work, &step.have, uuid, &word, err);
    if (word.sequence > work->sequence) {
        const Entry *want = &word.marker.entries.items[0];
        const char *fault = word.fault ? word.fault : name_fault(want->key.name);
        const Status status = fault ? OK : ensure_namespace(work, want->key.namespace, err);
        TRY(status == ERR_INVALID ? OK : status);
        if (fault || status != OK)
            work_warn_of(work, "ignored", want->key,
                         arena_printf(work->arena, "its marker cannot be used: %s",
                                      fault ? fault : err->message));
        else
            step.want = *want;
        step.homes = word.homes;
        step.unproven = word.marker.unproven;
        step.home = marker_home(word.marker.location, work->arena);
    }
    if (step.want.found)
        VEC_PUSH(work->arena, work->steps, step);
    else if (step.have.found)
        report(work, "unchanged", step.have.key, NULL);
    return OK;
}

static Status plan_tables(Work *work, Error *err)
{
    Strings uuids;
    TRY(catalog_list_table_uuids(work->catalog, MAIN_REF, work->arena, &uuids, err));
    const Map *subjects = &work->findings.subjects;
    for (size_t i = 0; i < uuids.count; i++) {
        if (!map_has(subjects, bytes_of(uuids.items[i])))
            TRY(plan_table(work, uuids.items[i], err));
    }
    for (size_t i = 0; i < subjects->entries.count; i++) {
        const char *subject = arena_string(work->arena, subjects->entries.items[i].key);
        if (!text_equal(subject, CATALOG_SUBJECT))
            TRY(plan_table(work, subject, err));
    }
    for (size_t i = 0; i < work->findings.rejections.count; i++)
        work_warn(work, "ignored", "a marker", work->findings.rejections.items[i]);
    return OK;
}

// Placing what has come or changed.

static bool needs_name(const Step *step)
{
    return !step->have.found || !text_equal(step->have.key.name, step->want.key.name) ||
           !text_equal(step->have.key.namespace, step->want.key.namespace);
}

static Status rename_entry(Work *work, EntryKey from, EntryKey to, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(work->catalog->db, &txn, err));
    TRY(entry_rename(&txn, from, to, err));
    return txn_commit(&txn, err);
}

static Status add_events(Work *work, Txn *txn, const Metadata *metadata, Error *err)
{
    for (size_t i = 0; i < metadata->snapshots.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const Snapshot *snapshot = metadata->snapshots.items[i];
        const Event *known, event = event_of_snapshot(snapshot, (Event){.origin = ORIGIN_ENGINE});
        TRY(timeline_find(work->catalog->db, MAIN_REF, metadata->uuid, snapshot->id, &scratch,
                          &known, err));
        if (!known)
            TRY(timeline_record(txn, MAIN_REF, metadata->uuid,
                                MIN(snapshot->timestamp_ms, clock_now_ms()), &event, err));
    }
    return OK;
}

// Only a manager of the catalog may allow that, but the table's writers can forge its metadata.
static Status warn_of_reach(Work *work, EntryKey key, const Metadata *metadata, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Strings asked = confinement_asked_beyond(metadata, &scratch);
    Folders had;
    Strings claimed;
    Map allowed = {0};
    TRY(confinement_folders(work->catalog, metadata->uuid, &scratch, &had, err));
    TRY(locations_claimed_by(source_outside(work->catalog), metadata->uuid, &scratch, &claimed,
                             err));
    for (size_t i = 0; i < had.borrowed.count; i++)
        map_entry(&allowed, bytes_of(had.borrowed.items[i]), &scratch);
    for (size_t i = 0; i < claimed.count; i++)
        map_entry(&allowed, bytes_of(claimed.items[i]), &scratch);
    for (size_t i = 0; i < asked.count; i++) {
        if (!map_has(&allowed, bytes_of(asked.items[i])))
            work_warn_of(work, "reaches", key, asked.items[i]);
    }
    return OK;
}

// No commit: the version that the database points at may have been cleaned away.
static Status point_table(Work *work, const Step *step, EntryKey key, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Catalog *catalog = work->catalog;
    const Entry *have = &step->have, *want = &step->want;
    Table table = {name_of(key), .adopted = want->adopted, .created_ms = want->created_ms};
    TRY(metadata_load(catalog->storage.store, want->metadata_file, &scratch, &table.metadata, err));
    TRY(warn_of_reach(work, key, table.metadata, err));
    TRY(txn_begin(catalog->db, &txn, err));
    if (!have->found)
        return catalog_swap_all(catalog, &txn, &(TableSwap){.after = table}, 1, err);
    TRY(locations_claim(catalog, &txn, NULL, table.metadata, err));
    TRY(confinement_record_borrowed(&txn, table.metadata, err));
    TRY(entry_move_pointer(&txn, MAIN_REF, have->uuid, have->metadata_file, want->metadata_file,
                           NULL, err));
    TRY(entry_set_origin(&txn, MAIN_REF, have->uuid, have->adopted || want->adopted,
                         MAX(have->created_ms, want->created_ms), err));
    TRY(add_events(work, &txn, table.metadata, err));
    return txn_commit(&txn, err);
}

static Status point_definition(Work *work, const Step *step, EntryKey key, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Catalog *catalog = work->catalog;
    Entry entry = step->want;
    Definition definition;
    json_t *metadata;
    const char *location;
    entry.key = key;
    TRY(catalog_read_definition(catalog, definition_kind(&entry), entry.metadata_file, &scratch,
                                &definition, err));
    TRY(json_parse(definition.text, &scratch, &metadata, err));
    TRY(json_need_string(metadata, "location", &location, err));
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(step->have.found ? entry_move_pointer(&txn, MAIN_REF, entry.uuid, step->have.metadata_file,
                                              entry.metadata_file, NULL, err)
                         : entry_insert(&txn, &entry, err));
    TRY(locations_claim_used(catalog, &txn, entry.uuid, location, err));
    TRY(locations_claim_used(catalog, &txn, entry.uuid, entry.metadata_file, err));
    return txn_commit(&txn, err);
}

static Bytes name_key(EntryKey key, Arena *arena)
{
    return bytes_of(arena_printf(arena, "%s\n%s\n%s", key.kind, key.namespace, key.name));
}

static Status choose_name(Work *work, const Step *step, bool is_contested, EntryKey *out,
                          Error *err)
{
    Arena *arena = work->arena;
    *out = step->want.key;
    const char *start = arena_string(arena, utf8_prefix(bytes_of(out->name), KEPT_CHARACTERS));
    for (int tries = is_contested;; tries++) {
        if (tries)
            out->name = arena_printf(arena, "%s_%.8s", start,
                                     tries == 1 ? step->want.uuid : random_uuid(arena));
        const Status status = entry_check_free(source_outside(work->catalog), *out, err);
        if ((status != ERR_EXISTS && status != ERR_INVALID) || tries == NAME_TRIES_MAX)
            return status;
    }
}

static Status place(Work *work, const Step *step, bool is_contested, Error *err)
{
    const Entry *have = &step->have, *want = &step->want;
    EntryKey key = want->key;
    if (needs_name(step))
        TRY(choose_name(work, step, is_contested, &key, err));
    if (needs_name(step) && have->found) {
        EntryKey aside = have->key;
        aside.name = step->name;
        TRY(rename_entry(work, aside, key, err));
        report(work, "renamed", key,
               arena_printf(work->arena, "it was %s", entry_key_described(have->key, work->arena)));
    }
    const bool moves = !text_equal(have->metadata_file, want->metadata_file);
    const Status status = is_table(want) ? point_table(work, step, key, err)
                          : moves        ? point_definition(work, step, key, err)
                                         : OK;
    TRY(is_lasting_fault(status) ? OK : status);
    if (status != OK)
        work_warn_of(work, "ignored", want->key,
                     arena_printf(work->arena, "its marker cannot be used: %s", err->message));
    else if (moves)
        report(work, have->found ? "advanced" : "added", key, want->metadata_file);
    else if (!needs_name(step))
        report(work, "unchanged", key, NULL);
    if ((status == OK || have->found) && !text_equal(key.name, want->key.name))
        work_warn_of(
            work, "clash", key,
            arena_printf(work->arena, "its name, %s, is also claimed by another", want->key.name));
    return OK;
}

// Where locations overlap, the first wins: views, which only the server speaks for; then the outer
// table, whose writers could have made up the inner; then the one that the folder is named for.
static int by_standing(const void *a, const void *b)
{
    const Step *x = a, *y = b;
    const int order = strcmp(x->home ? x->home : "", y->home ? y->home : "");
    if (order || !x->home)
        return order;
    if (x->have.found != y->have.found)
        return y->have.found - x->have.found;
    return reclaim_named_folder(y->home, y->want.uuid) -
           reclaim_named_folder(x->home, x->want.uuid);
}

static Status place_all(Work *work, Error *err)
{
    Map wanted = {0}; // A name to whether a second wants it.
    VEC_SORT(work->steps, by_standing);
    for (size_t i = 0; i < work->steps.count; i++) {
        Step *step = &work->steps.items[i];
        if (!needs_name(step))
            continue;
        const Bytes name = name_key(step->want.key, work->arena);
        map_put(&wanted, name, map_has(&wanted, name) ? step : NULL, work->arena);
        EntryKey aside = step->have.key; // Since two may have swapped their names.
        aside.name = step->name = random_uuid(work->arena);
        if (step->have.found)
            TRY(rename_entry(work, step->have.key, aside, err));
    }
    for (size_t i = 0; i < work->steps.count; i++) {
        const Step *step = &work->steps.items[i];
        TRY(place(work, step, map_get(&wanted, name_key(step->want.key, work->arena)), err));
    }
    return OK;
}

// Last, so that no table takes a folder that is another's by now.
static Status regain_homes(Work *work, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(work->catalog->db, &txn, err));
    for (size_t i = 0; i < work->steps.count; i++) {
        const Step *step = &work->steps.items[i];
        Entry entry = {0};
        if (step->homes.count > 1)
            TRY(entry_find_by_uuid(source_inside(&txn), MAIN_REF, step->want.uuid, work->arena,
                                   &entry, err));
        if (entry.found)
            TRY(locations_regain(work->catalog, &txn, entry.uuid, step->homes, err));
    }
    return txn_commit(&txn, err);
}

// With other roots than the server's, it would find no marker and lose commits.
static Status check_roots(Work *work, Error *err)
{
    Strings files;
    TRY(source_texts(source_outside(work->catalog),
                     SQL_PLAIN("SELECT metadata_file FROM entries WHERE metadata_file IS NOT NULL"),
                     work->arena, &files, err));
    for (size_t i = 0; i < files.count; i++)
        TRY_WITH(store_check_allowed(work->catalog->storage.store, files.items[i], err), err,
                 "pass the server's --warehouse and --allow-location");
    return OK;
}

// Markers restore main alone.
static Status warn_of_refs(Work *work, Error *err)
{
    Refs refs;
    Map restored = {0};
    TRY(ref_list(source_outside(work->catalog), work->arena, &refs, err));
    for (size_t i = 1; i < refs.count; i++) {
        const Ref *ref = &refs.items[i];
        map_entry(&restored, bytes_of(ref->name), work->arena);
        if (work->findings.sequence > work->sequence)
            work_warn(work, "behind", arena_printf(work->arena, "catalog ref %s", ref->name),
                      "it is as the backup had it. Delete it if its files have gone since");
    }
    for (size_t i = 0; i < work->word.marker.refs.count; i++) {
        const char *name = work->word.marker.refs.items[i];
        if (!map_has(&restored, bytes_of(name)))
            work_warn(work, "lost", arena_printf(work->arena, "catalog ref %s", name),
                      "only a backup restores a branch or a tag");
    }
    return OK;
}

static Status carry_out(Work *work, int64_t catalog_id, Error *err)
{
    Db *db = work->catalog->db;
    Lineage lineage;
    TRY(scribe_read_lineage(db, &lineage, err));
    work->sequence = lineage.sequence;
    TRY(check_roots(work, err));
    TRY(findings_gather(work->catalog, lineage.catalog_id ? lineage.catalog_id : catalog_id,
                        work->arena, &work->findings, err));
    if (!lineage.catalog_id && !work->findings.subjects.entries.count)
        return FAIL(err, ERR_NOT_FOUND, "no marker of the catalog was found in %s",
                    work->catalog->warehouse);
    TRY(findings_of_catalog(&work->findings, &work->word, err));
    if (!lineage.catalog_id && !work->word.sequence)
        work_warn(work, "lost", "the catalog",
                  "the warehouse has no marker of its own, so namespaces' policies and views are "
                  "missing");
    if (work->word.sequence <= work->sequence)
        work->word = (Word){0};
    TRY(warn_of_refs(work, err));
    TRY(unproven_hold_all(db, err));
    TRY(plan_definitions(work, err));
    TRY(plan_tables(work, err));
    TRY(place_all(work, err));
    TRY(regain_homes(work, err));
    TRY(drop_namespaces(work, err));
    TRY(unproven_find(work, err));
    TRY(schedule_wake_all(db, err));
    return scribe_start_anew(db, work->findings.catalog_id, work->findings.sequence, err);
}

Status reconcile(Catalog *catalog, int64_t catalog_id, Arena *arena, Outcomes *out, Error *err)
{
    // Each floor keeps its own rows in step, as in a server.
    Rosters *rosters = rosters_open(catalog->db);
    Coordinator *coordinator = coordinator_open(catalog, NULL, 1);
    grants_subscribe(catalog, rosters);
    reclaim_subscribe(coordinator);
    records_subscribe(catalog);
    const Status status =
        carry_out(&(Work){.catalog = catalog, .outcomes = out, .arena = arena}, catalog_id, err);
    catalog->listener_count = 0;
    coordinator_close(coordinator);
    rosters_close(rosters);
    return status;
}
