// Each process has an index cache of its own, and the index service tidies only that of whoever
// runs it. This thread merges the segments that this process's own writes and lookups have left.
// It changes nothing outside the cache.
#pragma once
#include "server/jobs/service.h"

typedef struct Tending Tending;

MUST_USE Status tending_open(Workshop *workshop, Tending **out, Error *err); // Borrows it.
void tending_close(Tending *tending);                                        // Accepts NULL.
