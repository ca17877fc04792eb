#include "storage/services/runs.h"

typedef struct Span {
    const ContentFile *file;
    Value lower, upper;
} Span;

static void add_file(SortedRun *run, const ContentFile *file, Arena *arena)
{
    VEC_PUSH(arena, run->files, file);
    run->size += (double)file->size;
}

static bool is_sorted(const ContentFile *file, const Ordering *ordering)
{
    return file->sort_order_id >= 0 && file->sort_order_id == ordering->placement.sort_order_id;
}

// In the order's first column.
static bool find_span(const ContentFile *file, const Ordering *ordering, Span *out)
{
    const PlacementPart *part = &ordering->placement.parts.items[0];
    if (part->transform.kind != TRANSFORM_IDENTITY)
        return false;
    const ColumnMetrics *metrics = content_file_metrics(file, part->source->id);
    Error ignored;
    out->file = file;
    return metrics && metrics->lower.data && metrics->upper.data &&
           value_from_binary(&part->source->type, metrics->lower, &out->lower, &ignored) == OK &&
           value_from_binary(&part->source->type, metrics->upper, &out->upper, &ignored) == OK;
}

static int by_upper(const void *a, const void *b)
{
    return value_compare(((const Span *)a)->upper, ((const Span *)b)->upper);
}

// One that is as the sort left it never is, since sorting again would leave the same.
static bool is_worn_down(const SortedRun *run, int64_t target_size)
{
    bool has_changed = false;
    for (size_t i = 1; i < run->files.count; i++)
        has_changed |= run->files.items[i]->snapshot_id != run->files.items[0]->snapshot_id;
    return has_changed && (double)run->files.count > 4 * run->size / (double)target_size + 2;
}

const int64_t *file_delegated_ordering(const ContentFile *file, const Map *delegated)
{
    return delegated ? map_get(delegated, bytes_at(&file->snapshot_id, sizeof file->snapshot_id))
                     : NULL;
}

// What the files of its run share; empty if it is in none of ours.
static Bytes run_key(const ContentFile *file, const Ordering *ordering, const Map *delegated)
{
    if (ordering_has_marked(ordering, file))
        return bytes_of(file_run_mark(file));
    const int64_t *fingerprint = file_delegated_ordering(file, delegated);
    return fingerprint && *fingerprint == ordering->fingerprint
               ? bytes_at(&file->snapshot_id, sizeof file->snapshot_id)
               : (Bytes){0};
}

SortedRuns runs_find(FileList files, const Ordering *ordering, const Map *delegated,
                     int64_t target_size, Arena *arena)
{
    SortedRuns found = {0};
    SortedRun *foreign = ARENA_NEW(arena, SortedRun);
    Map marked = {0};
    VEC(Span) spans = {0};
    for (size_t i = 0; i < files.count; i++) {
        const ContentFile *file = files.items[i];
        Span span;
        const Bytes key = run_key(file, ordering, delegated);
        if (key.size) {
            MapEntry *entry = map_entry(&marked, key, arena);
            entry->value = entry->value ? entry->value : ARENA_NEW(arena, SortedRun);
            add_file(entry->value, file, arena);
        } else if (is_sorted(file, ordering) && files.count == 1) {
            add_file(foreign, file, arena);
        } else if (is_sorted(file, ordering) && !file_is_small(file, target_size) &&
                   find_span(file, ordering, &span)) {
            VEC_PUSH(arena, spans, span);
        } else {
            VEC_PUSH(arena, found.loose, file);
        }
    }

    VEC_SORT(spans, by_upper);
    for (size_t i = 0, last = 0; i < spans.count; i++) {
        if (!i || value_compare(spans.items[last].upper, spans.items[i].lower) <= 0)
            add_file(foreign, spans.items[last = i].file, arena);
        else
            VEC_PUSH(arena, found.loose, spans.items[i].file);
    }
    if (foreign->files.count)
        VEC_PUSH(arena, found.runs, foreign);

    for (size_t i = 0; i < marked.entries.count; i++) {
        SortedRun *run = marked.entries.items[i].value;
        const bool is_worn = is_worn_down(run, target_size);
        if (!is_worn)
            VEC_PUSH(arena, found.runs, run);
        for (size_t j = 0; is_worn && j < run->files.count; j++)
            VEC_PUSH(arena, found.loose, run->files.items[j]);
    }
    return found;
}
