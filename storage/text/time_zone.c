#include "storage/text/time_zone.h"

#include "base/buffer.h"
#include "storage/column/calendar.h"
#include "storage/text/lexer.h"
#include "storage/text/moment.h"

#include <ctype.h>
#include <stdio.h>

#define ZONE_FOLDER "/usr/share/zoneinfo/"
#define FILE_SIZE_MAX ((size_t)64 << 10)
#define HEADER_SIZE 44
#define TYPE_SIZE 6
#define HOUR 3600
#define DAY 86400

// When the clocks change each year: on a weekday (0 is Sunday) of a week (5 is the last).
typedef struct Change {
    int64_t month, week, weekday;
    int32_t seconds;
} Change;

struct TimeZone {
    size_t count; // Of transitions.
    const uint8_t *instants, *type_indexes, *types;
    // From the last transition on.
    int32_t standard, summer;
    bool has_summer;
    Change start, end;
};

static bool take_abbreviation(Lexer *in)
{
    const uint8_t *start = in->at;
    const bool bracketed = lexer_take(in, '<');
    while (!lexer_ended(in) && (bracketed ? *in->at != '>' : isalpha(*in->at)))
        in->at++;
    return bracketed ? lexer_take(in, '>') : in->at != start;
}

static bool take_duration(Lexer *in, int32_t *out)
{
    const bool negative = !lexer_take(in, '+') && lexer_take(in, '-');
    int64_t hours, minutes = 0, seconds = 0;
    if (!lexer_take_digits(in, 3, &hours) ||
        (lexer_take(in, ':') && !lexer_take_digits(in, 2, &minutes)) ||
        (lexer_take(in, ':') && !lexer_take_digits(in, 2, &seconds)))
        return false;
    *out = (int32_t)(hours * HOUR + minutes * 60 + seconds) * (negative ? -1 : 1);
    return true;
}

static bool take_change(Lexer *in, Change *out)
{
    out->seconds = 2 * HOUR;
    return lexer_take_word(in, ",M") && lexer_take_digits(in, 2, &out->month) && out->month >= 1 &&
           out->month <= 12 && lexer_take(in, '.') && lexer_take_digits(in, 1, &out->week) &&
           lexer_take(in, '.') && lexer_take_digits(in, 1, &out->weekday) &&
           (!lexer_take(in, '/') || take_duration(in, &out->seconds));
}

// The file's last line, such as CET-1CEST,M3.5.0,M10.5.0/3. Its offsets count westwards.
static bool read_rule(Lexer in, TimeZone *zone)
{
    int32_t west;
    if (!lexer_take(&in, '\n') || !take_abbreviation(&in) || !take_duration(&in, &west))
        return false;
    zone->standard = -west;
    zone->has_summer = take_abbreviation(&in);
    west -= HOUR;
    if (zone->has_summer && ((lexer_peek(&in) != ',' && !take_duration(&in, &west)) ||
                             !take_change(&in, &zone->start) || !take_change(&in, &zone->end)))
        return false;
    zone->summer = -west;
    return lexer_take(&in, '\n');
}

// Takes a header and its data, in which an instant has `width` bytes.
static bool take_block(Lexer *in, size_t width, TimeZone *zone)
{
    const size_t left = (size_t)(in->end - in->at);
    if (left < HEADER_SIZE || memcmp(in->at, "TZif", 4) != 0)
        return false;
    const uint8_t *counts = in->at + 20;
    const size_t flags = (size_t)load_be32(counts) + load_be32(counts + 4);
    const size_t leaps = load_be32(counts + 8), types = load_be32(counts + 16);
    zone->count = load_be32(counts + 12);
    const size_t size = HEADER_SIZE + zone->count * (width + 1) + types * TYPE_SIZE +
                        load_be32(counts + 20) + flags;
    if (size > left || leaps || !types)
        return false;
    zone->instants = in->at + HEADER_SIZE;
    zone->type_indexes = zone->instants + zone->count * width;
    zone->types = zone->type_indexes + zone->count;
    in->at += size;
    for (size_t i = 0; i < zone->count; i++) {
        if (zone->type_indexes[i] >= types)
            return false;
    }
    return true;
}

