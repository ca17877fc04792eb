#include "base/metrics.h"

#include "base/lock.h"

#include <inttypes.h>
#include <stdio.h>

// Never changed or freed once it is listed, but for its value.
typedef struct Series {
    struct Series *next;
    const char **labels;
    _Atomic int64_t value;
} Series;

static const int64_t bounds_us[HISTOGRAM_BUCKETS - 1] = {
    250,    1000,   2500,    5000,    10000,    25000,    50000,
    100000, 250000, 1000000, 2500000, 10000000, 60000000,
};

static Counter *counters; // By name.
static pthread_mutex_t series_mutex = PTHREAD_MUTEX_INITIALIZER;
static Arena series_arena;

void counter_register(Counter *counter)
{
    Counter **link = &counters;
    while (*link && strcmp((*link)->name, counter->name) < 0)
        link = &(*link)->next;
    counter->next = *link;
    *link = counter;
}

static Series *find_series(const Counter *counter, const char *const *labels)
{
    for (Series *series = counter->series; series; series = series->next) {
        size_t i = 0;
        while (labels[i] && strcmp(labels[i + 1], series->labels[i + 1]) == 0)
            i += 2;
        if (!labels[i])
            return series;
    }
    return NULL;
}

static Series *add_series(Counter *counter, const char *const *labels)
{
    LOCKED(&series_mutex);
    Series *series = find_series(counter, labels);
    if (series)
        return series;
    size_t count = 0;
    while (labels[count])
        count++;
    series = ARENA_NEW(&series_arena, Series);
    series->labels = ARENA_ARRAY(&series_arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        series->labels[i] = arena_strdup(&series_arena, labels[i]);
    series->next = counter->series;
    counter->series = series;
    return series;
}

void counter_add_to(Counter *counter, const char *const *labels, int64_t amount)
{
    Series *series = find_series(counter, labels);
    if (!series)
        series = add_series(counter, labels);
    atomic_fetch_add_explicit(&series->value, amount, memory_order_relaxed);
}

void metrics_write_counters(Buffer *out)
{
    for (const Counter *counter = counters; counter; counter = counter->next) {
        metrics_write_family(out, counter->name, counter->type, counter->help);
        if (!counter->has_labels)
            metrics_write_sample(out, counter->name, NULL, counter->value);
        for (const Series *series = counter->series; series; series = series->next)
            metrics_write_sample(out, counter->name, series->labels, series->value);
    }
}

void metrics_write_family(Buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

// Leaves the brace open.
static void write_labels(Buffer *out, const char *const *labels)
{
    for (size_t i = 0; labels[i]; i += 2) {
        buffer_printf(out, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = labels[i + 1]; *at; at++) {
            buffer_append_text(out, strchr("\\\"\n", *at) ? "\\" : "");
            buffer_append_byte(out, *at == '\n' ? 'n' : (uint8_t)*at);
        }
        buffer_append_byte(out, '"');
    }
}

void metrics_write_sample(Buffer *out, const char *name, const char *const *labels, int64_t value)
{
    buffer_append_text(out, name);
    if (labels)
        write_labels(out, labels);
    buffer_printf(out, "%s %" PRId64 "\n", labels ? "}" : "", value);
}

void histogram_add(Histogram *histogram, int64_t duration_us)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds_us) && duration_us > bounds_us[bucket])
        bucket++;
    atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum_us, duration_us, memory_order_relaxed);
}

void metrics_write_histogram(Buffer *out, const char *name, const char *const *labels,
                             const Histogram *histogram)
{
    int64_t up_to[HISTOGRAM_BUCKETS], count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        up_to[i] = count += histogram->counts[i];
    if (!count)
        return;
    SCOPED(buffer_free) Buffer text = {0};
    write_labels(&text, labels);
    const char *opening = buffer_string(&text);
    for (size_t i = 0; i < COUNT_OF(bounds_us); i++)
        buffer_printf(out, "%s_bucket%s,le=\"%g\"} %" PRId64 "\n", name, opening,
                      (double)bounds_us[i] / 1e6, up_to[i]);
    buffer_printf(out, "%s_bucket%s,le=\"+Inf\"} %" PRId64 "\n", name, opening, count);
    buffer_printf(out, "%s_sum%s} %.6f\n", name, opening, (double)histogram->sum_us / 1e6);
    buffer_printf(out, "%s_count%s} %" PRId64 "\n", name, opening, count);
}
