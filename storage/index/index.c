// Lookups and the service. index.h has the invariants.
#include "storage/index/index.h"

#include "base/parallel.h"
#include "storage/index/call.h"
#include "storage/index/merge.h"
#include "storage/index/sort.h"
#include "storage/scan/deletes.h"

#include <assert.h>

#define SMALL_BACKLOG_ROWS 500000
#define FILE_WORTH_ROWS 2000 // Opening a file takes about as long as indexing so many.
#define KEYS_A_PROBE ((size_t)512)

// What the view makes of a segment's file.
typedef struct ViewedFile {
    const ContentFile *live; // Or NULL.
    const RowSet *deleted;
} ViewedFile;

// Tells which entries count. Only files that are asked about are looked for, or have their
// deletes loaded.
typedef struct Judge {
    const TableView *view;
    Arena *arena;
    Map files; // FileId to ViewedFile.
} Judge;

// *out_file is NULL unless the row is live.
static Status judge_row(Judge *judge, const Segment *segment, uint32_t row,
                        const ContentFile **out_file, int64_t *out_position, Error *err)
{
    const SegmentFile *file = segment_file_at(segment, row);
    MapEntry *entry = map_entry(&judge->files, file_id_bytes(&file->id), judge->arena);
    ViewedFile *viewed = entry->value;
    if (!viewed) {
        viewed = entry->value = ARENA_NEW(judge->arena, ViewedFile);
        const ContentFile *live = fileset_find(judge->view->files, file->path);
        if (live && live->size == file->size && live->record_count == file->rows) {
            viewed->live = live;
            TRY(deletes_load(judge->view, live, judge->arena, &viewed->deleted, err));
        }
    }
    *out_position = row - file->first_row;
    *out_file = rowset_contains(viewed->deleted, *out_position) ? NULL : viewed->live;
    return OK;
}

static int newest_first(const void *left, const void *right)
{
    const IndexMatch *a = left, *b = right;
    if (a->file->sequence_number != b->file->sequence_number)
        return a->file->sequence_number > b->file->sequence_number ? -1 : 1;
    if (a->position != b->position)
        return a->position > b->position ? -1 : 1;
    return strcmp(b->file->path, a->file->path);
}

