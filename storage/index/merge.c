#include "storage/index/merge.h"

#define CANCEL_CHECK_ROWS 65536

typedef struct Source {
    SegmentEntry entry; // Its next.
    size_t input;
    SegmentCursor cursor;
} Source;

struct Merger {
    Source **heap; // The sources that have entries left, the least first.
    size_t count;
};

Status indexing_may_go_on(const atomic_bool *cancel, Error *err)
{
    return cancel && *cancel ? FAIL(err, ERR_CANCELLED, "indexing was cancelled") : OK;
}

static void sift_down(Merger *merger, size_t at)
{
    Source **heap = merger->heap, *source = heap[at];
    for (size_t child; (child = 2 * at + 1) < merger->count; at = child) {
        if (child + 1 < merger->count)
            child += key_before(heap[child + 1]->entry.key, heap[child]->entry.key);
        if (!key_before(heap[child]->entry.key, source->entry.key))
            break;
        heap[at] = heap[child];
    }
    heap[at] = source;
}

Merger *merger_open(Segments inputs, Arena *arena)
{
    Merger *merger = ARENA_NEW(arena, Merger);
    merger->heap = ARENA_ARRAY(arena, Source *, inputs.count);
    for (size_t i = 0; i < inputs.count; i++) {
        Source *source = ARENA_NEW(arena, Source);
        source->input = i;
        segment_rewind(inputs.items[i], &source->cursor);
        if (segment_next(&source->cursor, &source->entry))
            merger->heap[merger->count++] = source;
    }
    for (size_t i = merger->count / 2; i-- > 0;)
        sift_down(merger, i);
    return merger;
}

bool merger_next(Merger *merger, SegmentEntry *out, size_t *out_input)
{
    if (!merger->count)
        return false;
    Source *least = merger->heap[0];
    *out = least->entry;
    *out_input = least->input;
    if (!segment_next(&least->cursor, &least->entry)) {
        merger->heap[0] = merger->heap[--merger->count];
        if (least->cursor.segment->damaged)
            merger->count = 0;
    }
    sift_down(merger, 0);
    return true;
}

// Valid checksums do not prove that a segment from the store was written by sound code, so each
// file's entries are counted, and their order is checked.
static Status copy_entries(const MergePlan *plan, SegmentWriter *writer, const atomic_bool *cancel,
                           int64_t **counts, Arena *scratch, Error *err)
{
    Merger *merger = merger_open(plan->inputs, scratch);
    SegmentEntry entry;
    KeyHash last = {0};
    for (size_t input, done = 0; merger_next(merger, &entry, &input); done++) {
        if (done % CANCEL_CHECK_ROWS == 0)
            TRY(indexing_may_go_on(cancel, err));
        Segment *segment = plan->inputs.items[input];
        const SegmentFile *file = segment_file_at(segment, entry.row);
        const size_t at = (size_t)(file - segment->head.files.items);
        if (key_before(entry.key, last) || ++counts[input][at] > file->rows) {
            segment->damaged = true;
            return OK;
        }
        last = entry.key;
        if (plan->shifts[input][at] == ROW_DROPPED)
            continue;
        entry.row = (uint32_t)(entry.row + plan->shifts[input][at]);
        TRY(segment_write(writer, &entry, err));
    }
    return OK;
}

Status merge_write(const SegmentHome *home, const MergePlan *plan, const atomic_bool *cancel,
                   Arena *arena, Segment **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    int64_t **counts = ARENA_ARRAY(&scratch, int64_t *, plan->inputs.count);
    for (size_t i = 0; i < plan->inputs.count; i++)
        counts[i] = ARENA_ARRAY(&scratch, int64_t, plan->inputs.items[i]->head.files.count);
    SegmentWriter *writer;
    TRY(segment_writer_open(home, plan->files, plan->as_of_ms, &scratch, &writer, err));
    TRY(copy_entries(plan, writer, cancel, counts, &scratch, err));
    for (size_t i = 0; i < plan->inputs.count; i++)
        if (plan->inputs.items[i]->damaged)
            return FAIL(err, ERR_CORRUPT, "%s is damaged", plan->inputs.items[i]->path);
    return segment_writer_finish(writer, true, arena, out, err);
}
