// Queues the files that writers left behind. It lists the whole table, so it runs seldom.
#include "server/jobs/service.h"
#include "server/reclaim/orphans.h"

#define FILES_LISTED_MAX 1000
#define SPREAD_SHARE 4 // Of the interval, over which tables that were made together are spread.
#define RETRY_SHARE 8

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    (void)err;
    const Table *table = &subject->table;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = reclaim_obstacle(table, &subject->settings)};
    if (out->reason)
        return OK;
    const int64_t interval_ms = subject->settings.clean_orphan_interval_ms;
    if (last) {
        const bool has_failed = last->state == JOB_FAILED;
        out->run_ms = clock_after(last->ended_ms, interval_ms / (has_failed ? RETRY_SHARE : 1));
        out->reason = has_failed ? "the last sweep failed" : "the periodic sweep";
        return OK;
    }
    uint64_t spread = 0; // The same on every server, unlike map_hash().
    for (const char *at = table->metadata->uuid; *at; at++)
        spread = spread * 131 + (unsigned char)*at;
    const int64_t wait_ms = MAX(interval_ms, subject->settings.clean_orphan_age_ms);
    out->run_ms = clock_after(clock_after(table->created_ms, wait_ms),
                              (int64_t)(spread % (uint64_t)(interval_ms / SPREAD_SHARE)));
    out->reason = "the first sweep";
    return OK;
}

static void report(void *run, int64_t listed, int64_t expected)
{
    run_report_progress(run, listed, expected);
}

static int by_location(const void *a, const void *b)
{
    return strcmp(((const ObjectInfo *)a)->location, ((const ObjectInfo *)b)->location);
}

static Status run(Run *run, Error *err)
{
    OrphanSearch search = {.dry_run = run->job.options.dry_run,
                           .cancel = &run->cancel,
                           .memory_budget = run_memory_budget(run) / 2,
                           .report = report,
                           .context = run};
    TRY(orphans_search(run->workshop->catalog, run->job.table.ref, run->job.uuid, &run->arena,
                       &search, err));
    VEC_SORT(search.orphans, by_location);
    json_t *files = json_array();
    int64_t size = 0;
    for (size_t i = 0; i < search.orphans.count; i++) {
        const ObjectInfo *orphan = &search.orphans.items[i];
        size += orphan->size;
        if (i < FILES_LISTED_MAX)
            json_array_append_new(files, json_pack("{sosI}", "file", json_text(orphan->location),
                                                   "bytes", (json_int_t)orphan->size));
    }
    run_add_count(run, "listed-files", search.listed_files);
    run_add_count(run, "orphan-files", (int64_t)search.orphans.count);
    run_add_count(run, "orphan-bytes", size);
    if (search.left_files)
        run_add_count(run, "left-for-later", search.left_files);
    if (search.expired_snapshots)
        run_add_count(run, "expired-snapshots", search.expired_snapshots);
    if (search.obstacle)
        json_put_text(run->result, "note",
                      arena_printf(&run->arena, "nothing is queued: %s", search.obstacle));
    if (search.dry_run)
        json_put(run->result, "files", files);
    else
        json_decref(files);
    return OK;
}

const Service orphans_service = {.name = "orphans", .can_wait = true, .assess = assess, .run = run};
