// Keeps the record index's backlog near zero, so that lookups seldom have to read a file first.
#include "server/jobs/service.h"
#include "server/reclaim/reclaim.h"

#include <inttypes.h>

#define NO_KEY "the table has no identifier fields"

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)last;
    (void)look;
    const Metadata *metadata = subject->table.metadata;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = NO_KEY};
    if (!metadata->schema->key_ids.count)
        return OK;
    TableView view;
    IndexBacklog backlog;
    TRY(view_open(&subject->workshop->catalog->storage, metadata,
                  metadata_head(metadata, MAIN_BRANCH), subject->arena, &view, err));
    TRY(index_backlog(subject->workshop->indexes, &view, &backlog, err));
    if (backlog.unindexed_files || backlog.wants_merge)
        out->run_ms = subject->now_ms;
    out->reason =
        backlog.unindexed_files
            ? arena_printf(subject->arena, "unindexed files: %" PRId64, backlog.unindexed_files)
        : backlog.wants_merge ? "segments have accumulated"
                              : "every file is indexed";
    return OK;
}

static Status run(Run *run, Error *err)
{
    Subject subject;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, &subject, err));
    if (!subject.table.metadata->schema->key_ids.count) {
        json_put_text(run->result, "note", NO_KEY);
        return OK;
    }
    TableView view;
    TRY(run_open_view(run, &subject, &view, err));
    if (run->job.options.dry_run) {
        IndexBacklog backlog;
        TRY(index_backlog(run->workshop->indexes, &view, &backlog, err));
        run_add_count(run, "indexed-files", backlog.unindexed_files);
        return OK;
    }

    // Segments are stored only where we may later delete them.
    const bool may_store = !reclaim_obstacle(&subject.table, &subject.settings);
    IndexReport report = {0};
    const Status status = index_maintain(run->workshop->indexes, &view, may_store, &run->cancel,
                                         &run->arena, &report, err);
    reclaim_discard(run->workshop->catalog->db, run->job.uuid, report.obsolete);
    run_add_count(run, "indexed-files", report.indexed_files);
    run_add_count(run, "indexed-rows", report.indexed_rows);
    run_add_count(run, "merged-segments", report.merged_segments);
    return status;
}

const Service index_service = {.name = "index", .assess = assess, .run = run};
