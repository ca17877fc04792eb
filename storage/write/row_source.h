// The rows of a request body, NDJSON, a JSON array, CSV or Parquet, as column batches of a table's
// type. Memory does not grow with the body. A source belongs to one thread at a time.
// Whatever is wrong with the body is ERR_INVALID, and a bad row names its line, column and value.
// Passing a limit of docs/row-bodies.md is ERR_TOO_LARGE.
#pragma once
#include "base/spool.h"
#include "storage/column/column.h"
#include "storage/iceberg/schema.h"
#include "storage/write/records.h"

typedef struct BodyOptions {
    const char *content_type;     // As the header has it, with any charset; or NULL.
    const char *content_encoding; // gzip, zstd or identity; or NULL.
    // The value of a query parameter such as "date-order", or NULL.
    const char *(*option)(const void *context, const char *name);
    const void *context;
} BodyOptions;

bool row_source_has_option(const char *name); // Whether it is one that a source asks for.

typedef struct RowSource RowSource;

// *out lasts as long as `arena`, and so must the body and the options.
MUST_USE Status row_source_open(const Spool *body, const BodyOptions *options, Arena *arena,
                                RowSource **out, Error *err);

// The same for a broker's messages, and for rows that a caller can read as often as it is asked.
// An error that is one record's fault starts with RECORD_WORD and its number.
MUST_USE Status row_source_of_messages(const Messages *messages, const BodyOptions *options,
                                       Arena *arena, RowSource **out, Error *err);
typedef struct RowOrigin {
    RowReader *(*open)(void *context, RowSink sink, Arena *arena);
    void *context;
} RowOrigin;
MUST_USE Status row_source_of_origin(RowOrigin origin, const BodyOptions *options, Arena *arena,
                                     RowSource **out, Error *err);

// The JSON of a schema that fits every row, for a new table: `key` names its identifier fields,
// which alone are required. Without it, change events take their records' key. *out is held by
// `arena`. Messages that hold no row are ERR_NO_ROW.
MUST_USE Status row_source_new_schema(RowSource *source, Strings key, Arena *arena, json_t **out,
                                      Error *err);
// `current` with the optional columns added, at any depth, and the promotions made that the rows
// need. Unless it `may_evolve`, that is only the column for change events' log positions. New ids
// follow `last_column_id`. *out is NULL when `current` will do.
MUST_USE Status row_source_evolve_schema(RowSource *source, const Schema *current,
                                         int32_t last_column_id, bool may_evolve, Arena *arena,
                                         json_t **out, Error *err);

typedef enum RowOp {
    ROW_AS_ASKED, // No `_op`: whatever the request does.
    ROW_INSERT,   // +I
    ROW_RETRACT,  // -U
    ROW_UPDATE,   // +U
    ROW_DELETE,   // -D
} RowOp;

// A whole row has a value for each required field, and a field that it leaves out takes its write
// default. A sparse row needs only its key, and what it leaves out is null. -U and -D rows are
// always sparse.
typedef struct RowTarget {
    const Type *type; // A struct.
    const int32_t *key_ids;
    size_t key_count;
    bool sparse;         // For all rows.
    bool whole_structs;  // But a struct that such a row gives is whole, unless it is -U or -D.
    bool ignores_others; // A column that `type` lacks is skipped rather than refused.
} RowTarget;

typedef struct RowBatch {
    const Column *rows;
    const uint8_t *ops;      // A RowOp for each row.
    const int64_t *lines;    // Where each row starts, from 1; in Parquet, its number.
    const Column *unchanged; // For change events, as in LoadedRows; otherwise NULL.
} RowBatch;

// Starts, or starts again, from the first row. What `target` points to must outlast the reading.
MUST_USE Status row_source_start(RowSource *source, const RowTarget *target, Error *err);
// The next rows, up to about BATCH_ROWS or BATCH_BYTES; none only at the end. *out is borrowed
// until the next call.
MUST_USE Status row_source_read(RowSource *source, RowBatch *out, Error *err);

const char *row_source_line_word(const RowSource *source); // Such as "line", for messages.
// NULL unless it reads change events. The notes are whole once the last row has been read.
const RecordNotes *row_source_events(const RowSource *source);

// One value in any spelling that a body may use, as a key in a URL is. Bytes in *out are borrowed
// from `text` or live in `arena`.
MUST_USE Status row_value_parse(const Type *type, Bytes text, const BodyOptions *options,
                                Arena *arena, Value *out, Error *err);
