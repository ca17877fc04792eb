// Gzip for whole replies, by Accept-Encoding. Safe from any thread.
#pragma once
#include "api/http/request.h"
#include "base/cache.h"

// Replaces the reply's body with its compressed form, if the client takes that and it is worth the
// time. A reply with an ETag is likely to be sent again, so that form is kept in `cache`.
void gzip_reply(Request *request, Cache *cache);
