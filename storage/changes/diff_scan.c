// Reads the rows of one side of a diff.
#include "storage/changes/diff.h"

#include "storage/scan/deletes.h"
#include "storage/scan/table_scan.h"

#include <inttypes.h>

#define GAP_ROWS_MAX 32 // Reading through a shorter gap is cheaper than seeking past it.

struct DiffScan {
    const DiffSide *side;
    size_t next_file;
    Arena file_arena;
    FileScan file; // Its reader is NULL between files.
    const RowSet *wanted, *deleted;
    Column *read, *chosen;
};

static void close_file(void *handle)
{
    DiffScan *scan = handle;
    arena_release(&scan->file_arena);
    scan->file.reader = NULL;
}

DiffScan *diff_scan_open(const DiffSide *side, const Type *type, Arena *arena)
{
    DiffScan *scan = ARENA_NEW(arena, DiffScan);
    *scan =
        (DiffScan){.side = side, .read = column_in(arena, type), .chosen = column_in(arena, type)};
    arena_defer(arena, close_file, scan);
    return scan;
}

static Status open_file(DiffScan *scan, Error *err)
{
    const FileRows *next = &scan->side->files.items[scan->next_file++];
    scan->wanted = next->rows;
    if (!scan->wanted)
        TRY(deletes_load(scan->side->view, next->file, &scan->file_arena, &scan->deleted, err));
    return file_scan_open(scan->side->view, next->file, scan->read->type, &scan->file_arena,
                          &scan->file, err);
}

static Status read_live(DiffScan *scan, const Column **out, Error *err)
{
    const int64_t first = scan->file.position;
    size_t rows;
    column_clear(scan->read);
    TRY(file_scan_read(&scan->file, BATCH_ROWS, scan->read, &rows, err));
    *out = batch_without(scan->read, first, scan->deleted, scan->chosen);
    if (!rows)
        close_file(scan);
    return OK;
}

// Chooses the first of these rows, and those that follow it closely. *taken says how many.
static Status read_run(DiffScan *scan, const int64_t *positions, size_t count, uint32_t *slots,
                       size_t *taken, Error *err)
{
    FileScan *file = &scan->file;
    const int64_t first = positions[0];
    size_t end = 1, rows;
    while (end < count && positions[end] - positions[end - 1] <= GAP_ROWS_MAX)
        end++;
    if (file->position != first)
        TRY(file_scan_seek(file, first, err));
    column_clear(scan->read);
    TRY(file_scan_read(file, (size_t)MIN(positions[end - 1] - first + 1, BATCH_ROWS), scan->read,
                       &rows, err));
    if (!rows)
        return FAIL(err, ERR_CORRUPT, "%s has no row %" PRId64, file->file->path, first);
    for (*taken = 0; *taken < end && positions[*taken] < file->position; ++*taken)
        slots[*taken] = (uint32_t)(positions[*taken] - first);
    column_append_slots(scan->chosen, scan->read, slots, *taken);
    return OK;
}

static Status read_wanted(DiffScan *scan, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    // A delete file may name rows past the end, which delete nothing.
    const int64_t left = rowset_count_below(scan->wanted, scan->file.file->record_count) -
                         rowset_count_below(scan->wanted, scan->file.position);
    const size_t count = (size_t)MIN(left, BATCH_ROWS);
    int64_t *positions = ARENA_ARRAY(&scratch, int64_t, count);
    uint32_t *slots = ARENA_ARRAY(&scratch, uint32_t, count);
    rowset_read(scan->wanted, scan->file.position, positions, count);
    for (size_t done = 0, taken; done < count && column_size(scan->chosen) < BATCH_BYTES;
         done += taken)
        TRY(read_run(scan, positions + done, count - done, slots, &taken, err));
    if (!count)
        close_file(scan);
    return OK;
}

Status diff_scan_read(DiffScan *scan, const Column **out, Error *err)
{
    do {
        column_clear(scan->chosen);
        *out = scan->chosen;
        if (!scan->file.reader) {
            if (scan->next_file == scan->side->files.count)
                return OK;
            TRY(open_file(scan, err));
        }
        TRY(scan->wanted ? read_wanted(scan, err) : read_live(scan, out, err));
    } while (!(*out)->count);
    return OK;
}
