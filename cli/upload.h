// Sends a file of rows, with a progress bar.
#pragma once
#include "cli/client.h"

// All of a file, or of standard input for "-", without reading it into memory. *out lives in
// `arena`. Fails with ERR_INVALID.
MUST_USE Status upload_open(const char *path, Arena *arena, Bytes *out, Error *err);

// POSTs it under the idempotency key, and again if the server is busy or its answer is lost.
MUST_USE Status upload_send(const Target *target, const char *path, Bytes body, const char *key,
                            Arena *arena, json_t **out, Error *err);
