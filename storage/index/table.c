#include "storage/index/table.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SPARE_MARKS 256

// An immutable shared object that holds its segments.
typedef struct SegmentList {
    Segments segments; // The largest first, where most files are.
} SegmentList;

// The paths of manifests that are covered, and of manifest lists whose manifests all are. Paths
// rather than parsed objects, so that an idle table keeps no file set in memory. A shared object
// for its arena's sake, but changed under the table's mutex.
typedef struct Marks {
    Map paths;
} Marks;

void table_init(TableIndex *table)
{
    pthread_mutex_init(&table->indexing, NULL);
    pthread_mutex_init(&table->mutex, NULL);
}

void table_unload(TableIndex *table)
{
    shared_release(table->current);
    shared_release(table->marks);
    table->current = NULL;
    table->marks = NULL;
    table->mapped = 0;
}

void table_destroy(TableIndex *table)
{
    table_unload(table);
    arena_release(&table->arena);
    pthread_mutex_destroy(&table->indexing);
    pthread_mutex_destroy(&table->mutex);
}

static int larger_first(const void *left, const void *right)
{
    const size_t a = (*(Segment *const *)left)->mapping->size;
    const size_t b = (*(Segment *const *)right)->mapping->size;
    return (a < b) - (a > b);
}

static void list_add(SegmentList *list, Segment *segment)
{
    VEC_PUSH(shared_arena(list), list->segments, shared_hold(segment, shared_arena(list)));
}

// Takes the reference to `list`. The old one goes to `garbage`, to be unmapped outside the mutex.
static void publish(TableIndex *table, SegmentList *list, Arena *garbage)
{
    VEC_SORT(list->segments, larger_first);
    int64_t size = 0;
    for (size_t i = 0; i < list->segments.count; i++)
        size += (int64_t)list->segments.items[i]->mapping->size;
    if (table->current)
        shared_give(table->current, garbage);
    table->current = list;
    table->size = size;
    table->mapped = list->segments.count + 1;
}

static bool is_redundant(const Segment *segment, Segments others)
{
    for (size_t i = 0; i < segment->head.files.count; i++)
        if (!segments_cover(others, &segment->head.files.items[i].id))
            return false;
    return true;
}

// NULL if the file is no segment of this home. It is deleted unless it merely cannot be opened.
static Segment *load_segment(const SegmentHome *home, const char *path, Arena *arena)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return NULL;
    Segment *segment = NULL;
    Error err;
    if (text_ends_with(path, SEGMENT_SUFFIX) &&
        segment_open(home, descriptor, arena, &segment, &err) != OK)
        log_warning("dropping the index segment %s: %s", path, err.message);
    close(descriptor);
    if (segment && text_equal(segment->path, path))
        return segment;
    unlink(path);
    return NULL;
}

bool table_load(TableIndex *table, const SegmentHome *home)
{
    SCOPED(arena_release) Arena scratch = {0};
    LOCKED(&table->mutex);
    if (table->current)
        return false;
    const Strings names = folder_names(home->folder, &scratch);
    Segments found = {0};
    for (size_t i = 0; i < names.count; i++) {
        const char *path = arena_printf(&scratch, "%s/%s", home->folder, names.items[i]);
        Segment *segment = load_segment(home, path, &scratch);
        if (segment)
            VEC_PUSH(&scratch, found, segment);
    }
    // A crash during a merge can leave its inputs beside its output.
    VEC_SORT(found, larger_first);
    SegmentList *list = SHARED_NEW(SegmentList);
    for (size_t i = 0; i < found.count; i++) {
        if (is_redundant(found.items[i], list->segments))
            unlink(found.items[i]->path);
        else
            list_add(list, found.items[i]);
    }
    publish(table, list, &scratch);
    table->marks = SHARED_NEW(Marks);
    utimensat(AT_FDCWD, home->folder, NULL, 0); // Tells the next process when it was last used.
    return true;
}

static Segments hold_current(const TableIndex *table, Arena *arena)
{
    return ((const SegmentList *)shared_hold(table->current, arena))->segments;
}

Segments table_segments(TableIndex *table, Arena *arena)
{
    LOCKED(&table->mutex);
    return hold_current(table, arena);
}

static bool is_marked(const Marks *marks, const char *path)
{
    return path && map_has(&marks->paths, bytes_of(path));
}

static void mark(Marks *marks, const char *path)
{
    Arena *arena = shared_arena(marks);
    if (path && !is_marked(marks, path))
        map_entry(&marks->paths, arena_copy(arena, bytes_of(path)), arena);
}

// Forgets every mark but those of this set, which may be NULL.
static void keep_marks(TableIndex *table, const FileSet *files)
{
    Marks *kept = SHARED_NEW(Marks);
    for (size_t i = 0; files && i < files->list.count; i++)
        if (is_marked(table->marks, files->list.items[i].path))
            mark(kept, files->list.items[i].path);
    shared_release(table->marks);
    table->marks = kept;
}

typedef struct Survey {
    Segments segments;
    uint64_t losses;
    bool all_marked;
    VEC(size_t) unmarked; // Manifests.
} Survey;

