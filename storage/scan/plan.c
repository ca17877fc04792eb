#include "storage/scan/plan.h"

#include "base/parallel.h"
#include "storage/iceberg/expression_prune.h"
#include "storage/iceberg/packed_manifest.h"
#include "storage/scan/equality.h"

#define PAGE_FILES_MAX 5000
#define PAGE_BYTES_MAX ((size_t)8 << 20)
#define PAGE_REFERENCES_MAX 1000000 // To delete files, unless one data file has more.

// Manifests are read side by side, in waves of this many and of about this size on disk.
#define WAVE_MANIFESTS_MAX 32
#define WAVE_BYTES (INT64_C(1) << 20)

// A manifest that its summaries do not rule out.
typedef struct Visit {
    size_t number; // In the list.
    const Pruner *pruner;
    Arena arena;
    const Manifest *manifest; // Or NULL, and then it is `packed`.
    const PackedManifest *packed;
    VEC(size_t) entries; // The data files that belong in the plan.
} Visit;

typedef struct Planner {
    const Scan *scan;
    const ManifestFiles *list;
    PlanPosition from;
    Arena *arena; // The page's.
    PlanPage *page;
    Arena scratch;
    Map pruners;       // By spec id.
    Map delete_copies; // By file_identity().
    size_t reference_count;
    UnpackedFile room;
    Visit wave[WAVE_MANIFESTS_MAX];
    size_t wave_size;
} Planner;

static void end_wave(Planner *planner)
{
    for (; planner->wave_size; planner->wave_size--)
        arena_release(&planner->wave[planner->wave_size - 1].arena);
}

static void planner_free(Planner *planner)
{
    end_wave(planner);
    unpacked_file_free(&planner->room);
    arena_release(&planner->scratch);
}

static Status pruner_for(Planner *planner, const ManifestFile *listed, const Pruner **out,
                         Error *err)
{
    const Metadata *metadata = planner->scan->metadata;
    const PartitionSpec *spec = metadata_spec(metadata, listed->spec_id);
    if (!spec)
        return FAIL(err, ERR_CORRUPT, "manifest %s: the table has no partition spec %d",
                    listed->path, listed->spec_id);
    const Bytes key = bytes_at(&spec->id, sizeof spec->id);
    *out = map_get(&planner->pruners, key);
    if (!*out) {
        Type *type = ARENA_NEW(&planner->scratch, Type);
        *type = metadata_partition_type(metadata, spec, &planner->scratch);
        *out = pruner_new(planner->scan->filter, spec, type, &planner->scratch);
        map_put(&planner->pruners, key, *out, &planner->scratch);
    }
    return OK;
}

static bool belongs(const Scan *scan, const Visit *visit, const ManifestFile *listed,
                    const ContentFile *file)
{
    if (scan->is_incremental &&
        (file->status != ENTRY_ADDED || file->snapshot_id != listed->snapshot_id))
        return false;
    if (scan->only_paths && !map_has(scan->only_paths, bytes_of(file->path)))
        return false;
    return pruner_match_file(visit->pruner, file) != MATCH_NONE;
}

static const ContentFile *file_at(const Visit *visit, size_t entry, UnpackedFile *room)
{
    return visit->manifest ? visit->manifest->files.items[entry]
                           : packed_manifest_file(visit->packed, entry, room);
}

static Status load(const Scan *scan, const ManifestFile *listed, Visit *visit, Error *err)
{
    if (scan->files) {
        visit->manifest = scan->files->manifests[visit->number];
        return OK;
    }
    if (listed->holds_deletes)
        return manifest_load(&scan->storage, scan->metadata, listed, &visit->arena,
                             &visit->manifest, err);
    return packed_manifest_load(&scan->storage, scan->metadata, listed, &visit->arena,
                                &visit->packed, err);
}

static Status visit_manifest(void *context, size_t index, Error *err)
{
    Planner *planner = context;
    Visit *visit = &planner->wave[index];
    const ManifestFile *listed = &planner->list->items[visit->number];
    TRY(load(planner->scan, listed, visit, err));
    if (listed->holds_deletes)
        return OK;
    SCOPED(unpacked_file_free) UnpackedFile room = {0};
    const size_t first = visit->number == planner->from.manifest ? planner->from.entry : 0;
    const size_t count =
        visit->manifest ? visit->manifest->files.count : packed_manifest_count(visit->packed);
    for (size_t i = first; i < count; i++) {
        if (belongs(planner->scan, visit, listed, file_at(visit, i, &room)))
            VEC_PUSH(&visit->arena, visit->entries, i);
    }
    return OK;
}

// Reads the next few manifests of one kind, from number *next on. A delete manifest is ruled out
// like any other, since its files apply only to their own partitions or have none.
static Status next_wave(Planner *planner, bool deletes, size_t *next, Error *err)
{
    end_wave(planner);
    const size_t least = MIN(parallel_core_count(), 4);
    for (int64_t size = 0; *next < planner->list->count; ++*next) {
        const ManifestFile *listed = &planner->list->items[*next];
        const Pruner *pruner;
        if (listed->holds_deletes != deletes)
            continue;
        TRY(pruner_for(planner, listed, &pruner, err));
        if (pruner_match_manifest(pruner, listed) == MATCH_NONE)
            continue;
        size += MAX(0, MIN(listed->size, WAVE_BYTES));
        if (planner->wave_size == WAVE_MANIFESTS_MAX ||
            (size > WAVE_BYTES && planner->wave_size >= least))
            break;
        planner->wave[planner->wave_size++] = (Visit){.number = *next, .pruner = pruner};
    }
    return parallel_for(planner->wave_size, visit_manifest, planner, err);
}

