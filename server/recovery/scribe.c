#include "server/recovery/scribe.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/text.h"
#include "server/catalog/journal.h"
#include "server/catalog/locations.h"
#include "server/catalog/refs.h"
#include "server/catalog/tables.h"
#include "server/db/counters.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/holds.h"
#include "server/reclaim/reclaim.h"
#include "server/recovery/marker.h"
#include "storage/store/location.h"

#include <stdlib.h>

#define BATCH_SIZE 64
#define FLUSH_MS (10 * SECOND_MS) // At a stop, no batch starts later.
#define RETRY_MAX_MS (10 * MINUTE_MS)
#define IDS_PER_MS 1000 // More than a journal can take.

#define LAST_MARKED COUNTER_LAST("marked")
#define SET_COUNTER                                                                                \
    "INSERT INTO counters (name, last) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET last = $2"

// An item of the journal, which a database that has lost commits lacks, or has another in place of.
typedef struct Witness {
    int64_t id, time_ms;
} Witness;

struct Scribe {
    Catalog *catalog;
    int64_t delay_ms;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t stopped;
    bool stopping;
    Witness witness;        // The newest that it has seen.
    atomic_bool is_current; // The database is known to be no old copy.
    Lineage at_start;       // If it could not be checked then.
};

Status scribe_read_lineage(Db *db, Lineage *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db,
                SQL_PLAIN("SELECT " COUNTER_LAST("catalog-id") ", " COUNTER_LAST(
                    "journal") ", " COUNTER_LAST("marked") ", " COUNTER_LAST("is-copy")),
                &scratch, &rows, err));
    *out = (Lineage){rows.items[0][0].integer, rows.items[0][1].integer, rows.items[0][2].integer,
                     rows.items[0][3].integer != 0};
    return OK;
}

// Makes due the subjects of the journal's items since the last time.
static Status take_in(Db *db, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    DbRows news;
    TRY(db_read(db, SQL_PLAIN("SELECT max(id) FROM journal WHERE id > " COUNTER_LAST("marked")),
                &scratch, &news, err));
    const DbValue last = news.items[0][0];
    if (last.kind == DB_NULL)
        return OK;
    TRY(txn_begin(db, &txn, err));
    TRY(txn_execute(&txn,
                    SQL("INSERT INTO markers (uuid, change, due_ms)"
                        " SELECT CASE WHEN kind = $1 THEN uuid ELSE $2 END, max(id), 0 FROM journal"
                        " WHERE (ref = $3 OR kind = '" JOURNAL_REF "') AND id > " LAST_MARKED
                        " GROUP BY 1 ON CONFLICT (uuid) DO UPDATE"
                        " SET change = excluded.change, due_ms = COALESCE(markers.due_ms, 0)",
                        db_text(ENTRY_TABLE), db_text(CATALOG_SUBJECT), db_int(MAIN_REF)),
                    NULL, err));
    TRY(txn_execute(&txn,
                    SQL("INSERT INTO markers (uuid, change, due_ms) VALUES ($1, $2, 0)"
                        " ON CONFLICT (uuid) DO UPDATE"
                        " SET change = $2, due_ms = COALESCE(markers.due_ms, 0)",
                        db_text(JOURNAL_SUBJECT), last),
                    NULL, err));
    TRY(txn_execute(&txn, SQL(SET_COUNTER, db_text("marked"), last), NULL, err));
    return txn_commit(&txn, err);
}

Status scribe_start_anew(Db *db, int64_t catalog_id, int64_t marked, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    Lineage was;
    TRY(take_in(db, err));
    TRY(scribe_read_lineage(db, &was, err));
    // From the clock, since the numbers of tables' markers may be forged.
    const int64_t sequence = MAX(MAX(was.sequence, marked), clock_now_ms() * IDS_PER_MS);
    TRY(txn_begin(db, &txn, err));
    TRY(txn_execute(&txn, SQL_PLAIN("DELETE FROM journal"), NULL, err));
    TRY(txn_execute(&txn, SQL("UPDATE refs SET head = $1", db_int(sequence)), NULL, err));
    TRY(txn_execute(&txn, SQL(SET_COUNTER, db_text("journal"), db_int(sequence)), NULL, err));
    TRY(txn_execute(&txn, SQL(SET_COUNTER, db_text("catalog-id"), db_int(catalog_id)), NULL, err));
    TRY(txn_execute(&txn, SQL(SET_COUNTER, db_text("is-copy"), db_int(0)), NULL, err));
    return txn_commit(&txn, err);
}

typedef struct Listing {
    MarkerName like;
    VEC(MarkerName) names;
    Arena *arena;
} Listing;

