// Figures for Prometheus, in its text format. Safe from any thread.
#pragma once
#include "base/buffer.h"

#include <stdatomic.h>

typedef struct Counter {
    const char *name, *help, *type;
    bool has_labels;
    _Atomic int64_t value;
    struct Series *_Atomic series;
    struct Counter *next;
} Counter;

// Defines, at file scope, a counter of the whole process that metrics_write_counters() shows:
//     COUNTER(commits, "frazil_commits_total", "Commits that landed.");
#define COUNTER(variable, metric, help) METRIC(variable, metric, help, "counter", false)
#define GAUGE(variable, metric, help) METRIC(variable, metric, help, "gauge", false) // May fall.
// For counter_add_to().
#define LABELLED_COUNTER(variable, metric, help) METRIC(variable, metric, help, "counter", true)

#define METRIC(variable, metric, help_text, type_name, labelled)                                   \
    static Counter variable;                                                                       \
    __attribute__((constructor)) static void register_##variable(void)                             \
    {                                                                                              \
        counter_register(&(variable));                                                             \
    }                                                                                              \
    static Counter variable = {                                                                    \
        .name = (metric), .help = (help_text), .type = (type_name), .has_labels = (labelled)}

void counter_register(Counter *counter); // Only before main() starts.

static inline void counter_add(Counter *counter, int64_t amount)
{
    atomic_fetch_add_explicit(&counter->value, amount, memory_order_relaxed);
}

// `labels`, from LABELS(), always has the same names, and few values: each set is kept for good.
void counter_add_to(Counter *counter, const char *const *labels, int64_t amount);

void metrics_write_counters(Buffer *out);

// For figures that their owner works out when asked: a family, and then all of its samples.
// `type` is counter or gauge. `labels` has names and values in turn, and then NULL; or is NULL.
void metrics_write_family(Buffer *out, const char *name, const char *type, const char *help);
void metrics_write_sample(Buffer *out, const char *name, const char *const *labels, int64_t value);
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define HISTOGRAM_BUCKETS 14

// Of durations, from a quarter of a millisecond to a minute. Zero-initialised, it is empty.
typedef struct Histogram {
    _Atomic int64_t counts[HISTOGRAM_BUCKETS], sum_us;
} Histogram;

void histogram_add(Histogram *histogram, int64_t duration_us);
// In seconds, unless it is empty. There must be a label.
void metrics_write_histogram(Buffer *out, const char *name, const char *const *labels,
                             const Histogram *histogram);
