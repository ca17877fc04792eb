// Idempotency-Key on the Iceberg routes. A request with a key that has been answered gets that
// answer again, and changes nothing.
//
// 1. The receipt lands in the same database transaction as the request's effect, and if the key has
//    one by then, neither does. So a key has one effect even with several servers.
// 2. A success or a 4xx that had no effect gets its receipt before the reply. A 5xx gets none.
// 3. On one server, a duplicate waits until the first has its answer, and does not run.
#pragma once
#include "api/api.h"

#define IDEMPOTENCY_KEY_LIFETIME "PT12H" // Receipts last twice that, for slow retries and clocks.

// Replies to a resend of a request that took effect. `outcome` is what the Rider was told.
typedef Status Replay(Request *request, const char *outcome, Error *err);

// Runs `handler`, which makes at most one change, through api_catalog(). With a NULL `replay`, the
// reply to that change is 204.
MUST_USE Status run_once(Request *request, Handler *handler, Replay *replay, Error *err);
