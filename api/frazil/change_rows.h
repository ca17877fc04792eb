// A feed's changes as the body of a reply: its rows after the columns `_op` and `_snapshot_id`.
#pragma once
#include "api/http/request.h"
#include "server/timeline/feed.h"

typedef enum ChangeFormat {
    CHANGES_NDJSON,
    CHANGES_PARQUET,
} ChangeFormat;

// Starts a streamed reply. The feed must last as long as the request.
MUST_USE Status reply_with_changes(Request *request, Feed *feed, ChangeFormat format, Error *err);
