// One line an event on standard error, as text or as JSON. Control characters are escaped, so
// users' text cannot forge a line. Safe from any thread.
#pragma once
#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum LogLevel {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR
} LogLevel;

bool log_level_named(const char *name, LogLevel *out);
void log_configure(LogLevel least, bool as_json); // Only before other threads start.

PRINTF_LIKE(1, 2) void log_info(const char *format, ...);
PRINTF_LIKE(1, 2) void log_warning(const char *format, ...);
PRINTF_LIKE(1, 2) void log_error(const char *format, ...);

typedef struct LogField {
    const char *name; // NULL ends a list.
    const char *text; // NULL: the value is `number`.
    int64_t number;
} LogField;

// An info line that is written whatever the level. `fields` may be NULL.
void log_always(const char *message, const LogField *fields);

// The request that the calling thread works for, or NULL. Its lines carry the id, which is
// borrowed until it is replaced.
void log_set_request_id(const char *id);
const char *log_request_id(void);
