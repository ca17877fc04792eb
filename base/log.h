// One line an event on standard error. Control characters are escaped, so users' text cannot
// forge a line. Safe from any thread.
#pragma once
#include "base/status.h"

PRINTF_LIKE(1, 2) void log_info(const char *format, ...);
PRINTF_LIKE(1, 2) void log_warning(const char *format, ...);
PRINTF_LIKE(1, 2) void log_error(const char *format, ...);
