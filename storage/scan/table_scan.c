#include "storage/scan/table_scan.h"

#include "storage/scan/deletes.h"

#include <inttypes.h>

#define FETCH_BYTES_MAX ((size_t)1 << 30)
#define FIRST_FETCH_ROWS 1024

struct TableScan {
    const TableView *view;
    FileList files;
    size_t next_file;
    Arena file_arena;
    FileScan file; // Its reader is NULL between files.
    const RowSet *deleted;
    Column *read, *live;
};

const Column *batch_without(const Column *batch, int64_t first, const RowSet *dropped,
                            Column *scratch)
{
    const size_t count = (size_t)(rowset_count_below(dropped, first + (int64_t)batch->count) -
                                  rowset_count_below(dropped, first));
    if (!count)
        return batch;
    SCOPED(arena_release) Arena arena = {0};
    int64_t *positions = ARENA_ARRAY(&arena, int64_t, count);
    uint32_t *slots = ARENA_ARRAY(&arena, uint32_t, batch->count - count);
    rowset_read(dropped, first, positions, count);
    for (size_t slot = 0, next = 0; slot < batch->count; slot++) {
        if (next < count && positions[next] == first + (int64_t)slot)
            next++;
        else
            slots[slot - next] = (uint32_t)slot;
    }
    column_clear(scratch);
    column_append_slots(scratch, batch, slots, batch->count - count);
    return scratch;
}

static void close_file(void *handle)
{
    TableScan *scan = handle;
    arena_release(&scan->file_arena);
    scan->file.reader = NULL;
}

TableScan *table_scan_open(const TableView *view, const Type *type, Arena *arena)
{
    TableScan *scan = ARENA_NEW(arena, TableScan);
    *scan = (TableScan){.view = view,
                        .files = fileset_data_files(view->files, arena),
                        .read = column_in(arena, type),
                        .live = column_in(arena, type)};
    arena_defer(arena, close_file, scan);
    return scan;
}

Status table_scan_read(TableScan *scan, size_t max_rows, const Column **out, Error *err)
{
    do {
        column_clear(scan->read);
        *out = scan->read;
        if (!scan->file.reader) {
            if (scan->next_file == scan->files.count)
                return OK;
            const ContentFile *file = scan->files.items[scan->next_file++];
            TRY(deletes_load(scan->view, file, &scan->file_arena, &scan->deleted, err));
            TRY(file_scan_open(scan->view, file, scan->read->type, &scan->file_arena, &scan->file,
                               err));
        }
        const int64_t first = scan->file.position;
        size_t rows;
        TRY(file_scan_read(&scan->file, max_rows, scan->read, &rows, err));
        *out = batch_without(scan->read, first, scan->deleted, scan->live);
        if (!rows)
            close_file(scan);
    } while (!(*out)->count);
    return OK;
}

typedef struct Wanted {
    RowAddress address;
    size_t index;
} Wanted;

static int by_address(const void *a, const void *b)
{
    const RowAddress *x = a, *y = b;
    if (x->file != y->file)
        return (uintptr_t)x->file < (uintptr_t)y->file ? -1 : 1;
    return (x->position > y->position) - (x->position < y->position);
}

// Reads the wanted rows of one file, and notes the slot that each gets.
static Status fetch_from_file(const TableView *view, const Wanted *wanted, size_t count,
                              Column *rows, uint32_t *slots, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    FileScan scan;
    TRY(file_scan_open(view, wanted->address.file, rows->type, &arena, &scan, err));
    for (size_t i = 0; i < count;) {
        const int64_t first = wanted[i].address.position;
        int64_t last = first; // Of a run with no gap.
        for (size_t j = i; j < count && wanted[j].address.position <= last + 1; j++)
            last = wanted[j].address.position;
        size_t got;
        if (scan.position != first)
            TRY(file_scan_seek(&scan, first, err));
        TRY(file_scan_read(&scan, (size_t)(last - first + 1), rows, &got, err));
        if (!got)
            return FAIL(err, ERR_CORRUPT, "%s has no row %" PRId64, scan.file->path, first);
        if (column_size(rows) > FETCH_BYTES_MAX)
            return FAIL(err, ERR_TOO_LARGE, "the rows come to more than 1 GB: ask for fewer");
        for (; i < count && wanted[i].address.position < scan.position; i++)
            slots[wanted[i].index] =
                (uint32_t)(rows->count - (size_t)(scan.position - wanted[i].address.position));
    }
    return OK;
}

Status rows_fetch(const TableView *view, const RowAddress *addresses, size_t count, Column *out,
                  Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    VEC(Wanted) wanted = {0};
    for (size_t i = 0; i < count; i++) {
        if (addresses[i].file)
            VEC_PUSH(&arena, wanted, (Wanted){addresses[i], i});
    }
    VEC_SORT(wanted, by_address);

    Column *rows = column_in(&arena, out->type);
    uint32_t *slots = ARENA_ARRAY(&arena, uint32_t, count);
    for (size_t first = 0, end = 0; first < wanted.count; first = end) {
        while (end < wanted.count &&
               wanted.items[end].address.file == wanted.items[first].address.file)
            end++;
        TRY(fetch_from_file(view, wanted.items + first, end - first, rows, slots, err));
    }
    size_t repeated = 0;
    for (size_t i = 0; i < count; i++) {
        if (!addresses[i].file)
            column_append_nulls(out, 1);
        else
            column_append_range(out, rows, slots[i], 1);
        // One large row may have been asked for many times.
        if (++repeated % 16 == 0 && column_size(out) > FETCH_BYTES_MAX)
            return FAIL(err, ERR_TOO_LARGE, "the rows come to more than 1 GB: ask for fewer");
    }
    return OK;
}

Status rows_fetch_some(const TableView *view, const RowAddress *addresses, size_t count,
                       size_t *pace, Column *out, Error *err)
{
    const size_t most = *pace ? *pace : FIRST_FETCH_ROWS;
    size_t taken = 0, present = 0;
    for (; taken < count && present < most; taken++)
        present += addresses[taken].file != NULL;
    column_clear(out);
    TRY(rows_fetch(view, addresses, taken, out, err));
    if (present)
        *pace = BATCH_BYTES / (column_size(out) / present + 1) + 1;
    return OK;
}
