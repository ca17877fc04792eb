// A Parquet body as datums. Whatever is wrong with it is ERR_INVALID.
#pragma once
#include "base/spool.h"
#include "storage/text/datum.h"

typedef struct ParquetBody ParquetBody;

// *out lasts as long as `arena`, and so must the spool.
MUST_USE Status body_parquet_open(const Spool *spool, Arena *arena, ParquetBody **out, Error *err);

// Rows are numbered from 1. The reader is closed with `arena`.
RowReader *body_parquet_rows(const ParquetBody *body, RowSink sink, Arena *arena);
