// What the routes on rows share: reading the query and the body.
#pragma once
#include "api/api.h"
#include "storage/write/row_source.h"

#define NDJSON_MEDIA_TYPE "application/x-ndjson"
#define PARQUET_MEDIA_TYPE "application/vnd.apache.parquet"

#define VIEW_PARAMETERS "branch", "snapshot-id", "as-of"

// Refuses a parameter that is not in the NULL-ended list: a mistyped `dry-run` must not delete.
// With `takes_rows`, the options of row bodies are known too.
MUST_USE Status check_query(const Request *request, const char *const *known, bool takes_rows,
                            Error *err);
#define KNOWN(...) ((const char *const[]){__VA_ARGS__, NULL})
// The same for the members of a body, which the message calls `noun`.
MUST_USE Status check_members(const json_t *object, const char *noun, const char *const *known,
                              Error *err);

// `pageToken` and `pageSize`, for a listing by falling id.
MUST_USE Status read_id_page(Request *request, int64_t *out_below_id, int64_t *out_size,
                             Error *err);
// Takes the reference to `items`. The next page starts below `last_id`; with 0 there is none.
void reply_id_page(Request *request, const char *key, json_t *items, int64_t last_id);

// Milliseconds since 1970, or an ISO time. `name` is for the message.
MUST_USE Status parse_time(const char *name, const char *text, Arena *arena, int64_t *out_ms,
                           Error *err);

// What the query's `branch`, `snapshot-id` or `as-of` names; NULL for a table with no snapshot.
// The past is read in the schema of its day.
MUST_USE Status choose_snapshot(Request *request, const Table *table, const Snapshot **out,
                                const Schema **out_schema, Error *err);
// The path's table at that snapshot. *out lives in the request's arena.
MUST_USE Status open_view(Request *request, const TableView **out, Error *err);

const BodyOptions *body_options(Request *request);

void write_lines(Buffer *out, const Column *rows); // As NDJSON.

json_t *snapshot_id_to_json(int64_t id); // A string, or null for NO_SNAPSHOT. The caller owns it.
json_t *identity_to_json(const TableName *name, const char *uuid); // The caller owns it.