// Ends the page before its task number `count`.
static void cut_page(PlanPage *page, size_t count)
{
    page->has_more = true;
    page->next = page->tasks.items[count].position;
    page->tasks.count = count;
}

static void add_task(Planner *planner, const Visit *visit, PlanPosition position, Buffer *residual)
{
    const ContentFile *file = file_at(visit, position.entry, &planner->room);
    residual->size = 0;
    pruner_write_residual(visit->pruner, file, residual);
    const FileTask task = {
        .file = content_file_copy(file, planner->scan->metadata, planner->arena),
        .residual = arena_copy(planner->arena, buffer_bytes(residual)),
        .matches_all = bytes_equal(buffer_bytes(residual), bytes_of("true")),
        .position = position,
    };
    VEC_PUSH(planner->arena, planner->page->tasks, task);
}

// Adds the task's rows to *sure_rows if they all count. True once the scan has all that it wants.
static bool satisfies(const Scan *scan, const FileTask *task, int64_t *sure_rows)
{
    if (scan->rows_wanted <= 0 || !task->matches_all || task->deletes.count)
        return false;
    return __builtin_add_overflow(*sure_rows, MAX(task->file->record_count, 0), sure_rows) ||
           *sure_rows >= scan->rows_wanted;
}

static Status find_data_files(Planner *planner, bool has_deletes, Error *err)
{
    PlanPage *page = planner->page;
    const size_t size_limit = planner->arena->size + PAGE_BYTES_MAX;
    int64_t sure_rows = planner->from.sure_rows;
    SCOPED(buffer_free) Buffer residual = {0};
    for (size_t next = planner->from.manifest; next < planner->list->count;) {
        TRY(next_wave(planner, false, &next, err));
        for (const Visit *visit = planner->wave; visit < planner->wave + planner->wave_size;
             visit++)
            for (size_t i = 0; i < visit->entries.count; i++) {
                const PlanPosition at = {.manifest = visit->number,
                                         .entry = visit->entries.items[i]};
                if (page->tasks.count == PAGE_FILES_MAX || planner->arena->size > size_limit) {
                    page->has_more = true;
                    page->next = at;
                    return OK;
                }
                add_task(planner, visit, at, &residual);
                const FileTask *added = &page->tasks.items[page->tasks.count - 1];
                if (!has_deletes && satisfies(planner->scan, added, &sure_rows))
                    return OK;
            }
    }
    return OK;
}

static const ContentFile *keep_delete_file(Planner *planner, const ContentFile *file)
{
    SCOPED(arena_release) Arena scratch = {0};
    MapEntry *entry =
        map_entry(&planner->delete_copies, file_identity(file, &scratch), &planner->scratch);
    if (!entry->value) {
        entry->key = arena_copy(&planner->scratch, entry->key);
        entry->value = content_file_copy(file, planner->scan->metadata, planner->arena);
    }
    return entry->value;
}

// Where every delete file applies to every data file, a full page would be huge.
static void shrink_page(Planner *planner)
{
    PlanPage *page = planner->page;
    const size_t kept = page->tasks.count / 2;
    for (size_t i = kept; i < page->tasks.count; i++)
        planner->reference_count -= page->tasks.items[i].deletes.count;
    cut_page(page, kept);
}

static void attach_deletes(Planner *planner, const Manifest *manifest)
{
    SCOPED(arena_release) Arena scratch = {0};
    PlanPage *page = planner->page;
    FileList found = {0};
    for (size_t i = 0; i < page->tasks.count; i++) {
        FileTask *task = &page->tasks.items[i];
        found.count = 0;
        manifest_add_deletes_for(manifest, task->file, &scratch, &found);
        for (size_t j = 0; j < found.count; j++) {
            if (!equality_may_reach(planner->scan->metadata, found.items[j], task->file))
                continue;
            const ContentFile *kept = keep_delete_file(planner, found.items[j]);
            VEC_PUSH(planner->arena, task->deletes, kept);
            planner->reference_count++;
        }
        while (planner->reference_count > PAGE_REFERENCES_MAX && page->tasks.count > 1)
            shrink_page(planner);
    }
}

static Status find_delete_files(Planner *planner, Error *err)
{
    PlanPage *page = planner->page;
    for (size_t next = 0; page->tasks.count && next < planner->list->count;) {
        TRY(next_wave(planner, true, &next, err));
        for (size_t i = 0; i < planner->wave_size; i++)
            attach_deletes(planner, planner->wave[i].manifest);
    }
    for (size_t i = 0; i < page->tasks.count; i++)
        deletes_drop_hidden(&page->tasks.items[i].deletes);
    return OK;
}

static void end_if_satisfied(const Scan *scan, int64_t sure_rows, PlanPage *page)
{
    for (size_t i = 0; i < page->tasks.count; i++) {
        if (satisfies(scan, &page->tasks.items[i], &sure_rows)) {
            page->tasks.count = i + 1;
            page->has_more = false;
        }
    }
    page->next.sure_rows = sure_rows;
}

Status plan_page(const Scan *scan, PlanPosition from, Arena *arena, PlanPage *out, Error *err)
{
    *out = (PlanPage){0};
    SCOPED(planner_free)
    Planner planner = {.scan = scan, .from = from, .arena = arena, .page = out};
    TRY(plan_manifests(scan, &planner.scratch, &planner.list, err));
    bool has_deletes = false;
    for (size_t i = 0; i < planner.list->count; i++)
        has_deletes |= planner.list->items[i].holds_deletes;
    TRY(find_data_files(&planner, has_deletes, err));
    TRY(find_delete_files(&planner, err));
    end_if_satisfied(scan, from.sure_rows, out);
    return OK;
}
