// Indexing data files. Small ones are read side by side and sorted together; a file too large for
// that is sorted in runs, which are written out and merged.
#include "base/lock.h"
#include "base/parallel.h"
#include "storage/column/evolution.h"
#include "storage/index/call.h"
#include "storage/index/merge.h"
#include "storage/index/sort.h"
#include "storage/scan/file_scan.h"

#include <inttypes.h>

#define GROUP_FILES_MAX 10000

typedef struct KeyReader {
    const IndexCall *call;
    FileScan scan;
    Column *batch;
    KeyHash *hashes;
} KeyReader;

// Once this succeeds, the file is known to have as many rows as its entry says.
static Status key_reader_open(const IndexCall *call, const ContentFile *file, Arena *arena,
                              KeyReader *out, Error *err)
{
    TRY(indexing_may_go_on(call->cancel, err));
    out->call = call;
    Type *type = ARENA_NEW(arena, Type);
    *type = type_relaxed(&call->key.type, arena);
    TRY(file_scan_open(call->view, file, type, arena, &out->scan, err));
    out->batch = column_in(arena, type);
    out->hashes = ARENA_ARRAY(arena, KeyHash, (size_t)MIN(file->record_count, BATCH_ROWS));
    return OK;
}

// Reads exactly `count` rows, and numbers them from 0. One that has no key gets SEGMENT_NO_ROW.
static Status read_entries(KeyReader *reader, size_t count, SegmentEntry *out, Error *err)
{
    const KeySpec *key = &reader->call->key;
    for (size_t done = 0, rows; done < count; done += rows) {
        SCOPED(arena_release) Arena scratch = {0};
        TRY(indexing_may_go_on(reader->call->cancel, err));
        column_clear(reader->batch);
        TRY(file_scan_read(&reader->scan, MIN(count - done, BATCH_ROWS), reader->batch, &rows,
                           err));
        if (!rows)
            return FAIL(err, ERR_CORRUPT, "%s ends before its last row", reader->scan.file->path);
        const uint32_t *slots;
        const Column *present = key_rows_present(key, reader->batch, &scratch, &slots);
        key_hash_rows(key, present, reader->hashes);
        for (size_t i = 0; present->count < rows && i < rows; i++)
            out[done + i] = (SegmentEntry){.row = SEGMENT_NO_ROW};
        for (size_t i = 0; i < present->count; i++)
            out[done + slots[i]] = (SegmentEntry){reader->hashes[i], (uint32_t)done + slots[i]};
    }
    return OK;
}

static Status write_sorted(const IndexCall *call, SegmentFiles files, SegmentEntry *entries,
                           size_t count, bool keep, Arena *arena, Segment **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    size_t keyed = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].row != SEGMENT_NO_ROW)
            entries[keyed++] = entries[i];
    }
    entries_sort(entries, keyed);
    SegmentWriter *writer;
    TRY(segment_writer_open(&call->home, files, call->view->metadata->last_updated_ms, &scratch,
                            &writer, err));
    for (size_t i = 0; i < keyed; i++)
        TRY(segment_write(writer, &entries[i], err));
    return segment_writer_finish(writer, keep, arena, out, err);
}

typedef struct Build {
    IndexCall *call;
    Arena *arena;
    Segments *segments;
    pthread_mutex_t mutex; // Guards the first failure, which is returned after all the rest.
    Status status;
    Error *err;
} Build;

// Only being cancelled stops the other files from being indexed.
static Status note_failure(Build *build, Status status, const Error *err)
{
    if (status == OK || status == ERR_CANCELLED)
        return status;
    LOCKED(&build->mutex);
    if (build->status == OK) {
        build->status = status;
        *build->err = *err;
    }
    return OK;
}

static void add_segment(const Build *build, Segment *segment)
{
    IndexCall *call = build->call;
    table_add(call->table, segment);
    VEC_PUSH(build->arena, *build->segments, segment);
    call->report.indexed_files += (int64_t)segment->head.files.count;
    call->report.indexed_rows += segment->head.rows;
    if (call->upkeep && call->upkeep->on_rows)
        call->upkeep->on_rows(call->upkeep->context, segment->head.rows);
}

// Each run is a nameless segment that takes its part of the file for a whole one.
static Status write_runs(const IndexCall *call, const ContentFile *file, Arena *arena,
                         MergePlan *plan, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    KeyReader reader;
    TRY(key_reader_open(call, file, &scratch, &reader, err));
    if (file->record_count > SEGMENT_ROWS_MAX)
        return FAIL(err, ERR_TOO_LARGE, "%s has more rows than the %" PRId64 " that can be indexed",
                    file->path, SEGMENT_ROWS_MAX);
    const size_t rows = (size_t)file->record_count, run_rows = call->limits.run_rows;
    SegmentEntry *entries = ARENA_ARRAY(&scratch, SegmentEntry, run_rows);
    plan->shifts = ARENA_ARRAY(arena, int64_t *, rows / run_rows + 1);
    for (size_t first = 0; first < rows; first += run_rows) {
        const size_t count = MIN(rows - first, run_rows);
        SegmentFile part = {.path = file->path, .rows = (int64_t)count};
        Segment *run;
        TRY(read_entries(&reader, count, entries, err));
        TRY(write_sorted(call, (SegmentFiles){&part, 1, 1}, entries, count, false, arena, &run,
                         err));
        plan->shifts[plan->inputs.count] = ARENA_NEW(arena, int64_t);
        *plan->shifts[plan->inputs.count] = (int64_t)first;
        VEC_PUSH(arena, plan->inputs, run);
    }
    return OK;
}