static Status note_marker(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Listing *listing = context;
    MarkerName name;
    if (marker_name_parse(object->location, listing->arena, &name) &&
        name.catalog_id == listing->like.catalog_id && text_equal(name.home, listing->like.home) &&
        text_equal(name.subject, listing->like.subject))
        VEC_PUSH(listing->arena, listing->names, name);
    return OK;
}

// The subject's markers in that home, and then the lineage, which is thus no older than they are.
static Status list_like(Catalog *catalog, MarkerName name, Arena *arena, Listing *out,
                        Lineage *out_now, Error *err)
{
    *out = (Listing){.like = name, .arena = arena};
    TRY(store_list(catalog->storage.store, location_join(name.home, MARKER_FOLDER, arena),
                   note_marker, out, err));
    return scribe_read_lineage(catalog->db, out_now, err);
}

static Witness keep_newer(Scribe *scribe, Witness seen)
{
    LOCKED(&scribe->mutex);
    if (seen.id > scribe->witness.id)
        scribe->witness = seen;
    return scribe->witness;
}

// A database can also go back while it is served, as one does that fails over to a lagging standby.
// It is then labelled as a copy, so that every process learns of it, now and at its next start.
static Status check_not_gone_back(Scribe *scribe, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Db *db = scribe->catalog->db;
    const Witness witness = keep_newer(scribe, (Witness){0});
    DbRows rows;
    TRY(db_read(
        db,
        SQL("SELECT (SELECT time_ms FROM journal WHERE id = $1), (SELECT min(id) FROM journal),"
            " (SELECT max(id) FROM journal),"
            " (SELECT time_ms FROM journal ORDER BY id DESC LIMIT 1), " COUNTER_LAST("is-copy"),
            db_int(witness.id)),
        &scratch, &rows, err));
    const DbValue *row = rows.items[0];
    const bool is_labelled = row[4].integer != 0, was_pruned = row[1].integer > witness.id;
    if (!is_labelled && (!witness.id || was_pruned || row[0].integer == witness.time_ms)) {
        keep_newer(scribe, (Witness){row[2].integer, row[3].integer});
        return OK;
    }
    if (!is_labelled)
        TRY(db_write(db, SQL(SET_COUNTER, db_text("is-copy"), db_int(1)), NULL, err));
    return FAIL(err, ERR_CONFLICT, GONE_BACK);
}

static Status check_current(Scribe *scribe, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Catalog *catalog = scribe->catalog;
    Listing listing;
    Lineage now;
    TRY(check_not_gone_back(scribe, err));
    if (atomic_load(&scribe->is_current))
        return OK;
    TRY(scribe_read_lineage(catalog->db, &now, err));
    const char *home = marker_home(catalog->warehouse, &scratch);
    TRY(list_like(catalog, (MarkerName){home, JOURNAL_SUBJECT, now.catalog_id, 0}, &scratch,
                  &listing, &now, err));
    // Commits since the start prove nothing, unless another server has vouched for the database.
    if (scribe->at_start.catalog_id && scribe->at_start.marked == now.marked)
        now = scribe->at_start;
    for (size_t i = 0; i < listing.names.count; i++) {
        if (listing.names.items[i].sequence > now.sequence)
            return FAIL(err, ERR_CONFLICT,
                        "the catalog database is older than the warehouse, whose newer files would "
                        "look like orphans: move it away, and pass it to `frazil restore`");
    }
    atomic_store(&scribe->is_current, true);
    return OK;
}

// Deletes the subject's markers below this one, and any with a number that was never given out.
// Those in between are another server's.
static Status clean_below(Catalog *catalog, MarkerName name, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Listing listing;
    const char *folder = location_join(name.home, MARKER_FOLDER, &scratch);
    Lineage now;
    Strings files = {0};
    TRY(list_like(catalog, name, &scratch, &listing, &now, err));
    for (size_t i = 0; i < listing.names.count; i++) {
        const MarkerName other = listing.names.items[i];
        if (other.sequence < name.sequence || other.sequence > now.sequence)
            VEC_PUSH(&scratch, files, marker_file(other, &scratch));
    }
    return reclaim_markers(catalog->storage.store, folder, files, err);
}

static Status replace(Catalog *catalog, MarkerName name, const Marker *marker, Error *err)
{
    TRY(marker_write(catalog->storage.store, name, marker, err));
    return clean_below(catalog, name, err);
}