// With no dot in it, a name cannot leave the folder.
static Bytes read_zone_file(const char *name, Arena *arena)
{
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("/_+-", *at))
            return bytes_of("");
    }
    FILE *file = fopen(arena_printf(arena, ZONE_FOLDER "%s", name), "rbe");
    if (!file)
        return bytes_of("");
    SCOPED(buffer_free) Buffer content = {0};
    content.size = fread(buffer_reserve(&content, FILE_SIZE_MAX), 1, FILE_SIZE_MAX, file);
    fclose(file);
    return arena_copy(arena, buffer_bytes(&content));
}

Status time_zone_open(const char *name, Arena *arena, const TimeZone **out, Error *err)
{
    TimeZone *zone = ARENA_NEW(arena, TimeZone);
    *out = zone;
    // In a query string, a plus that was not escaped arrives as a space.
    const char *offset = name[0] == ' ' ? arena_printf(arena, "+%s", name + 1) : name;
    if (moment_read_offset(bytes_of(offset), &zone->standard))
        return OK;
    Lexer in = lexer_of(read_zone_file(name, arena));
    if (!take_block(&in, 4, zone) || !take_block(&in, 8, zone) || !read_rule(in, zone))
        return FAIL(err, ERR_INVALID,
                    "time-zone \"%.100s\" is not an offset such as +01:00, or a name such as "
                    "Europe/Paris that this system's tzdata has",
                    name);
    return OK;
}

static int64_t instant_of(const TimeZone *zone, size_t index)
{
    return (int64_t)__builtin_bswap64(load_le64(zone->instants + 8 * index));
}

static int64_t local_time_of(Change change, int64_t year)
{
    const int64_t first = calendar_days((CivilDate){year, (int)change.month, 1});
    const int64_t first_weekday = floor_modulo(first + 4, 7); // 1970 began on a Thursday.
    int64_t day = floor_modulo(change.weekday - first_weekday, 7) + 7 * (change.week - 1);
    if (day >= calendar_month_length(year, (int)change.month))
        day -= 7;
    return (first + day) * DAY + change.seconds;
}

static int32_t offset_by_rule(const TimeZone *zone, int64_t instant)
{
    if (!zone->has_summer)
        return zone->standard;
    const int64_t year = calendar_date(floor_divide(instant + zone->standard, DAY)).year;
    const int64_t start = local_time_of(zone->start, year) - zone->standard;
    const int64_t end = local_time_of(zone->end, year) - zone->summer;
    const bool summer =
        start < end ? instant >= start && instant < end : instant >= start || instant < end;
    return summer ? zone->summer : zone->standard;
}

int32_t time_zone_offset(const TimeZone *zone, int64_t utc_seconds)
{
    size_t passed = 0;
    for (size_t end = zone->count; passed < end;) {
        const size_t middle = passed + (end - passed) / 2;
        if (instant_of(zone, middle) <= utc_seconds)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed == zone->count)
        return offset_by_rule(zone, utc_seconds);
    const size_t type = passed ? zone->type_indexes[passed - 1] : 0;
    return (int32_t)load_be32(zone->types + type * TYPE_SIZE);
}

bool time_zone_local_offset(const TimeZone *zone, int64_t local_seconds, int32_t *out)
{
    const int32_t before = time_zone_offset(zone, local_seconds - DAY);
    const int32_t after = time_zone_offset(zone, local_seconds + DAY);
    const bool before_fits = time_zone_offset(zone, local_seconds - before) == before;
    const bool after_fits = time_zone_offset(zone, local_seconds - after) == after;
    *out = before_fits ? before : after;
    return before == after ? before_fits : before_fits != after_fits;
}
