#include "api/http/traffic.h"

#include "base/metrics.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUESTS "frazil_http_requests_total"
#define DURATIONS "frazil_http_request_duration_seconds"
#define CODE_FIRST 200
#define CODE_END 512

typedef struct Tally {
    Histogram durations;
    _Atomic int64_t by_code[CODE_END - CODE_FIRST];
} Tally;

struct Traffic {
    Routes routes;
    Tally tallies[]; // One for each route, and one for the rest.
};

Traffic *traffic_open(Routes routes)
{
    Traffic *traffic = heap_alloc(1, sizeof *traffic + (routes.count + 1) * sizeof(Tally));
    traffic->routes = routes;
    return traffic;
}

void traffic_close(Traffic *traffic)
{
    free(traffic);
}

void traffic_note(Traffic *traffic, const Route *route, unsigned code, int64_t duration_us)
{
    assert(code >= CODE_FIRST && code < CODE_END);
    Tally *tally =
        &traffic->tallies[route ? (size_t)(route - traffic->routes.items) : traffic->routes.count];
    histogram_add(&tally->durations, duration_us);
    atomic_fetch_add_explicit(&tally->by_code[code - CODE_FIRST], 1, memory_order_relaxed);
}

static Route route_at(const Traffic *traffic, size_t index)
{
    return index < traffic->routes.count ? traffic->routes.items[index]
                                         : (Route){.method = "other", .path = "other"};
}

void traffic_write_metrics(const Traffic *traffic, Buffer *out)
{
    metrics_write_family(out, REQUESTS, "counter", "Requests that have ended.");
    for (size_t i = 0; i <= traffic->routes.count; i++) {
        const Route route = route_at(traffic, i);
        for (unsigned code = CODE_FIRST; code < CODE_END; code++) {
            const int64_t count = traffic->tallies[i].by_code[code - CODE_FIRST];
            if (!count)
                continue;
            char digits[16];
            snprintf(digits, sizeof digits, "%u", code);
            metrics_write_sample(
                out, REQUESTS, LABELS("method", route.method, "route", route.path, "code", digits),
                count);
        }
    }
    metrics_write_family(out, DURATIONS, "histogram",
                         "From a request's headers to the end of its reply.");
    for (size_t i = 0; i <= traffic->routes.count; i++) {
        const Route route = route_at(traffic, i);
        metrics_write_histogram(out, DURATIONS, LABELS("method", route.method, "route", route.path),
                                &traffic->tallies[i].durations);
    }
}
