// Dates and times as people write them. Each function takes the whole text or returns false.
#pragma once
#include "base/bytes.h"

#define SECOND_NANOS INT64_C(1000000000)
#define DAY_NANOS (86400 * SECOND_NANOS)

// For dates such as 03/04/2026. One that starts with a full year is read in one way only.
typedef enum DateOrder {
    DATE_ORDER_UNKNOWN,
    DATE_ORDER_DMY,
    DATE_ORDER_MDY,
    DATE_ORDER_YMD,
} DateOrder;

typedef struct Moment {
    int64_t days;
    int64_t nanos;          // Since midnight.
    int32_t offset_seconds; // East of UTC.
    bool has_time, has_zone;
    bool depends_on_order;
    bool has_short_year; // 69 to 99 are in the 1900s, and the rest in the 2000s.
    bool is_compact;     // As 20260331, which is also a number.
} Moment;

bool moment_read(Bytes text, DateOrder order, Moment *out); // A date, perhaps with time and zone.
bool moment_read_time(Bytes text, int64_t *out_nanos);
bool moment_read_offset(Bytes text, int32_t *out_seconds); // Z, UTC, +01:00 and the like.
