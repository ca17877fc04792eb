// Keeps a table's Delta log (storage/formats/mirror.h) in step with its snapshots, and removes the
// log once the table no longer asks for one.
#include "base/log.h"
#include "base/text.h"
#include "server/catalog/locations.h"
#include "server/jobs/mirror_report.h"
#include "server/jobs/rewriting.h"
#include "server/reclaim/mirrors.h"
#include "server/timeline/archive.h"
#include "server/timeline/history.h"
#include "storage/formats/mirror_step.h"
#include "storage/formats/mirror_trim.h"
#include "storage/formats/source.h"

#include <inttypes.h>

#define NOT_ASKED_FOR "frazil.mirror is not set"

static const char *standing_of(const MirrorReport *report, Arena *arena)
{
    return report->obstacle
               ? arena_printf(arena, "the table is not mirrored: %s", report->obstacle)
               : arena_printf(arena, "version %" PRId64 " of the Delta log is the table as it is",
                              report->version);
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    const Metadata *metadata = subject->table.metadata;
    const MirrorReport report = mirror_report_read(last, subject->arena);
    const bool is_on = subject->settings.mirror;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = NOT_ASKED_FOR};
    if (!is_on && (!last || (report.is_complete && report.version < 0)))
        return OK;
    int64_t released_ms;
    TRY(reclaim_last_released(subject->workshop->catalog->db, metadata->uuid, &released_ms, err));
    const bool may_delete = !reclaim_obstacle(&subject->table, &subject->settings);
    const bool is_behind = !text_equal(report.metadata_file, metadata->file);
    if (is_behind || (may_delete && report.cleared_ms < released_ms))
        *out = (Verdict){.run_ms = subject->now_ms,
                         .reason = !is_on      ? "the mirror has been turned off"
                                   : is_behind ? "the table has changed"
                                               : "files wait for the Delta log to let go of them"};
    if (out->run_ms == NEVER_MS)
        out->reason = standing_of(&report, subject->arena);
    return OK;
}

typedef struct Mirroring {
    Run *run;
    Subject subject;
    MirrorSite site;
    MirrorReport last;
    MirrorLog *log;
    Bytes cache_key;
} Mirroring;

// ---- What the log asks of the server ----

static Status may_write(void *context, Error *err)
{
    Run *run = ((Mirroring *)context)->run;
    if (atomic_load(&run->cancel))
        return FAIL(err, ERR_CANCELLED, "the job was stopped");
    return db_check_fence(run->workshop->catalog->db, err);
}

static Status erase(void *context, Strings files, Error *err)
{
    const Mirroring *mirroring = context;
    return reclaim_mirror_log(mirroring->run->workshop->catalog, mirroring->site.table_uuid,
                              mirroring->site.location, files, err);
}

static Status discard(void *context, Strings files, Error *err)
{
    const Run *run = ((Mirroring *)context)->run;
    return reclaim_mirror_vectors(run->workshop->catalog->db, run->job.uuid, files, err);
}

static void report_progress(void *context, int64_t done, int64_t total)
{
    run_report_progress(((Mirroring *)context)->run, done, total);
}

static Status find_snapshot(const void *context, int64_t id, Arena *arena, const Snapshot **out,
                            Error *err)
{
    const Subject *subject = context;
    return history_find(subject->workshop->catalog->db, &subject->table, id, arena, out, err);
}

// ---- The job ----

static Status load_table(Mirroring *mirroring, Error *err)
{
    Run *run = mirroring->run;
    Subject *subject = &mirroring->subject;
    Catalog *catalog;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, subject, err));
    TRY(subject_confine(subject, &catalog, err));
    const char *location = source_folder(subject->table.metadata->location, &run->arena);
    if (mirroring->site.location && !text_equal(location, mirroring->site.location))
        return FAIL(err, ERR_CONFLICT, "the table has just moved");
    const bool may_delete = !reclaim_obstacle(&subject->table, &subject->settings);
    mirroring->site =
        (MirrorSite){.store = catalog->storage.store,
                     .location = location,
                     .table_uuid = run->job.uuid,
                     .checkpoint_interval = subject->settings.mirror_checkpoint_interval,
                     .may_write = may_write,
                     .erase = may_delete ? erase : NULL,
                     .discard = may_delete ? discard : NULL,
                     .context = mirroring};
    return OK;
}

