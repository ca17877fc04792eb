// Keeps the backlog of a table's indexes near zero, so that lookups seldom have to read a file
// first.
#include "server/jobs/rewriting.h"
#include "server/reclaim/reclaim.h"
#include "storage/index/secondary.h"

#include <inttypes.h>

#define NO_KEY "the table has no identifier fields"

// A file that several indexes lack counts once for each.
static Status sum_backlogs(Indexes *indexes, IndexViews views, IndexBacklog *out, Error *err)
{
    *out = (IndexBacklog){0};
    for (size_t i = 0; i < views.count; i++) {
        IndexBacklog one;
        TRY(index_backlog(indexes, &views.items[i], &one, err));
        out->unindexed_files += one.unindexed_files;
        out->unindexed_rows += one.unindexed_rows;
        out->wants_merge |= one.wants_merge;
    }
    return OK;
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)last;
    (void)look;
    const Metadata *metadata = subject->table.metadata;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = NO_KEY};
    if (!index_any(metadata))
        return OK;
    TableView view;
    IndexBacklog backlog;
    TRY(subject_open_main(subject, &view, err));
    TRY(sum_backlogs(subject->workshop->indexes, index_views(&view, subject->arena), &backlog,
                     err));
    backlog.wants_merge &= subject->table.sharing != SHARING_WITH_MAIN;
    if (backlog.unindexed_files || backlog.wants_merge)
        out->run_ms = subject->now_ms;
    out->total = backlog.unindexed_rows;
    out->reason =
        backlog.unindexed_files
            ? arena_printf(subject->arena, "unindexed files: %" PRId64, backlog.unindexed_files)
        : backlog.wants_merge ? "segments have accumulated"
                              : "every file is indexed";
    return OK;
}

typedef struct Progress {
    Run *run;
    int64_t done, total;
} Progress;

static void note_rows(void *context, int64_t rows)
{
    Progress *progress = context;
    progress->done = MIN(progress->done + rows, progress->total);
    run_report_progress(progress->run, progress->done, progress->total);
}

static Status maintain(Run *run, const TableView *view, const IndexUpkeep *upkeep, Error *err)
{
    IndexReport report = {0};
    const Status status =
        index_maintain(run->workshop->indexes, view, upkeep, &run->arena, &report, err);
    reclaim_discard(run->workshop->catalog->db, run->job.uuid, report.obsolete);
    run_add_count(run, "indexed-files", report.indexed_files);
    run_add_count(run, "indexed-rows", report.indexed_rows);
    run_add_count(run, "merged-segments", report.merged_segments);
    return status;
}

static Status run(Run *run, Error *err)
{
    Subject subject;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, &subject, err));
    if (!index_any(subject.table.metadata)) {
        json_put_text(run->result, "note", NO_KEY);
        return OK;
    }
    TableView view;
    IndexBacklog backlog;
    TRY(run_open_view(run, &subject, &view, err));
    const IndexViews views = index_views(&view, &run->arena);
    TRY(sum_backlogs(run->workshop->indexes, views, &backlog, err));
    if (run->job.options.dry_run) {
        run_add_count(run, "indexed-files", backlog.unindexed_files);
        return OK;
    }

    // Segments are stored only where we may later delete them.
    Progress progress = {.run = run, .total = backlog.unindexed_rows};
    IndexUpkeep upkeep = {.may_store = !reclaim_obstacle(&subject.table, &subject.settings),
                          .cancel = &run->cancel,
                          .on_rows = note_rows,
                          .context = &progress};
    TRY(subject_share_index(&subject, &upkeep, err));
    run_report_progress(run, 0, progress.total);
    Status first = OK; // A column that cannot be read must not hold up the other indexes.
    for (size_t i = 0; i < views.count && first != ERR_CANCELLED; i++) {
        Error later;
        const Status status = maintain(run, &views.items[i], &upkeep, first == OK ? err : &later);
        first = first == OK ? status : first;
    }
    return first;
}

const Service index_service = {
    .name = "index", .is_routine = true, .suits_branches = true, .assess = assess, .run = run};
