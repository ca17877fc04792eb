// Counts and times requests by their route's pattern, so that no user's text becomes a label.
// Threads may share a Traffic, and take no lock.
#pragma once
#include "api/http/router.h"

typedef struct Traffic Traffic;

Traffic *traffic_open(Routes routes); // Borrows them.
void traffic_close(Traffic *traffic);

// `route` is one of those, or NULL for a request that found none.
void traffic_note(Traffic *traffic, const Route *route, unsigned code, int64_t duration_us);
void traffic_write_metrics(const Traffic *traffic, Buffer *out);
