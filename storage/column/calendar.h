// The proleptic Gregorian calendar, in days from 1970-01-01.
#pragma once
#include <stdint.h>

#define DAY_MICROS INT64_C(86400000000)

typedef struct CivilDate {
    int64_t year;
    int month, day; // From 1.
} CivilDate;

CivilDate calendar_date(int64_t days);
int64_t calendar_days(CivilDate date);
int calendar_month_length(int64_t year, int month);

// Division that rounds down, for times before 1970. The divisor is positive.
static inline int64_t floor_divide(int64_t dividend, int64_t divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

static inline int64_t floor_modulo(int64_t dividend, int64_t divisor)
{
    const int64_t rest = dividend % divisor;
    return rest < 0 ? rest + divisor : rest;
}
