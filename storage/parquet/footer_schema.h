// The schema part of a footer, for footer.c.
#pragma once
#include "storage/parquet/footer.h"
#include "storage/parquet/thrift_reader.h"

// Reads FileMetaData's list of schema elements into the file's `root`, `leaves` and
// `has_field_ids`, which live in `arena`.
void footer_read_schema(ThriftReader *in, Arena *arena, ParquetFile *file);
