#include "server/jobs/rewriting.h"

#include "server/reclaim/reclaim.h"

#include <inttypes.h>

static Status hold_file(void *context, const char *location, Error *err)
{
    const Run *run = context;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(run->workshop->catalog->db, &txn, err));
    TRY(reclaim_hold(&txn, run->job.uuid, run->job.id, location, err));
    return txn_commit(&txn, err);
}

Status bench_open(Run *run, Arena *arena, Bench *out, Error *err)
{
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, arena, &out->subject, err));
    if (!run->job.requested && !subject_has_services(&out->subject))
        return FAIL(err, ERR_CANCELLED, "services were turned off");
    TRY(run_open_view(run, &out->subject, &out->view, err));
    out->output = (Output){out->view.storage.store, out->view.metadata, out->subject.settings,
                           hold_file, run};
    out->tools = (RewriteTools){.output = &out->output,
                                .view = &out->view,
                                .cancel = &run->cancel,
                                .memory = run_memory_budget(run),
                                .spill_folder = run->workshop->spill_folder};
    return OK;
}

Arena *run_new_arena(Run *run)
{
    Arena *arena = ARENA_NEW(&run->arena, Arena);
    arena_tie(arena, &run->arena);
    return arena;
}

Status subject_open_main(const Subject *subject, TableView *out, Error *err)
{
    const Metadata *metadata = subject->table.metadata;
    Catalog *catalog;
    TRY(subject_confine(subject, &catalog, err));
    return view_open(&catalog->storage, metadata, metadata_head(metadata, MAIN_BRANCH),
                     subject->arena, out, err);
}

void run_report_commit(Run *run, int64_t snapshot_id, const FileTotals *removed,
                       const FileTotals *added)
{
    run_add_count(run, "removed-delete-files", removed->delete_files);
    run_add_count(run, "removed-bytes", removed->size);
    run_add_count(run, "added-data-files", added->data_files);
    run_add_count(run, "added-delete-files", added->delete_files);
    run_add_count(run, "added-bytes", added->size);
    run_add_count(run, "written-rows", added->records);
    if (snapshot_id)
        json_put_text(run->result, "snapshot-id",
                      arena_printf(&run->arena, "%" PRId64, snapshot_id));
}
