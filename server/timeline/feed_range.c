// The way leads back from the start to the newest ancestor that it shares with the end, which is
// the start itself unless a rollback came between, and from there forward. Where a replace or
// expiry left none, it leaps to the end's line: any two snapshots can be compared.
#include "server/timeline/feed_range.h"

#include "base/text.h"
#include "server/timeline/history.h"
#include "server/timeline/timeline.h"
#include "storage/column/evolution.h"

#include <inttypes.h>

// All that is kept of a snapshot, since a line may be very long.
typedef struct Link {
    int64_t id, parent_id, timestamp_ms;
    bool row_preserving;
} Link;

// A snapshot and its retained ancestors, newest first.
typedef struct Line {
    VEC(Link) links;
    Map places; // An id to the number of links up to it.
} Line;

static size_t links_up_to(const Line *line, int64_t id) // 0 when it is not there.
{
    const size_t *count = map_get(&line->places, bytes_at(&id, sizeof id));
    return count ? *count : 0;
}

static Status is_row_preserving(Db *db, const Table *table, const Snapshot *snapshot, Arena *arena,
                                bool *out, Error *err)
{
    const Event *event = NULL;
    if (text_equal(snapshot->operation, "replace"))
        TRY(timeline_find(db, table->name.ref, table->metadata->uuid, snapshot->id, arena, &event,
                          err));
    *out = event && event->row_preserving && event->parent_id == snapshot->parent_id &&
           text_equal(event->manifest_list, snapshot->manifest_list);
    return OK;
}

// Walks back from `id`. It ends with `last_id`, or with a snapshot of `other`, which may be NULL.
static Status walk(Db *db, const Table *table, int64_t id, int64_t last_id, const Line *other,
                   Arena *arena, Line *out, Error *err)
{
    *out = (Line){0};
    while (id != NO_SNAPSHOT && !links_up_to(out, id)) {
        SCOPED(arena_release) Arena scratch = {0};
        const Snapshot *snapshot;
        TRY(history_find(db, table, id, &scratch, &snapshot, err));
        if (!snapshot)
            break;
        Link link = {id, snapshot->parent_id, .timestamp_ms = snapshot->timestamp_ms};
        TRY(is_row_preserving(db, table, snapshot, &scratch, &link.row_preserving, err));
        VEC_PUSH(arena, out->links, link);
        map_put(&out->places, arena_copy(arena, bytes_at(&id, sizeof id)),
                arena_copy(arena, bytes_at(&out->links.count, sizeof(size_t))).data, arena);
        if (id == last_id || (other && links_up_to(other, id)))
            break;
        id = link.parent_id;
    }
    return OK;
}

Status feed_find_head(const Table *table, const char *branch, int64_t *out, Error *err)
{
    const SnapshotRef *ref = metadata_ref(table->metadata, branch ? branch : MAIN_BRANCH);
    *out = ref ? ref->snapshot_id : NO_SNAPSHOT;
    if (ref || !branch || text_equal(branch, MAIN_BRANCH))
        return OK;
    return FAIL(err, ERR_NOT_FOUND, "The table has no branch or tag \"%.200s\"", branch);
}

static Link oldest_of(const Line *line)
{
    return line->links.count ? line->links.items[line->links.count - 1]
                             : (Link){.id = NO_SNAPSHOT, .parent_id = NO_SNAPSHOT};
}

static Status find_earliest(Db *db, const Table *table, int64_t end_id, Link *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Line line;
    TRY(walk(db, table, end_id, NO_SNAPSHOT, NULL, &scratch, &line, err));
    *out = oldest_of(&line);
    return OK;
}

static Status start_is_gone(const char *start, int64_t earliest_id, Error *err)
{
    if (earliest_id == NO_SNAPSHOT)
        return FAIL(err, ERR_GONE, "%s. There is no snapshot now; start again from earliest",
                    start);
    return FAIL(err, ERR_GONE,
                "%s. The earliest snapshot is %" PRId64 "; from earliest, its rows come as inserts",
                start, earliest_id);
}

static Status need_start(Db *db, const Table *table, int64_t from_id, int64_t end_id, Arena *arena,
                         const Snapshot **out, Error *err)
{
    *out = NULL;
    if (from_id == NO_SNAPSHOT)
        return OK;
    TRY(history_find(db, table, from_id, arena, out, err));
    if (*out)
        return OK;
    Link earliest;
    TRY(find_earliest(db, table, end_id, &earliest, err));
    return start_is_gone(
        arena_printf(arena, "Snapshot %" PRId64 " has expired, or the table never had it", from_id),
        earliest.id, err);
}