// The cache has the log only between jobs that succeed, and a process runs one such at a time.
// Work that was cut short, here or elsewhere, may have left gaps that only a listing shows.
static Status open_log(Mirroring *mirroring, Error *err)
{
    Run *run = mirroring->run;
    Catalog *catalog = run->workshop->catalog;
    const MirrorReport last = mirroring->last;
    mirroring->cache_key = bytes_of(
        arena_printf(&run->arena, "mirror %s %s", run->job.uuid, mirroring->site.location));
    MirrorLog *log =
        (MirrorLog *)cache_get(catalog->storage.cache, mirroring->cache_key, &run->arena);
    cache_remove(catalog->storage.cache, mirroring->cache_key);
    if (log && last.is_complete && log->version >= last.oldest && run->job.attempt == 1 &&
        !run->job.options.full) {
        const Status status = mirror_log_catch_up(log, &mirroring->site, err);
        if (status != ERR_CONFLICT) {
            mirror_log_forget(log, last.oldest);
            mirroring->log = log;
            return status;
        }
    }
    return mirror_log_load(&mirroring->site, !run->job.options.dry_run, &run->arena,
                           &mirroring->log, err);
}

static Status advance(Mirroring *mirroring, Error *err)
{
    Run *run = mirroring->run;
    const Subject *subject = &mirroring->subject;
    MirrorLog *log = mirroring->log;
    Route route;
    TRY(mirror_route(subject->table.metadata, &log->mark, (SnapshotFinder){find_snapshot, subject},
                     &run->arena, &route, err));
    if (run->job.options.dry_run) {
        const Snapshot *first = route.items[0].snapshot;
        const bool stays = snapshot_id_of(first) == log->mark.snapshot_id;
        run_add_count(run, "pending-snapshots", (int64_t)route.count - stays);
        return OK;
    }
    TableView head;
    MirrorWalk walk = {.log = log,
                       .site = &mirroring->site,
                       .head = &head,
                       .judges_afresh = run->job.requested,
                       .report = report_progress};
    TRY(subject_open_main(subject, &head, err));
    TRY(find_snapshot(subject, log->mark.snapshot_id, &run->arena, &walk.start, err));
    const int64_t version = log->version;
    TRY(mirror_walk(&walk, route, err));
    run_add_count(run, "added-versions", log->version - version);
    return OK;
}

// An archived snapshot keeps its position until it expires, and they expire from the lowest.
static Status is_retained(const Subject *subject, int64_t lowest, MirrorOrigin *origin, bool *out,
                          Error *err)
{
    *out = !origin->is_lost &&
           (origin->snapshot_id == NO_SNAPSHOT || (lowest && origin->place >= lowest) ||
            mirror_is_edition(metadata_snapshot(subject->table.metadata, origin->snapshot_id),
                              origin->edition));
    if (*out || origin->is_lost)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Archived archived;
    TRY(archive_find(subject->workshop->catalog->db, &subject->table, origin->snapshot_id, &scratch,
                     &archived, err));
    *out = mirror_is_edition(archived.snapshot, origin->edition);
    origin->place = *out ? archived.position : 0;
    return OK;
}

// A log has no gaps, so all go up to the last version whose snapshot has expired.
static Status trim(Mirroring *mirroring, Error *err)
{
    const Subject *subject = &mirroring->subject;
    MirrorLog *log = mirroring->log;
    Archived lowest;
    TRY(archive_oldest(subject->workshop->catalog->db, &subject->table, subject->arena, &lowest,
                       err));
    size_t gone = log->origins.count;
    for (bool stays = true; gone && stays; gone -= stays)
        TRY(is_retained(subject, lowest.position, &log->origins.items[gone - 1], &stays, err));
    const int64_t oldest = log->oldest;
    if (gone)
        TRY(mirror_trim(log, &mirroring->site, oldest + (int64_t)gone, err));
    run_add_count(mirroring->run, "removed-versions", log->oldest - oldest);
    return OK;
}

static Status stop(const Mirroring *mirroring, MirrorLog *log, const MirrorSite *site,
                   const char *why, Error *err)
{
    const MirrorMark mark = {.time_ms = mirroring->subject.now_ms,
                             .snapshot_id = log->mark.snapshot_id,
                             .logged_ms = log->mark.logged_ms,
                             .obstacle = why};
    return mirror_log_stop(log, site, &mark, err);
}

