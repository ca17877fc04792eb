#include "storage/column/calendar.h"

#include <stdbool.h>

#define DAYS_IN_400_YEARS 146097

static bool is_leap(int64_t year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

int calendar_month_length(int64_t year, int month)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return lengths[month - 1] + (month == 2 && is_leap(year));
}

static int64_t leap_years_before(int64_t year)
{
    return floor_divide(year - 1, 4) - floor_divide(year - 1, 100) + floor_divide(year - 1, 400);
}

static int64_t first_day_of(int64_t year)
{
    return (year - 1970) * 365 + leap_years_before(year) - leap_years_before(1970);
}

int64_t calendar_days(CivilDate date)
{
    int64_t days = first_day_of(date.year) + date.day - 1;
    for (int month = 1; month < date.month; month++)
        days += calendar_month_length(date.year, month);
    return days;
}

CivilDate calendar_date(int64_t days)
{
    // The estimate is never early, and at most two years late.
    CivilDate date = {.year = 1971 + floor_divide(days * 400, DAYS_IN_400_YEARS), .month = 1};
    while (first_day_of(date.year) > days)
        date.year--;
    date.day = (int)(days - first_day_of(date.year)) + 1;
    while (date.day > calendar_month_length(date.year, date.month))
        date.day -= calendar_month_length(date.year, date.month++);
    return date;
}
