#include "base/metrics.h"

#include <inttypes.h>

static Counter *counters; // By name.

void counter_register(Counter *counter)
{
    Counter **link = &counters;
    while (*link && strcmp((*link)->name, counter->name) < 0)
        link = &(*link)->next;
    counter->next = *link;
    *link = counter;
}

void metrics_write_counters(Buffer *out)
{
    for (const Counter *counter = counters; counter; counter = counter->next) {
        metrics_write_family(out, counter->name, "counter", counter->help);
        metrics_write_sample(out, counter->name, NULL, counter->value);
    }
}

void metrics_write_family(Buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_write_sample(Buffer *out, const char *name, const char *const *labels, int64_t value)
{
    buffer_append_text(out, name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buffer_printf(out, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = labels[i + 1]; *at; at++) {
            buffer_append_text(out, strchr("\\\"\n", *at) ? "\\" : "");
            buffer_append_byte(out, *at == '\n' ? 'n' : (uint8_t)*at);
        }
        buffer_append_text(out, labels[i + 2] ? "\"" : "\"}");
    }
    buffer_printf(out, " %" PRId64 "\n", value);
}