Status feed_check_start(Db *db, const Table *table, const char *branch, int64_t from_id, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    int64_t head_id;
    const Snapshot *start;
    TRY(feed_find_head(table, branch, &head_id, err));
    return need_start(db, table, from_id, head_id, &scratch, &start, err);
}

// Only main has a log, which also knows of rollbacks. Another branch has its chain of parents.
static Status find_as_of(Db *db, const Table *table, const char *branch, int64_t id,
                         int64_t time_ms, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Snapshot *snapshot;
    *out = NO_SNAPSHOT;
    if (!branch || text_equal(branch, MAIN_BRANCH)) {
        TRY(history_as_of(db, table, time_ms, &scratch, &snapshot, err));
        *out = snapshot_id_of(snapshot);
        return OK;
    }
    Line line;
    TRY(walk(db, table, id, NO_SNAPSHOT, NULL, &scratch, &line, err));
    for (size_t i = 0; i < line.links.count && *out == NO_SNAPSHOT; i++) {
        if (line.links.items[i].timestamp_ms <= time_ms)
            *out = line.links.items[i].id;
    }
    return OK;
}

Status feed_start_at(Db *db, const Table *table, const char *branch, int64_t time_ms, int64_t *out,
                     Error *err)
{
    int64_t head_id;
    TRY(feed_find_head(table, branch, &head_id, err));
    TRY(find_as_of(db, table, branch, head_id, time_ms, out, err));
    if (*out != NO_SNAPSHOT || head_id == NO_SNAPSHOT)
        return OK;

    // Is the time before the table's first commit, or has its snapshot expired?
    SCOPED(arena_release) Arena scratch = {0};
    Link link;
    const Snapshot *earliest;
    TRY(find_earliest(db, table, head_id, &link, err));
    TRY(history_find(db, table, link.id, &scratch, &earliest, err));
    if (earliest && earliest->parent_id == NO_SNAPSHOT && time_ms < earliest->timestamp_ms &&
        (earliest->sequence_number <= 1 || (!table->adopted && time_ms < table->created_ms)))
        return OK;
    return start_is_gone("The snapshot of that time has expired", link.id, err);
}

static void add_span(Stage *stage, int64_t before_id, int64_t after_id, Arena *arena)
{
    Span *last = stage->spans.count ? &stage->spans.items[stage->spans.count - 1] : NULL;
    if (last && last->after_id == before_id)
        last->after_id = after_id;
    else
        VEC_PUSH(arena, stage->spans, (Span){before_id, after_id});
}

static void add_stage(FeedRange *range, Stage stage, Arena *arena)
{
    if (stage.spans.count)
        VEC_PUSH(arena, range->stages, stage);
}

static Stage stage_of(int64_t before_id, int64_t after_id, Arena *arena)
{
    Stage stage = {.snapshot_id = after_id};
    if (before_id != after_id)
        add_span(&stage, before_id, after_id, arena);
    return stage;
}

typedef struct Search {
    Db *db;
    const Table *table;
    const FeedOptions *options;
    Arena *arena, *scratch;
    Line ahead; // From the end, back to where the way turns forward.
} Search;

// Going back is how a rollback looks. While the start is on the branch, it can only be a mistake.
static Status check_order(const Search *search, Error *err)
{
    const FeedOptions *options = search->options;
    int64_t head_id;
    Line line;
    TRY(feed_find_head(search->table, options->branch, &head_id, err));
    TRY(walk(search->db, search->table, head_id, options->from_id, NULL, search->scratch, &line,
             err));
    if (!links_up_to(&line, options->from_id))
        return OK;
    return FAIL(err, ERR_INVALID, "The start, %" PRId64 ", comes after the end, %" PRId64,
                options->from_id, options->to->id);
}

static Status add_reset(const Search *search, const Schema *old, int64_t base_id, FeedRange *range,
                        Error *err)
{
    if (!search->options->allows_old_schema)
        return FAIL(err, ERR_UNSUPPORTED,
                    "The table was replaced after snapshot %" PRId64 ", and the old rows do not fit"
                    " the new schema. Read the changes as NDJSON, or start again from earliest",
                    search->options->from_id);
    Stage removal = stage_of(search->options->from_id, NO_SNAPSHOT, search->arena);
    removal.snapshot_id = base_id;
    removal.old_schema = old;
    add_stage(range, removal, search->arena);
    add_stage(range, stage_of(NO_SNAPSHOT, base_id, search->arena), search->arena);
    return OK;
}

