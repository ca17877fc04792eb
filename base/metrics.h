// Figures for Prometheus, in its text format. Safe from any thread.
#pragma once
#include "base/buffer.h"

#include <stdatomic.h>

typedef struct Counter {
    const char *name, *help;
    _Atomic int64_t value;
    struct Counter *next;
} Counter;

// Defines, at file scope, a counter of the whole process that metrics_write_counters() shows:
//     COUNTER(commits, "frazil_commits_total", "Commits that landed.");
#define COUNTER(variable, metric, help_text)                                                       \
    static Counter variable;                                                                       \
    __attribute__((constructor)) static void register_##variable(void)                             \
    {                                                                                              \
        counter_register(&(variable));                                                             \
    }                                                                                              \
    static Counter variable = {.name = (metric), .help = (help_text)}

void counter_register(Counter *counter); // Only before main() starts.

static inline void counter_add(Counter *counter, int64_t amount)
{
    atomic_fetch_add_explicit(&counter->value, amount, memory_order_relaxed);
}

void metrics_write_counters(Buffer *out);

// For figures that their owner works out when asked: a family, and then all of its samples.
// `type` is counter or gauge. `labels` has names and values in turn, and then NULL; or is NULL.
void metrics_write_family(Buffer *out, const char *name, const char *type, const char *help);
void metrics_write_sample(Buffer *out, const char *name, const char *const *labels, int64_t value);
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
