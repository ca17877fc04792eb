#include "server/jobs/records.h"

#include "server/jobs/delegation.h"
#include "server/jobs/faults.h"
#include "server/jobs/job_log.h"
#include "server/jobs/schedule.h"

static Status forget_table(Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    TRY(job_log_cancel_table(txn, ref, uuid, err));
    TRY(delegation_forget_table(txn, ref, uuid, err));
    return schedule_remove(txn, ref, uuid, err);
}

static Status forget_branch(Txn *txn, int64_t ref, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings uuids;
    TRY(schedule_list(txn, ref, &scratch, &uuids, err));
    for (size_t i = 0; i < uuids.count; i++)
        TRY(forget_table(txn, ref, uuids.items[i], err));
    return faults_forget_branch(txn, ref, err);
}

static Status record_change(void *unused, Txn *txn, const TableEvent *event, Error *err)
{
    (void)unused;
    if (event->ref != MAIN_REF) // Main deletes what a branch releases, and tidies the index.
        TRY(schedule_wake(txn, MAIN_REF, event->uuid, err));
    if (!event->after)
        return forget_table(txn, event->ref, event->uuid, err);
    if (event->kind == TABLE_CREATED || event->ref != MAIN_REF)
        TRY(schedule_add(txn, event->ref, event->uuid, err));
    return event->kind == TABLE_CREATED ? OK : schedule_wake(txn, event->ref, event->uuid, err);
}

void records_subscribe(Catalog *catalog)
{
    catalog_subscribe(catalog, (CatalogListener){.record = record_change,
                                                 .reconsider = schedule_wake,
                                                 .leave = forget_branch});
}