static Status index_large_file(const Build *build, const ContentFile *file, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const IndexCall *call = build->call;
    SegmentFile whole = segment_file_of(file);
    MergePlan plan = {.files = {&whole, 1, 1}, .as_of_ms = call->view->metadata->last_updated_ms};
    TRY(write_runs(call, file, &scratch, &plan, err));
    Segment *segment;
    const Status status =
        merge_write(&call->home, &plan, call->cancel, build->arena, &segment, err);
    TRY_WITH(status == ERR_CORRUPT ? ERR_IO : status, err, "indexing %s", file->path);
    add_segment(build, segment);
    return OK;
}

typedef struct Member {
    const ContentFile *file;
    size_t first; // Its place among the group's entries.
    bool was_read;
} Member;

typedef struct Group {
    Build *build;
    VEC(Member) members;
    size_t rows;
    SegmentEntry *entries;
} Group;

static Status read_member(void *context, size_t index, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Group *group = context;
    Member *member = &group->members.items[index];
    KeyReader reader;
    Status status = key_reader_open(group->build->call, member->file, &scratch, &reader, err);
    if (status == OK)
        status = read_entries(&reader, (size_t)member->file->record_count,
                              group->entries + member->first, err);
    member->was_read = status == OK;
    return note_failure(group->build, status, err);
}

// Closes the gaps of the files that failed, numbers the rows across files, and counts them.
static size_t gather(const Group *group, Arena *arena, SegmentFiles *out)
{
    size_t count = 0;
    for (size_t i = 0; i < group->members.count; i++) {
        const Member *member = &group->members.items[i];
        if (!member->was_read)
            continue;
        VEC_PUSH(arena, *out, segment_file_of(member->file));
        const SegmentEntry *from = group->entries + member->first;
        for (int64_t row = 0; row < member->file->record_count; row++, count++)
            group->entries[count] = (SegmentEntry){
                from[row].key, from[row].row == SEGMENT_NO_ROW ? SEGMENT_NO_ROW : (uint32_t)count};
    }
    return count;
}

// Leaves the group empty.
static Status index_group(Group *group, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Build *build = group->build;
    group->entries = ARENA_ARRAY(&scratch, SegmentEntry, group->rows);
    TRY(parallel_for(group->members.count, read_member, group, err));
    SegmentFiles files = {0};
    const size_t count = gather(group, &scratch, &files);
    group->members.count = group->rows = 0;
    if (!files.count)
        return OK;
    Segment *segment;
    TRY(write_sorted(build->call, files, group->entries, count, true, build->arena, &segment, err));
    add_segment(build, segment);
    return OK;
}

static Status index_files(Build *build, FileList files, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const size_t run_rows = build->call->limits.run_rows;
    Group group = {.build = build};
    for (size_t i = 0; i < files.count; i++) {
        const size_t rows = (size_t)MAX(files.items[i]->record_count, 0);
        if (rows > run_rows) {
            TRY(note_failure(build, index_large_file(build, files.items[i], err), err));
            continue;
        }
        if (group.rows + rows > run_rows || group.members.count == GROUP_FILES_MAX)
            TRY(index_group(&group, err));
        VEC_PUSH(&scratch, group.members, (Member){.file = files.items[i], .first = group.rows});
        group.rows += rows;
    }
    return index_group(&group, err);
}

// Also leaves out a file that the view lists twice.
static FileList still_uncovered(FileList files, Segments segments, Arena *arena)
{
    FileList rest = {0};
    Map seen = {0};
    for (size_t i = 0; i < files.count; i++) {
        const SegmentFile file = segment_file_of(files.items[i]);
        if (segments_cover(segments, &file.id) || map_has(&seen, file_id_bytes(&file.id)))
            continue;
        map_entry(&seen, arena_copy(arena, file_id_bytes(&file.id)), arena);
        VEC_PUSH(arena, rest, files.items[i]);
    }
    return rest;
}

static Status cover_rest(IndexCall *call, Arena *arena, Segments *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    LOCKED(&call->table->indexing);
    FileList files; // Another call may have indexed them while this one waited.
    const Segments found = table_coverage(call->table, call->view->files, arena, &files);
    *out = (Segments){0};
    for (size_t i = 0; i < found.count; i++)
        VEC_PUSH(arena, *out, found.items[i]);
    call->grew = true;
    stored_fetch(call, files, arena, out);

    Build build = {call, arena, out, PTHREAD_MUTEX_INITIALIZER, OK, err};
    Error fatal;
    const Status status = index_files(&build, still_uncovered(files, *out, &scratch), &fatal);
    if (status != OK)
        *err = fatal;
    return status != OK ? status : build.status;
}

Status cover_view(IndexCall *call, Arena *arena, Segments *out, Error *err)
{
    FileList uncovered;
    *out = table_coverage(call->table, call->view->files, arena, &uncovered);
    return uncovered.count ? cover_rest(call, arena, out, err) : OK;
}
