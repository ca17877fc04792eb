// Each process has an index cache of its own, and the index service tidies only that of whoever
// runs it. This thread indexes and merges for the tables that this process's own requests use.
// It changes nothing outside the cache.
#pragma once
#include "server/jobs/service.h"

typedef struct Tending Tending;

MUST_USE Status tending_open(Workshop *workshop, Tending **out, Error *err); // Borrows it.
void tending_close(Tending *tending);                                        // Accepts NULL.
