// Reads one data or delete file's rows under the Column Projection rules, deleted rows included.
// A scan belongs to one thread at a time. Every error names the file. ORC and encrypted
// files are ERR_UNSUPPORTED.
#pragma once
#include "storage/avro/rows.h"
#include "storage/parquet/reader.h"
#include "storage/scan/view.h"

typedef struct FileScan {
    const ContentFile *file;
    const ParquetFile *parquet; // NULL for an Avro file.
    union {
        ParquetReader *reader;
        AvroRows *avro;
    };
    int64_t position; // Of the next row.
} FileScan;

// Why a file cannot be read, as far as its manifest entry tells; or NULL.
const char *file_scan_obstacle(const ContentFile *file);

// A struct followed by the two row lineage fields. Borrows from `type`.
Type type_with_lineage(const Type *type, Arena *arena);

// `type` is a struct of table fields. If it has the row lineage fields at its top level, their
// nulls are filled in by inheritance. *out lasts as long as `arena`, and so must the arguments.
MUST_USE Status file_scan_open(const TableView *view, const ContentFile *file, const Type *type,
                               Arena *arena, FileScan *out, Error *err);

// As parquet_seek() and parquet_read().
MUST_USE Status file_scan_seek(FileScan *scan, int64_t position, Error *err);
MUST_USE Status file_scan_read(FileScan *scan, size_t max_rows, Column *batch, size_t *out_rows,
                               Error *err);