static Status describe_catalog(Db *db, Arena *arena, Marker *out, Error *err)
{
    Refs refs;
    TRY(ref_list((Source){.db = db}, arena, &refs, err));
    for (size_t i = 1; i < refs.count; i++)
        VEC_PUSH(arena, out->refs, refs.items[i].name);
    return entry_list_all_but_tables((Source){.db = db}, arena, &out->entries, err);
}

// Leaves the location NULL where there is nothing to say.
static Status describe_table(Catalog *catalog, const char *uuid, Arena *arena, Marker *out,
                             Error *err)
{
    Table table;
    Dropped dropped;
    Entry entry;
    const Status status = catalog_load_table_by_uuid(catalog, MAIN_REF, uuid, arena, &table, err);
    if (status == ERR_NO_TABLE) {
        TRY(dropped_find(source_outside(catalog), uuid, arena, &dropped, err));
        if (!dropped.uuid || dropped.fate == FATE_PURGED || dropped.name.ref != MAIN_REF)
            return OK;
        *out = (Marker){.location = dropped.location,
                        .dropped_ms = dropped.dropped_ms,
                        .until_ms = dropped.until_ms,
                        .purge = dropped.fate == FATE_PURGING};
        entry = (Entry){.key = entry_key_of_table(&dropped.name),
                        .created_ms = dropped.created_ms,
                        .metadata_file = dropped.metadata_file,
                        .adopted = dropped.adopted};
    } else {
        Hold hold;
        TRY(status);
        TRY(hold_read(catalog->db, uuid, arena, &hold, err));
        out->unproven = hold.unproven;
        out->location = table.metadata->location;
        entry = (Entry){.key = entry_key_of_table(&table.name),
                        .created_ms = table.created_ms,
                        .metadata_file = table.metadata->file,
                        .adopted = table.adopted};
    }
    entry.uuid = uuid;
    if (entry.metadata_file)
        VEC_PUSH(arena, out->entries, entry);
    return OK;
}

// A row of `markers` that is due.
typedef struct Due {
    const char *subject, *home;
    int64_t change, failures;
    bool has_failed;
    Arena arena;
} Due;

typedef struct Batch {
    Catalog *catalog;
    Lineage lineage; // Read before any subject, so that each marker shows at least that much.
    Due items[BATCH_SIZE];
} Batch;

static Status mark(const Batch *batch, Due *due, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Catalog *catalog = batch->catalog;
    MarkerName name = {NULL, due->subject, batch->lineage.catalog_id, batch->lineage.sequence};
    Marker marker = {0};
    const bool is_catalogs = text_equal(due->subject, CATALOG_SUBJECT);
    if (is_catalogs || text_equal(due->subject, JOURNAL_SUBJECT)) {
        name.home = marker_home(catalog->warehouse, &scratch);
        if (is_catalogs)
            TRY(describe_catalog(catalog->db, &scratch, &marker, err));
        return replace(catalog, name, &marker, err);
    }
    TRY(describe_table(catalog, due->subject, &scratch, &marker, err));
    if (!marker.location)
        return OK;
    const char *home = name.home = marker_home(marker.location, &due->arena);
    TRY(replace(catalog, name, &marker, err));
    if (text_equal(due->home, home))
        return OK;
    // Its earlier locations hold files of its own, and a backup may know it only by one of those.
    Strings homes;
    TRY(locations_owned_by(source_outside(catalog), due->subject, &scratch, &homes, err));
    if (!homes.count && due->home)
        VEC_PUSH(&scratch, homes, due->home);
    for (size_t i = 0; i < homes.count; i++) {
        name.home = homes.items[i];
        if (!text_equal(name.home, home))
            TRY(replace(catalog, name, &marker, err));
    }
    due->home = home;
    return OK;
}

static Status mark_one(void *context, size_t at, Error *err)
{
    Batch *batch = context;
    Due *due = &batch->items[at];
    due->has_failed = mark(batch, due, err) != OK;
    if (due->has_failed)
        log_warning("the marker of %s is out of date: %s", due->subject, err->message);
    return OK;
}

static Status record(Txn *txn, const Due *due, Error *err)
{
    const int64_t rest_ms = MIN(SECOND_MS << MIN(due->failures, 20), RETRY_MAX_MS);
    return txn_execute(
        txn,
        due->has_failed
            ? SQL("UPDATE markers SET failures = failures + 1, due_ms = $2 WHERE uuid = $1",
                  db_text(due->subject), db_int(clock_now_ms() + rest_ms))
            : SQL("UPDATE markers SET failures = 0, location = $2,"
                  " due_ms = CASE WHEN change = $3 THEN NULL ELSE due_ms END WHERE uuid = $1",
                  db_text(due->subject), db_text(due->home), db_int(due->change)),
        NULL, err);
}

