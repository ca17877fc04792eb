#include "server/timeline/feed.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/timeline/feed_range.h"
#include "server/timeline/history.h"
#include "storage/changes/netting.h"
#include "storage/changes/survivors.h"
#include "storage/column/evolution.h"

#include <inttypes.h>

struct Feed {
    Db *db;
    const Table *table;
    FeedOptions options;
    FeedRange range;
    Type type;
    const Schema *keyed; // The schema whose key pairs the rows.
    TableView blank;     // With no snapshot.
    const FileSet *near; // The set that was read last. The next mostly shares its manifests.
    size_t next_stage;

    // The stage that is being read. Rows that can only be of one kind need no netting.
    Arena stage_arena;
    const Stage *stage;
    DiffScan *scan;
    RowOp scan_op;
    Netting *netting;
    const TableView *end; // For looking keys up; NULL until one needs it.

    Column *rows;
    Buffer ops;
};

// The past may be from before the table had its key.
static const Schema *choose_key(const Schema *schema, const Schema *current)
{
    for (size_t i = 0; i < current->key_ids.count; i++) {
        const Field *then = type_find_in_structs(&schema->type, current->key_ids.items[i]);
        const Field *now = type_find_in_structs(&current->type, current->key_ids.items[i]);
        if (!then || !now || then->type.kind != now->type.kind)
            return schema;
    }
    return schema->key_ids.count ? schema : current;
}

static void feed_close(void *handle)
{
    Feed *feed = handle;
    arena_release(&feed->stage_arena);
    shared_release(feed->near);
    buffer_free(&feed->ops);
}

Status feed_open(Catalog *catalog, const Table *table, const FeedOptions *options, Arena *arena,
                 Feed **out, Error *err)
{
    Feed *feed = ARENA_NEW(arena, Feed);
    *feed = (Feed){.db = catalog->db, .table = table, .options = *options};
    TRY(feed_range_find(catalog->db, table, options, arena, &feed->range, err));
    TRY(catalog_confine(catalog, table->metadata->uuid, arena, &catalog, err));
    TRY(view_open(&catalog->storage, table->metadata, NULL, arena, &feed->blank, err));
    feed->type = type_relaxed(&feed->range.schema->type, arena);
    feed->keyed = feed->blank.schema = choose_key(feed->range.schema, table->metadata->schema);
    feed->rows = column_in(arena, &feed->type);
    arena_defer(arena, feed_close, feed);
    *out = feed;
    return OK;
}

int64_t feed_end_id(const Feed *feed)
{
    return feed->range.end_id;
}

bool feed_is_empty(const Feed *feed)
{
    return !feed->range.stages.count;
}

const Schema *feed_schema(const Feed *feed)
{
    return feed->range.schema;
}

const Type *feed_type(const Feed *feed)
{
    return &feed->type;
}

static Status check_stop(const Feed *feed, Error *err)
{
    if (feed->options.should_stop && feed->options.should_stop(feed->options.context))
        return FAIL(err, ERR_CANCELLED, "the reading of changes was stopped");
    return OK;
}

static Status load_files(const Feed *feed, TableView *view, Arena *arena, Error *err)
{
    const Snapshot *snapshot = view->snapshot;
    const char *near_list = feed->near ? feed->near->list_path : NULL;
    if (near_list && text_equal(near_list, snapshot->manifest_list)) {
        view->files = shared_hold(feed->near, arena);
        return OK;
    }
    if (!feed->near || snapshot->id == feed->range.end_id)
        return fileset_load(&view->storage, view->metadata, snapshot, arena, &view->files, err);
    return fileset_read(view->storage.store, view->metadata, snapshot, feed->near, arena,
                        &view->files, err);
}

static Status open_view_at(Feed *feed, int64_t id, Arena *arena, const TableView **out, Error *err)
{
    TableView *view = ARENA_NEW(arena, TableView);
    *view = feed->blank;
    *out = view;
    if (id == NO_SNAPSHOT)
        return OK;
    TRY(history_find(feed->db, feed->table, id, arena, &view->snapshot, err));
    if (!view->snapshot)
        return FAIL(err, ERR_GONE, "Snapshot %" PRId64 " expired while it was being read", id);
    const Status status = load_files(feed, view, arena, err);
    if (status != ERR_NOT_FOUND || metadata_snapshot(view->metadata, id))
        return status;
    // An engine's cleaner does not know of archived snapshots.
    error_prefix(err,
                 "Archived snapshot %" PRId64
                 " has lost its files. Run the clean service, and start again from earliest",
                 id);
    return ERR_GONE;
}

static void remember(Feed *feed, const TableView *view)
{
    if (!view->snapshot)
        return;
    shared_retain(view->files);
    shared_release(feed->near);
    feed->near = view->files;
}

