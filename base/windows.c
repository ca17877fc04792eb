#include "base/windows.h"

#include "base/clock.h"
#include "base/text.h"

#define EPOCH_WEEKDAY 3 // 1970 began on a Thursday.

static const char *const weekdays[] = {"mon", "tue", "wed", "thu", "fri", "sat", "sun"};

typedef struct Window {
    int64_t first_day, last_day;
    int64_t opens_ms, closes_ms; // From midnight of the day that it opens.
} Window;

static bool parse_day(Bytes text, int64_t *out)
{
    for (*out = 0; *out < 7; ++*out) {
        if (text_is_word(text, weekdays[*out]))
            return true;
    }
    return false;
}

static bool parse_days(const char *text, Window *out)
{
    const char *dash = strchr(text, '-');
    return parse_day(bytes_at(text, strcspn(text, "-")), &out->first_day) &&
           parse_day(bytes_of(dash ? dash + 1 : text), &out->last_day);
}

static bool parse_time(const char *text, int64_t *out_ms)
{
    const char *digits = "0123456789";
    const size_t size = strspn(text, digits);
    int64_t hours, minutes;
    if (size > 2 || text[size] != ':' || strspn(text + size + 1, digits) != 2 ||
        !text_to_int64(bytes_at(text, size), &hours) ||
        !text_to_int64(bytes_of(text + size + 1), &minutes))
        return false;
    *out_ms = hours * HOUR_MS + minutes * MINUTE_MS;
    return minutes < 60 && *out_ms <= DAY_MS;
}

static bool parse_window(const char *text, Arena *arena, Window *out)
{
    *out = (Window){.last_day = 6};
    if (!strchr("0123456789", *text)) {
        const size_t size = strcspn(text, " ");
        if (!parse_days(arena_string(arena, bytes_at(text, size)), out))
            return false;
        text += size;
    }
    const Strings ends = text_split(text, '-', arena);
    if (ends.count != 2 || !parse_time(ends.items[0], &out->opens_ms) ||
        !parse_time(ends.items[1], &out->closes_ms) || out->opens_ms == out->closes_ms ||
        out->opens_ms == DAY_MS)
        return false;
    if (out->closes_ms < out->opens_ms)
        out->closes_ms += DAY_MS;
    return true;
}

static int64_t next_in(const Window *window, int64_t time_ms)
{
    const int64_t span = (window->last_day - window->first_day + 7) % 7;
    for (int64_t day = time_ms / DAY_MS - 1;; day++) {
        if ((day + EPOCH_WEEKDAY + 7 - window->first_day) % 7 <= span &&
            day * DAY_MS + window->closes_ms > time_ms)
            return MAX(time_ms, day * DAY_MS + window->opens_ms);
    }
}

Status windows_next(const char *text, int64_t time_ms, int64_t *out_ms, Error *err)
{
    *out_ms = time_ms;
    if (text_is_word(bytes_of(text), "always"))
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const Strings parts = text_split(text, ',', &scratch);
    bool is_valid = parts.count;
    *out_ms = NEVER_MS;
    for (size_t i = 0; is_valid && i < parts.count; i++) {
        Window window;
        is_valid = parse_window(parts.items[i], &scratch, &window);
        if (is_valid && time_ms < NEVER_MS - 9 * DAY_MS)
            *out_ms = MIN(*out_ms, next_in(&window, time_ms));
    }
    return is_valid ? OK
                    : FAIL(err, ERR_INVALID,
                           "expected times in UTC such as \"22:00-06:00, sat-sun 00:00-24:00\", or "
                           "\"always\", not \"%.100s\"",
                           text);
}
