// Reads the live rows of a view, file by file. A scan belongs to one thread at a time.
#pragma once
#include "storage/column/rowset.h"
#include "storage/scan/file_scan.h"

typedef struct TableScan TableScan;

// `type` is as for file_scan_open(). The scan is closed with `arena`; the arguments must last as
// long.
TableScan *table_scan_open(const TableView *view, const Type *type, Arena *arena);

// The next rows, up to `max_rows`; none only at the end. *out is borrowed until the next call.
MUST_USE Status table_scan_read(TableScan *scan, size_t max_rows, const Column **out, Error *err);

// `batch`, whose first row is at position `first`, without the rows in `dropped`. The result is
// `batch` itself when it loses none, and otherwise `scratch`, a column of the same type.
const Column *batch_without(const Column *batch, int64_t first, const RowSet *dropped,
                            Column *scratch);

typedef struct RowAddress {
    const ContentFile *file; // NULL for no row.
    int64_t position;
} RowAddress;

// Appends the rows at these addresses, in the same order, reading only the pages that hold them.
// No row gives a null slot. More than a gigabyte of rows is ERR_TOO_LARGE.
MUST_USE Status rows_fetch(const TableView *view, const RowAddress *addresses, size_t count,
                           Column *out, Error *err);

// rows_fetch() for as many of the first addresses as should come to about BATCH_BYTES, and at least
// one. `out` is cleared first. *pace starts as 0, and carries the rows' size from call to call.
MUST_USE Status rows_fetch_some(const TableView *view, const RowAddress *addresses, size_t count,
                                size_t *pace, Column *out, Error *err);
