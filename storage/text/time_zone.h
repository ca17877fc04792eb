// Time zones, read from the system's TZif files (RFC 8536), because the C library knows only one
// zone for the whole process. Threads may share a zone.
#pragma once
#include "base/arena.h"

typedef struct TimeZone TimeZone;

// `name` is an offset such as +01:00, or a name such as Europe/Paris; else ERR_INVALID.
MUST_USE Status time_zone_open(const char *name, Arena *arena, const TimeZone **out, Error *err);

// Seconds east of UTC at an instant.
int32_t time_zone_offset(const TimeZone *zone, int64_t utc_seconds);
// The same at a time on the wall clock. False when the clocks skipped it or showed it twice.
bool time_zone_local_offset(const TimeZone *zone, int64_t local_seconds, int32_t *out);