// The commits of `ahead` from before the start's own line began are no news to the reader, so a
// leap lands on the last of them. Returns whether there are any.
static bool cut_to_leap(Line *ahead, const Line *back)
{
    for (size_t i = 0; back->links.count && i < ahead->links.count; i++) {
        if (ahead->links.items[i].timestamp_ms < oldest_of(back).timestamp_ms) {
            ahead->links.count = i + 1;
            return true;
        }
    }
    return false;
}

// Expiry may have taken the parentless snapshot that marks a replace. Rows that lack a required
// column show it then.
static bool fits(const Schema *old, const Schema *schema, bool is_leap, bool was_replaced)
{
    return type_can_hold(&schema->type, &old->type, was_replaced) &&
           (!is_leap || type_has_required(&old->type, &schema->type));
}

// Adds the stages up to where the way turns forward, and cuts `ahead` off there.
static Status add_way_back(Search *search, const Snapshot *start, FeedRange *range, Error *err)
{
    Line back, *ahead = &search->ahead;
    TRY(walk(search->db, search->table, search->options->from_id, NO_SNAPSHOT, ahead,
             search->scratch, &back, err));
    const size_t shared = links_up_to(ahead, oldest_of(&back).id);
    if (shared)
        ahead->links.count = MIN(ahead->links.count, shared);
    if (shared == 1 && back.links.count > 1 && search->options->to)
        TRY(check_order(search, err));
    const bool leaps_back = !shared && cut_to_leap(ahead, &back);
    const Link base = oldest_of(ahead);

    const Schema *old = start ? metadata_schema(search->table->metadata, start->schema_id) : NULL;
    const bool was_replaced =
        !shared && (base.parent_id == NO_SNAPSHOT ||
                    (leaps_back && oldest_of(&back).parent_id == NO_SNAPSHOT));
    if (old && (!shared || back.links.count > 1) &&
        !fits(old, range->schema, !shared, was_replaced))
        return add_reset(search, old, base.id, range, err);

    Stage stage = stage_of(shared ? base.id : search->options->from_id, base.id, search->arena);
    for (size_t i = 0; shared && i + 1 < back.links.count; i++) {
        const Link *link = &back.links.items[i];
        if (!link->row_preserving)
            add_span(&stage, link->id, link->parent_id, search->arena);
    }
    add_stage(range, stage, search->arena);
    return OK;
}

static void add_way_forward(const Search *search, FeedRange *range)
{
    const size_t limit = search->options->max_commits;
    for (size_t i = search->ahead.links.count; i-- > 1;) {
        const Link *link = &search->ahead.links.items[i - 1];
        if (link->row_preserving)
            continue;
        if (limit && range->stages.count >= limit) {
            range->end_id = link->parent_id;
            return;
        }
        add_stage(range, stage_of(link->parent_id, link->id, search->arena), search->arena);
    }
}

static void merge_stages(FeedRange *range, Arena *arena)
{
    const size_t first = range->stages.count && range->stages.items[0].old_schema;
    Stage merged = {.snapshot_id = range->end_id};
    for (size_t i = first; i < range->stages.count; i++) {
        const Stage *stage = &range->stages.items[i];
        for (size_t j = 0; j < stage->spans.count; j++)
            add_span(&merged, stage->spans.items[j].before_id, stage->spans.items[j].after_id,
                     arena);
    }
    if (merged.spans.count && merged.spans.items[0].before_id == NO_SNAPSHOT)
        merged = stage_of(NO_SNAPSHOT, range->end_id, arena); // Just the end's rows.
    if (first)
        range->stages.items[0].snapshot_id = range->end_id;
    range->stages.count = first;
    add_stage(range, merged, arena);
}

Status feed_range_find(Db *db, const Table *table, const FeedOptions *options, Arena *arena,
                       FeedRange *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = table->metadata;
    const Schema *then = options->to ? metadata_schema(metadata, options->to->schema_id) : NULL;
    *out = (FeedRange){.schema = then ? then : metadata->schema};
    TRY(feed_find_head(table, options->branch, &out->end_id, err));
    if (options->to)
        out->end_id = options->to->id;

    const Snapshot *start;
    Search search = {
        .db = db, .table = table, .options = options, .arena = arena, .scratch = &scratch};
    TRY(need_start(db, table, options->from_id, out->end_id, &scratch, &start, err));
    TRY(walk(db, table, out->end_id, options->from_id, NULL, &scratch, &search.ahead, err));
    if (out->end_id != NO_SNAPSHOT && !search.ahead.links.count)
        return FAIL(err, ERR_GONE, "Snapshot %" PRId64 " has just expired", out->end_id);
    TRY(add_way_back(&search, start, out, err));
    add_way_forward(&search, out);
    if (options->mode == FEED_LATEST)
        merge_stages(out, arena);
    return OK;
}