// Writes the markers of up to BATCH_SIZE rows that read_due() gave.
static Status mark_batch(Catalog *catalog, const DbValue *const *rows, size_t count, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Batch *batch = ARENA_NEW(&scratch, Batch);
    batch->catalog = catalog;
    TRY(scribe_read_lineage(catalog->db, &batch->lineage, err));
    for (size_t i = 0; i < count; i++) {
        batch->items[i] = (Due){.subject = rows[i][0].text,
                                .home = rows[i][1].text,
                                .change = rows[i][2].integer,
                                .failures = rows[i][3].integer};
        arena_tie(&batch->items[i].arena, &scratch);
    }
    TRY(parallel_for_io(count, mark_one, batch, err));
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    for (size_t i = 0; i < count; i++)
        TRY(record(&txn, &batch->items[i], err));
    return txn_commit(&txn, err);
}

static Status read_due(Db *db, int64_t due_ms, Arena *arena, DbRows *out, Error *err)
{
    return db_read(db,
                   SQL("SELECT uuid, location, change, failures FROM markers WHERE due_ms <= $1",
                       db_int(due_ms)),
                   arena, out, err);
}

static Status is_behind(Source source, const char *uuid, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(source_query(
        source,
        SQL("SELECT 1 FROM markers WHERE uuid = $1 AND due_ms IS NOT NULL UNION ALL"
            " SELECT 1 FROM journal WHERE id > " COUNTER_LAST("marked") " AND uuid = $1",
            db_text(uuid)),
        &scratch, &rows, err));
    *out = rows.count > 0;
    return OK;
}

// On the cleaner's thread, which is to the scribe's as a second server is.
static Status mark_before_deletion(void *context, const char *uuid, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Scribe *scribe = context;
    Catalog *catalog = scribe->catalog;
    bool lags = false;
    TRY(check_current(scribe, err));
    if (uuid)
        TRY(is_behind(source_outside(catalog), uuid, &lags, err));
    if (!lags)
        return OK;
    Batch *batch = ARENA_NEW(&scratch, Batch);
    batch->catalog = catalog;
    batch->items[0].subject = uuid;
    arena_tie(&batch->items[0].arena, &scratch);
    TRY(scribe_read_lineage(batch->catalog->db, &batch->lineage, err));
    TRY_WITH(mark(batch, &batch->items[0], err), err, "the table's marker is out of date");
    return OK;
}

// A purge leaves the files in the table's earlier locations, whose markers lead to one that is now
// gone. They come to say that it was dropped, so that no recovery takes those files for the table.
static Status close_earlier_homes(Catalog *catalog, const Dropped *dropped, MarkerName last,
                                  Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Marker marker = {.dropped_ms = dropped->dropped_ms, .purge = true};
    Strings homes;
    TRY(dropped_folders(source_outside(catalog), dropped->uuid, &scratch, &homes, err));
    for (size_t i = 0; i < homes.count; i++) {
        if (text_equal(homes.items[i], last.home))
            continue;
        MarkerName name = last, beyond = last;
        name.home = beyond.home = homes.items[i];
        beyond.sequence++;
        // The operator may have taken its root away since.
        const Status status = clean_below(catalog, beyond, err);
        TRY(status == ERR_FORBIDDEN ? OK : status);
        if (status != OK || text_starts_with(name.home, last.home))
            continue;
        marker.location = marker.location ? marker.location : name.home;
        TRY(marker_write(catalog->storage.store, name, &marker, err));
    }
    return OK;
}

// A table whose files stay keeps its last marker, so that no older backup brings it back.
static Status let_go(Catalog *catalog, const Dropped *dropped, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Lineage now;
    Dropped still;
    bool lags;
    if (dropped->fate == FATE_PURGED) { // One may have been written while the purge ran.
        const char *home = marker_home(dropped->location, &scratch);
        TRY(scribe_read_lineage(catalog->db, &now, err));
        TRY(clean_below(catalog,
                        (MarkerName){home, dropped->uuid, now.catalog_id, now.sequence + 1}, err));
        TRY(close_earlier_homes(catalog, dropped,
                                (MarkerName){home, dropped->uuid, now.catalog_id, now.sequence},
                                err));
        if (reclaim_named_folder(home, dropped->uuid))
            store_prune(catalog->storage.store, home);
    }
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(dropped_find(source_inside(&txn), dropped->uuid, &scratch, &still, err));
    TRY(is_behind(source_inside(&txn), dropped->uuid, &lags, err));
    if (lags || still.dropped_ms != dropped->dropped_ms)
        return OK;
    TRY(txn_execute(&txn, SQL("DELETE FROM markers WHERE uuid = $1", db_text(dropped->uuid)), NULL,
                    err));
    TRY(hold_lift(&txn, dropped->uuid, err));
    TRY(dropped_forget(&txn, dropped->uuid, err));
    return txn_commit(&txn, err);
}

