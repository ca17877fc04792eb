// Times of the week, in UTC, written as "22:00-06:00, sat 00:00-24:00, mon-fri 12:00-13:00" or as
// "always". Days name when a window opens. Pure functions.
#pragma once
#include "base/status.h"

#include <stdint.h>

// The first moment from `time_ms` on that lies in a window. Ill-formed text is ERR_INVALID.
MUST_USE Status windows_next(const char *text, int64_t time_ms, int64_t *out_ms, Error *err);
