#include "server/jobs/tending.h"

#include "base/log.h"
#include "base/parallel.h"
#include "base/ticker.h"
#include "server/jobs/rewriting.h"
#include "storage/index/secondary.h"

#include <stdlib.h>

#define REST_MS (2 * SECOND_MS)

struct Tending {
    Workshop *workshop;
    Ticker *ticker;
    atomic_bool cancel;
};

static Status tend_table(Tending *tending, const char *uuid, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Indexes *indexes = tending->workshop->indexes;
    Subject subject;
    TableView view;
    TRY(subject_load(tending->workshop, MAIN_REF, uuid, &scratch, &subject, err));
    if (!subject_has_services(&subject))
        return OK;
    TRY(subject_open_main(&subject, &view, err));
    IndexUpkeep upkeep = {.cancel = &tending->cancel};
    TRY(subject_share_index(&subject, &upkeep, err));
    const IndexViews views = index_views(&view, &scratch);
    for (size_t i = 0; i < views.count; i++) {
        IndexBacklog backlog;
        TRY(index_backlog(indexes, &views.items[i], &backlog, err));
        if (backlog.unindexed_files || backlog.wants_merge)
            TRY(index_maintain(indexes, &views.items[i], &upkeep, &scratch, &(IndexReport){0},
                               err));
    }
    return OK;
}

static void tend(void *context)
{
    SCOPED(arena_release) Arena scratch = {0};
    Tending *tending = context;
    parallel_enter_background();
    const Strings uuids = indexes_take_wanted(tending->workshop->indexes, &scratch);
    for (size_t i = 0; i < uuids.count && !atomic_load(&tending->cancel); i++) {
        Error err;
        const Status status = tend_table(tending, uuids.items[i], &err);
        if (status != OK && status != ERR_NO_TABLE && status != ERR_CANCELLED)
            log_warning("tending the index of table %s: %s", uuids.items[i], err.message);
    }
}

Status tending_open(Workshop *workshop, Tending **out, Error *err)
{
    Tending *tending = heap_alloc(1, sizeof *tending);
    tending->workshop = workshop;
    const Status status = ticker_start(REST_MS, tend, tending, &tending->ticker, err);
    if (status == OK)
        *out = tending;
    else
        free(tending);
    return status;
}

void tending_close(Tending *tending)
{
    if (!tending)
        return;
    atomic_store(&tending->cancel, true);
    ticker_stop(tending->ticker);
    free(tending);
}