// Orders the matches from `first` on, and keeps one of each that several segments gave.
static void settle_matches(IndexMatches *matches, size_t first)
{
    if (matches->count - first < 2)
        return;
    IndexMatch *items = matches->items;
    sort_items(items + first, matches->count - first, sizeof *items, newest_first);
    size_t kept = first + 1;
    for (size_t i = kept; i < matches->count; i++)
        if (newest_first(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    matches->count = kept;
}

// An entry with one of the keys, whether or not it counts.
typedef struct Hit {
    uint32_t key, row;
    const Segment *segment;
} Hit;

typedef VEC(Hit) Hits;

// A stretch of the keys, in the order of their hashes, which one thread probes.
typedef struct Probe {
    Segments segments;
    const SegmentEntry *wanted; // The row of each is its place among the caller's keys.
    size_t count;
    Arena arena;
    const Segment *segment; // The one that is being searched.
    Hits hits;
} Probe;

static Status note_hit(void *context, const SegmentEntry *wanted, uint32_t row, Error *err)
{
    Probe *probe = context;
    if (probe->hits.count == probe->hits.capacity)
        TRY(arena_check(&probe->arena, 2 * probe->hits.count, sizeof(Hit), err));
    VEC_PUSH(&probe->arena, probe->hits, (Hit){wanted->row, row, probe->segment});
    return OK;
}

static Status run_probe(void *probes, size_t index, Error *err)
{
    Probe *probe = &((Probe *)probes)[index];
    for (size_t i = 0; i < probe->segments.count; i++) {
        probe->segment = probe->segments.items[i];
        TRY(segment_find(probe->segments.items[i], probe->wanted, probe->count, note_hit, probe,
                         err));
    }
    return OK;
}

// A counting sort of all the probes' hits.
static Status order_by_key(const Probe *probes, size_t probe_count, size_t key_count, Arena *arena,
                           Hits *out, Error *err)
{
    size_t *next = ARENA_ARRAY(arena, size_t, key_count + 1);
    for (size_t i = 0; i < probe_count; i++)
        for (size_t j = 0; j < probes[i].hits.count; j++)
            next[probes[i].hits.items[j].key + 1]++;
    for (size_t key = 0; key < key_count; key++)
        next[key + 1] += next[key];
    TRY(arena_check(arena, next[key_count], sizeof(Hit), err));
    *out = (Hits){.items = ARENA_ARRAY(arena, Hit, next[key_count]), .count = next[key_count]};
    for (size_t i = 0; i < probe_count; i++)
        for (size_t j = 0; j < probes[i].hits.count; j++)
            out->items[next[probes[i].hits.items[j].key]++] = probes[i].hits.items[j];
    return OK;
}

static Status judge_hits(Judge *judge, Hits hits, Arena *arena, IndexMatches *out, Error *err)
{
    size_t first = out->count; // Of the present key's matches.
    for (size_t i = 0; i < hits.count; i++) {
        const Hit *hit = &hits.items[i];
        IndexMatch match = {.key = hit->key};
        TRY(judge_row(judge, hit->segment, hit->row, &match.file, &match.position, err));
        if (match.file && out->count == out->capacity)
            TRY(arena_check(arena, 2 * out->count, sizeof match, err));
        if (match.file)
            VEC_PUSH(arena, *out, match);
        if (i + 1 == hits.count || hit[1].key != hit->key) {
            settle_matches(out, first);
            first = out->count;
        }
    }
    return OK;
}

static Status find_keys(Judge *judge, Segments segments, const KeyHash *keys, size_t count,
                        Arena *arena, IndexMatches *out, Error *err)
{
    assert(count <= UINT32_MAX);
    SegmentEntry *wanted = ARENA_ARRAY(judge->arena, SegmentEntry, count);
    for (size_t i = 0; i < count; i++)
        wanted[i] = (SegmentEntry){keys[i], (uint32_t)i};
    if (count > 1)
        entries_sort(wanted, count);
    const size_t probe_count = (count + KEYS_A_PROBE - 1) / KEYS_A_PROBE;
    Probe *probes = ARENA_ARRAY(judge->arena, Probe, probe_count);
    for (size_t i = 0, first = 0; i < probe_count; i++, first += KEYS_A_PROBE) {
        probes[i] = (Probe){segments, wanted + first, MIN(KEYS_A_PROBE, count - first),
                            .arena = arena_with_budget(arena->budget)};
        arena_tie(&probes[i].arena, judge->arena);
    }
    TRY(parallel_for(probe_count, run_probe, probes, err));
    Hits hits;
    TRY(order_by_key(probes, probe_count, count, judge->arena, &hits, err));
    return judge_hits(judge, hits, arena, out, err);
}

static Status fail_spoiled(const IndexCall *call, Error *err)
{
    return FAIL(err, ERR_IO, "segments in %s are damaged as fast as they are rebuilt",
                call->home.folder);
}

Status index_find(Indexes *indexes, const TableView *view, const KeyHash *keys, size_t count,
                  Arena *arena, IndexMatches *out, Error *err)
{
    SCOPED(arena_release) Arena own = {0};
    IndexCall *call;
    *out = (IndexMatches){0};
    TRY(call_begin(indexes, view, &own, &call, err));
    call->serves_request = true;
    tiers_relieve(call);
    for (int round = 0; round < DAMAGE_ROUNDS_MAX; round++) {
        SCOPED(arena_release) Arena scratch = {0};
        Segments segments;
        TRY(cover_view(call, &scratch, &segments, err));
        Judge judge = {.view = view, .arena = &scratch};
        out->count = 0;
        TRY(find_keys(&judge, segments, keys, count, arena, out, err));
        if (!table_discard_damaged(call->table, segments))
            return OK;
    }
    return fail_spoiled(call, err);
}

static Status find_backlog(Indexes *indexes, const TableView *view, bool serves_request,
                           IndexBacklog *out, Error *err)
{
    SCOPED(arena_release) Arena own = {0};
    IndexCall *call;
    TRY(call_begin(indexes, view, &own, &call, err));
    call->serves_request = serves_request;
    FileList uncovered;
    table_coverage(call->table, view->files, &own, &uncovered);
    *out = (IndexBacklog){.unindexed_files = (int64_t)uncovered.count,
                          .wants_merge = tiers_want_merge(call),
                          .size = call->table->size};
    for (size_t i = 0; i < uncovered.count; i++)
        out->unindexed_rows += MIN(MAX(uncovered.items[i]->record_count, 0), SEGMENT_ROWS_MAX);
    return OK;
}

Status index_backlog(Indexes *indexes, const TableView *view, IndexBacklog *out, Error *err)
{
    return find_backlog(indexes, view, false, out, err);
}

Status index_backlog_for_request(Indexes *indexes, const TableView *view, IndexBacklog *out,
                                 Error *err)
{
    return find_backlog(indexes, view, true, out, err);
}

bool index_backlog_is_small(const IndexBacklog *backlog)
{
    return backlog->unindexed_rows + backlog->unindexed_files * FILE_WORTH_ROWS <=
           SMALL_BACKLOG_ROWS;
}

static Status count_keys(const TableView *view, Segments segments, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Judge judge = {.view = view, .arena = &scratch};
    Merger *merger = merger_open(segments, &scratch);
    SegmentEntry entry;
    KeyHash counted = {0};
    *out = 0;
    for (size_t input; merger_next(merger, &entry, &input);) {
        if (*out && !key_before(counted, entry.key))
            continue;
        const ContentFile *file;
        int64_t position;
        TRY(judge_row(&judge, segments.items[input], entry.row, &file, &position, err));
        if (file) {
            counted = entry.key;
            ++*out;
        }
    }
    return OK;
}

// Stands for all that a count depends on.
static uint64_t count_inputs(const TableView *view, Segments segments)
{
    const char *list_path = view->files->list_path;
    uint64_t hash = list_path ? map_hash(bytes_of(list_path)) : 1;
    hash += view->snapshot ? (uint64_t)view->snapshot->id : 0;
    for (size_t i = 0; i < segments.count; i++)
        hash += segments.items[i]->head.id;
    return hash;
}

Status index_count_keys(Indexes *indexes, const TableView *view, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena own = {0};
    IndexCall *call;
    TRY(call_begin(indexes, view, &own, &call, err));
    TableIndex *table = call->table;
    for (;;) { // Each round but the last discards a segment.
        SCOPED(arena_release) Arena scratch = {0};
        const Segments segments = table_segments(table, &scratch);
        const uint64_t inputs = count_inputs(view, segments);
        if (table_recall(table, &table->key_count, inputs, out))
            return OK;
        TRY(count_keys(view, segments, out, err));
        if (!table_discard_damaged(table, segments)) {
            table_remember(table, &table->key_count, inputs, *out);
            return OK;
        }
    }
}

// Covering is apart so that its segments are let go before merging replaces them.
static Status cover(IndexCall *call, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Segments segments;
    return cover_view(call, &scratch, &segments, err);
}

static Status tidy(IndexCall *call, bool may_store, Arena *arena, Error *err)
{
    TRY(indexing_may_go_on(call->cancel, err));
    if (call->upkeep->only_covers)
        return OK;
    TRY(tiers_merge(call, err));
    return may_store ? stored_update(call, arena, err) : OK;
}

static Status maintain(IndexCall *call, bool may_store, Arena *arena, Error *err)
{
    for (int round = 0; round < DAMAGE_ROUNDS_MAX; round++) {
        SCOPED(arena_release) Arena scratch = {0};
        Error second; // One unreadable file must not stop a table's merges for good.
        const Status covered = cover(call, err);
        const Status tidied = tidy(call, may_store, arena, covered == OK ? err : &second);
        TRY(covered);
        TRY(tidied);
        FileList uncovered; // By discarding a segment that merging or storing found damaged.
        table_coverage(call->table, call->view->files, &scratch, &uncovered);
        if (!uncovered.count)
            return OK;
    }
    return fail_spoiled(call, err);
}

Status index_maintain(Indexes *indexes, const TableView *view, const IndexUpkeep *upkeep,
                      Arena *arena, IndexReport *out, Error *err)
{
    SCOPED(arena_release) Arena own = {0};
    IndexCall *call;
    *out = (IndexReport){0};
    TRY(call_begin(indexes, view, &own, &call, err));
    call->upkeep = upkeep;
    call->cancel = upkeep->cancel;
    const Status status = maintain(call, upkeep->may_store, arena, err);
    *out = call->report;
    return status;
}