// A log at a location that the table has left would go stale. Nothing is deleted there.
static Status stop_former_logs(Mirroring *mirroring, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorSite site = mirroring->site;
    site.erase = site.discard = NULL;
    Strings folders;
    TRY(locations_owned_by(source_outside(mirroring->run->workshop->catalog), site.table_uuid,
                           &scratch, &folders, err));
    for (size_t i = 0; i < folders.count; i++) {
        site.location = source_folder(folders.items[i], &scratch);
        if (text_equal(site.location, mirroring->site.location))
            continue;
        MirrorLog *log;
        const Status status = mirror_log_load(&site, true, &scratch, &log, err);
        if (status != ERR_EXISTS && status != ERR_FORBIDDEN)
            TRY(status == OK ? stop(mirroring, log, &site, "the table has moved", err) : status);
    }
    return OK;
}

// Readers are turned away first, since the log may have to stay, or go in several steps.
static Status turn_off(Mirroring *mirroring, Error *err)
{
    MirrorLog *log = mirroring->log;
    TRY(stop(mirroring, log, &mirroring->site, NOT_ASKED_FOR, err));
    if (!mirroring->site.erase)
        return OK;
    TRY(mirror_remove(&mirroring->site, err));
    run_add_count(mirroring->run, "removed-versions", (int64_t)log->origins.count);
    mirroring->log = NULL;
    return OK;
}

// The job fails, and is tried again. Until then, readers must not take an older head for this one.
static void stop_if_stale(Mirroring *mirroring, const Error *cause)
{
    MirrorLog *log = mirroring->log;
    const Snapshot *head = metadata_head(mirroring->subject.table.metadata, MAIN_BRANCH);
    Error err;
    if (snapshot_id_of(head) != log->mark.snapshot_id &&
        stop(mirroring, log, &mirroring->site, cause->message, &err) != OK)
        log_warning("the Delta log of table %s stays behind: %s", mirroring->site.table_uuid,
                    err.message);
}

static Status work(Mirroring *mirroring, Error *err)
{
    // The table is read after the log, so that it is no older than any version there.
    TRY(open_log(mirroring, err));
    TRY(load_table(mirroring, err));
    const bool is_dry_run = mirroring->run->job.options.dry_run;
    if (!mirroring->subject.settings.mirror)
        return is_dry_run ? OK : turn_off(mirroring, err);
    const Status status = advance(mirroring, err);
    if (!is_dry_run && mirror_is_unreadable(status))
        stop_if_stale(mirroring, err);
    TRY(status);
    return mirroring->site.erase && !is_dry_run ? trim(mirroring, err) : OK;
}

static Status run(Run *run, Error *err)
{
    Catalog *catalog = run->workshop->catalog;
    Mirroring mirroring = {.run = run};
    MirrorReport report = {.version = -1, .snapshot_id = NO_SNAPSHOT};
    TRY(reclaim_last_released(catalog->db, run->job.uuid, &report.cleared_ms, err));
    TRY(load_table(&mirroring, err));
    JobHistory history;
    TRY(job_log_history(catalog->db, MAIN_REF, run->job.uuid, MIRROR_SERVICE, &run->arena, &history,
                        err));
    mirroring.last = mirror_report_read(history.last_ended, &run->arena);
    report.location = mirroring.site.location;
    if (!run->job.options.dry_run && !text_equal(report.location, mirroring.last.location))
        TRY(stop_former_logs(&mirroring, err));
    const Status status = work(&mirroring, err);
    if (status != ERR_EXISTS)
        TRY(status);
    const MirrorLog *log = status == OK ? mirroring.log : NULL;
    report.metadata_file = mirroring.subject.table.metadata->file;
    if (status == ERR_EXISTS)
        report.obstacle =
            arena_printf(&run->arena, "its location has another Delta log: %s", err->message);
    if (log) {
        report.version = log->version;
        report.oldest = log->oldest;
        report.obstacle = log->mark.obstacle;
        report.snapshot_id = mirror_mark_origin(&log->mark).snapshot_id;
        if (!mirroring.site.erase || run->job.options.dry_run)
            report.cleared_ms = NOT_CLEARED;
        if (!mirror_log_is_bloated(log))
            cache_put(catalog->storage.cache, mirroring.cache_key, log);
    }
    if (mirroring.subject.settings.mirror && report.obstacle && !mirroring.last.obstacle)
        log_warning("table %s is not mirrored: %s", table_name_shown(&run->job.table, &run->arena),
                    report.obstacle);
    mirror_report_write(&report, run->result);
    return OK;
}

const Service mirror_service = {
    .name = MIRROR_SERVICE, .is_routine = true, .needs_main = true, .assess = assess, .run = run};