static Status compare(Feed *feed, Span span, Arena *arena, const Diff **out, Error *err)
{
    const TableView *before, *after;
    // The first time, the later set is the likelier to be in the cache.
    if (!feed->near) {
        TRY(open_view_at(feed, span.after_id, arena, &after, err));
        remember(feed, after);
        TRY(open_view_at(feed, span.before_id, arena, &before, err));
    } else {
        TRY(open_view_at(feed, span.before_id, arena, &before, err));
        remember(feed, before);
        TRY(open_view_at(feed, span.after_id, arena, &after, err));
        remember(feed, after);
    }
    Diff *diff = ARENA_NEW(arena, Diff);
    *out = diff;
    return diff_find(before, after, arena, diff, err);
}

static Status net(Feed *feed, const Diff *diff, Error *err)
{
    for (Side side = 0; side < SIDE_COUNT; side++) {
        SCOPED(arena_release) Arena arena = {0};
        DiffScan *scan = diff_scan_open(&diff->sides[side], &feed->type, &arena);
        for (;;) {
            const Column *rows;
            TRY(check_stop(feed, err));
            TRY(diff_scan_read(scan, &rows, err));
            if (!rows->count)
                break;
            TRY(netting_add(feed->netting, side, rows, err));
        }
    }
    return OK;
}

static bool start_plain_scan(Feed *feed, const Diff *diff)
{
    const bool latest = feed->options.mode == FEED_LATEST;
    const Schema *old = feed->stage->old_schema;
    const Side side = diff->sides[SIDE_REMOVED].files.count ? SIDE_REMOVED : SIDE_ADDED;
    if (feed->stage->spans.count > 1 || (latest && !old && feed->keyed->key_ids.count) ||
        (side == SIDE_REMOVED && (diff->sides[SIDE_ADDED].files.count || (latest && !old))))
        return false;
    Type *type = ARENA_NEW(&feed->stage_arena, Type);
    *type = old ? type_relaxed(&old->type, &feed->stage_arena) : feed->type;
    feed->scan = diff_scan_open(&diff->sides[side], type, &feed->stage_arena);
    feed->scan_op = side == SIDE_REMOVED ? ROW_DELETE : latest ? ROW_UPDATE : ROW_INSERT;
    return true;
}

static Status start_stage(Feed *feed, Error *err)
{
    Arena *arena = &feed->stage_arena;
    arena_release(arena);
    feed->end = NULL;
    feed->stage = &feed->range.stages.items[feed->next_stage++];
    const Diff *diff;
    TRY(compare(feed, feed->stage->spans.items[0], arena, &diff, err));
    if (start_plain_scan(feed, diff))
        return OK;

    feed->netting = netting_open(&(NettingRules){.type = &feed->type,
                                                 .key_ids = feed->keyed->key_ids.items,
                                                 .key_count = feed->keyed->key_ids.count,
                                                 .keeps_latest = feed->options.mode == FEED_LATEST,
                                                 .spill_folder = feed->options.spill_folder},
                                 arena);
    TRY(net(feed, diff, err));
    for (size_t i = 1; i < feed->stage->spans.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        TRY(compare(feed, feed->stage->spans.items[i], &scratch, &diff, err));
        TRY(net(feed, diff, err));
    }
    return netting_finish(feed->netting, err);
}

static Status read_plain(Feed *feed, const Column **out, Error *err)
{
    TRY(diff_scan_read(feed->scan, out, err));
    if ((*out)->count)
        memset(buffer_extend(&feed->ops, (*out)->count), (int)feed->scan_op, (*out)->count);
    else
        feed->scan = NULL;
    return OK;
}

static Status read_netted(Feed *feed, Error *err)
{
    bool has_more;
    TRY(netting_read(feed->netting, feed->rows, &feed->ops, &has_more, err));
    if (!has_more)
        feed->netting = NULL;
    if (feed->options.mode != FEED_LATEST || !feed->keyed->key_ids.count || !feed->ops.size)
        return OK;
    if (!feed->end)
        TRY(open_view_at(feed, feed->range.end_id, &feed->stage_arena, &feed->end, err));
    return survivors_replace(feed->options.indexes, feed->end, feed->rows, feed->ops.data, err);
}

Status feed_read(Feed *feed, FeedBatch *out, Error *err)
{
    column_clear(feed->rows);
    feed->ops.size = 0;
    const Column *rows = feed->rows;
    while (!feed->ops.size) {
        rows = feed->rows;
        if (!feed->scan && !feed->netting && feed->next_stage == feed->range.stages.count)
            break;
        TRY(check_stop(feed, err));
        TRY(feed->scan      ? read_plain(feed, &rows, err)
            : feed->netting ? read_netted(feed, err)
                            : start_stage(feed, err));
    }
    *out = (FeedBatch){rows, feed->ops.data,
                       rows->count ? feed->stage->snapshot_id : feed->range.end_id};
    return OK;
}