static Survey start_survey(TableIndex *table, const FileSet *files, Arena *arena)
{
    LOCKED(&table->mutex);
    Survey survey = {.segments = hold_current(table, arena),
                     .losses = table->losses,
                     .all_marked = is_marked(table->marks, files->list_path)};
    for (size_t i = 0; !survey.all_marked && i < files->list.count; i++) {
        const ManifestFile *manifest = &files->list.items[i];
        if (!manifest->holds_deletes && !is_marked(table->marks, manifest->path))
            VEC_PUSH(arena, survey.unmarked, i);
    }
    return survey;
}

Segments table_coverage(TableIndex *table, const FileSet *files, Arena *arena,
                        FileList *out_uncovered)
{
    *out_uncovered = (FileList){0};
    const Survey survey = start_survey(table, files, arena);
    if (survey.all_marked)
        return survey.segments;
    Strings covered = {0};
    for (size_t i = 0; i < survey.unmarked.count; i++) {
        const size_t at = survey.unmarked.items[i], before = out_uncovered->count;
        const FileList *listed = &files->manifests[at]->files;
        for (size_t j = 0; j < listed->count; j++) {
            const SegmentFile file = segment_file_of(listed->items[j]);
            if (!segments_cover(survey.segments, &file.id))
                VEC_PUSH(arena, *out_uncovered, listed->items[j]);
        }
        if (out_uncovered->count == before)
            VEC_PUSH(arena, covered, files->list.items[at].path);
    }
    if (!out_uncovered->count)
        VEC_PUSH(arena, covered, files->list_path);

    LOCKED(&table->mutex);
    if (table->marks->paths.entries.count > 2 * files->list.count + SPARE_MARKS)
        keep_marks(table, files);
    for (size_t i = 0; table->losses == survey.losses && i < covered.count; i++)
        mark(table->marks, covered.items[i]);
    return survey.segments;
}

static bool holds(Segments segments, const Segment *segment)
{
    for (size_t i = 0; i < segments.count; i++)
        if (segments.items[i] == segment)
            return true;
    return false;
}

// Returns those of `old` that the table still had.
static Segments exchange(TableIndex *table, Segments old, Segment *added, bool loses_files,
                         const FileSet *intact, Arena *arena)
{
    LOCKED(&table->mutex);
    Segments removed = {0};
    SegmentList *list = SHARED_NEW(SegmentList);
    for (size_t i = 0; i < table->current->segments.count; i++) {
        Segment *segment = table->current->segments.items[i];
        if (holds(old, segment))
            VEC_PUSH(arena, removed, segment);
        else
            list_add(list, segment);
    }
    if (added)
        list_add(list, added);
    publish(table, list, arena);
    if (loses_files && removed.count) {
        table->losses++;
        keep_marks(table, intact);
    }
    return removed;
}

void table_replace(TableIndex *table, Segments old, Segment *merged, const FileSet *intact)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Segments removed = exchange(table, old, merged, intact != NULL, intact, &scratch);
    for (size_t i = 0; i < removed.count; i++)
        unlink(removed.items[i]->path);
}

void table_add(TableIndex *table, Segment *segment)
{
    table_replace(table, (Segments){0}, segment, NULL);
}

bool table_discard_damaged(TableIndex *table, Segments segments)
{
    SCOPED(arena_release) Arena scratch = {0};
    Segments damaged = {0};
    for (size_t i = 0; i < segments.count; i++)
        if (segments.items[i]->damaged)
            VEC_PUSH(&scratch, damaged, segments.items[i]);
    if (!damaged.count)
        return false;
    const Segments removed = exchange(table, damaged, NULL, true, NULL, &scratch);
    for (size_t i = 0; i < removed.count; i++) {
        log_warning("dropping the index segment %s: it is damaged", removed.items[i]->path);
        unlink(removed.items[i]->path);
    }
    return true;
}

bool table_claim(TableIndex *table, Segments segments)
{
    LOCKED(&table->mutex);
    for (size_t i = 0; i < segments.count; i++)
        if (segments.items[i]->merging || !holds(table->current->segments, segments.items[i]))
            return false;
    for (size_t i = 0; i < segments.count; i++)
        segments.items[i]->merging = true;
    return true;
}

void table_unclaim(TableIndex *table, Segments segments)
{
    LOCKED(&table->mutex);
    for (size_t i = 0; i < segments.count; i++)
        segments.items[i]->merging = false;
}

Segments table_unclaimed(TableIndex *table, Arena *arena)
{
    LOCKED(&table->mutex);
    const Segments all = hold_current(table, arena);
    Segments unclaimed = {0};
    for (size_t i = 0; i < all.count; i++)
        if (!all.items[i]->merging)
            VEC_PUSH(arena, unclaimed, all.items[i]);
    return unclaimed;
}

bool table_recall(TableIndex *table, const Memo *memo, uint64_t inputs, int64_t *out)
{
    LOCKED(&table->mutex);
    *out = memo->inputs == inputs ? memo->value : 0;
    return memo->inputs == inputs;
}

void table_remember(TableIndex *table, Memo *memo, uint64_t inputs, int64_t value)
{
    LOCKED(&table->mutex);
    *memo = (Memo){.inputs = inputs, .value = value};
}