// Returns whether it is to stop.
static bool rest(Scribe *scribe, int64_t duration_ms)
{
    LOCKED(&scribe->mutex);
    if (!scribe->stopping && duration_ms)
        clock_wait_ms(&scribe->stopped, &scribe->mutex, duration_ms);
    return scribe->stopping;
}

static Status catch_up(Scribe *scribe, bool is_last, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Catalog *catalog = scribe->catalog;
    DroppedTables spent = {0};
    const int64_t started_ms = clock_steady_ms();
    TRY(check_current(scribe, err));
    TRY(take_in(catalog->db, err));
    DbRows due;
    TRY(read_due(catalog->db, is_last ? NEVER_MS : clock_now_ms(), &scratch, &due, err));
    for (size_t first = 0; first < due.count; first += BATCH_SIZE) {
        if (!is_last && rest(scribe, 0))
            return OK;
        if (is_last && clock_steady_ms() - started_ms > FLUSH_MS)
            return FAIL(err, ERR_UNAVAILABLE, "some wait for the next start");
        TRY(mark_batch(catalog, due.items + first, MIN(BATCH_SIZE, due.count - first), err));
    }
    if (!is_last)
        TRY(dropped_list_spent(catalog->db, &scratch, &spent, err));
    for (size_t i = 0; i < spent.count && !rest(scribe, 0); i++) {
        if (let_go(catalog, &spent.items[i], err) != OK)
            log_warning("forgetting dropped table %s: %s", spent.items[i].uuid, err->message);
    }
    return OK;
}

static void *work(void *context)
{
    Scribe *scribe = context;
    parallel_enter_background(); // So that no commit waits for a thread that a marker has.
    for (bool is_last = false; !is_last;) {
        Error err;
        is_last = rest(scribe, scribe->delay_ms);
        if (catch_up(scribe, is_last, &err) != OK)
            log_warning("writing markers: %s", err.message);
    }
    return NULL;
}

static void scribe_free(Scribe *scribe)
{
    pthread_cond_destroy(&scribe->stopped);
    pthread_mutex_destroy(&scribe->mutex);
    free(scribe);
}

Status scribe_open(Catalog *catalog, int64_t delay_ms, Scribe **out, Error *err)
{
    Lineage lineage;
    TRY(scribe_read_lineage(catalog->db, &lineage, err));
    if (lineage.is_copy)
        return FAIL(err, ERR_CONFLICT,
                    "the catalog database is a backup, has lost commits or has moved to "
                    "PostgreSQL. Newer files "
                    "would look like "
                    "orphans to it: move it away, and pass it to `frazil restore`");
    if (!lineage.catalog_id)
        TRY(db_write(catalog->db,
                     SQL("INSERT INTO counters (name, last) VALUES ('catalog-id', $1)"
                         " ON CONFLICT (name) DO UPDATE SET last = $1 WHERE counters.last = 0",
                         db_int(random_id())),
                     NULL, err));
    Scribe *scribe = heap_alloc(1, sizeof *scribe);
    *scribe = (Scribe){.catalog = catalog, .delay_ms = delay_ms, .is_current = !lineage.catalog_id};
    pthread_mutex_init(&scribe->mutex, NULL);
    pthread_cond_init(&scribe->stopped, NULL);
    const Status status = check_current(scribe, err);
    if (status == ERR_CONFLICT) {
        scribe_free(scribe);
        return status;
    }
    scribe->at_start = lineage;
    // Neither a store that is down nor a full disk must keep readers out.
    if (status != OK || take_in(catalog->db, err) != OK)
        log_warning("writing markers: %s", err->message);
    if (pthread_create(&scribe->thread, NULL, work, scribe) != 0) {
        scribe_free(scribe);
        return FAIL(err, ERR_UNAVAILABLE, "cannot start the thread that writes markers");
    }
    catalog_subscribe(catalog,
                      (CatalogListener){.consent = mark_before_deletion, .context = scribe});
    *out = scribe;
    return OK;
}

static void tell_to_stop(Scribe *scribe)
{
    LOCKED(&scribe->mutex);
    scribe->stopping = true;
    pthread_cond_signal(&scribe->stopped);
}

void scribe_close(Scribe *scribe)
{
    if (!scribe)
        return;
    tell_to_stop(scribe);
    pthread_join(scribe->thread, NULL);
    scribe_free(scribe);
}
