#include "storage/text/moment.h"

#include "base/status.h"
#include "storage/column/calendar.h"
#include "storage/text/lexer.h"

#include <ctype.h>

// A number, or a month's name.
typedef struct DatePart {
    int64_t value;
    int digits; // 0 for a name.
} DatePart;

// Takes a name that is written in full or cut to at least three letters; returns its place from 1.
static int take_name(Lexer *in, const char *const *names, int count)
{
    size_t size = 0;
    while (size < (size_t)(in->end - in->at) && isalpha(in->at[size]))
        size++;
    for (int i = 0; size >= 3 && i < count; i++) {
        if (strncasecmp((const char *)in->at, names[i], size) == 0) {
            in->at += size;
            return i + 1;
        }
    }
    return 0;
}

static void skip_weekday(Lexer *in)
{
    static const char *const names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                        "friday", "saturday", "sunday"};
    if (take_name(in, names, COUNT_OF(names))) {
        lexer_take(in, ',');
        lexer_take_spaces(in);
    }
}

static bool take_part(Lexer *in, DatePart *out)
{
    static const char *const names[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
    out->digits = lexer_take_digits(in, 8, &out->value);
    if (!out->digits)
        out->value = take_name(in, names, COUNT_OF(names));
    else if (out->digits <= 2 && lexer_peek(in) >= 'a')
        (void)(lexer_take_word(in, "st") || lexer_take_word(in, "nd") ||
               lexer_take_word(in, "rd") || lexer_take_word(in, "th"));
    return out->digits || out->value;
}

// Returns the punctuation between two parts, a space if there is only that, or 0.
static int take_gap(Lexer *in)
{
    const int byte = lexer_peek(in);
    const bool punctuated = byte == '-' || byte == '/' || byte == '.' || byte == ',';
    in->at += punctuated;
    const bool spaced = !lexer_at_digit(in) && lexer_take_spaces(in);
    return punctuated ? byte : spaced ? ' ' : 0;
}

static bool set_date(DatePart year, DatePart month, DatePart day, Moment *out)
{
    out->has_short_year = year.digits == 2;
    if (out->has_short_year)
        year.value += year.value < 69 ? 2000 : 1900;
    else if (year.digits < 4)
        return false;
    if (month.digits > 2 || month.value < 1 || month.value > 12 || !day.digits || day.digits > 2 ||
        day.value < 1 || day.value > calendar_month_length(year.value, (int)month.value))
        return false;
    out->days = calendar_days((CivilDate){year.value, (int)month.value, (int)day.value});
    return out->days == (int32_t)out->days;
}

static bool arrange(const DatePart parts[3], DateOrder order, Moment *out)
{
    if (parts[0].digits >= 4 || (order == DATE_ORDER_YMD && parts[0].digits && parts[2].digits < 4))
        return set_date(parts[0], parts[1], parts[2], out);
    if (parts[2].digits > 4)
        return false;
    out->depends_on_order = parts[0].digits && parts[1].digits;
    if (!parts[0].digits || (out->depends_on_order && order == DATE_ORDER_MDY))
        return set_date(parts[2], parts[0], parts[1], out);
    return (!out->depends_on_order || order == DATE_ORDER_DMY) &&
           set_date(parts[2], parts[1], parts[0], out);
}

static bool take_date(Lexer *in, DateOrder order, Moment *out)
{
    if (!lexer_at_digit(in))
        skip_weekday(in);
    const bool negative = lexer_take(in, '-'), has_sign = negative || lexer_take(in, '+');
    DatePart parts[3];
    if (!take_part(in, &parts[0]) || (has_sign && parts[0].digits < 4))
        return false;
    const int64_t first = parts[0].value;
    out->is_compact = parts[0].digits == 8 && !has_sign;
    if (out->is_compact)
        return set_date((DatePart){first / 10000, 4}, (DatePart){first / 100 % 100, 2},
                        (DatePart){first % 100, 2}, out);
    if (parts[0].digits > 4 && !has_sign)
        return false;
    parts[0].value = negative ? -first : first;

    const int gap = take_gap(in);
    if (!take_part(in, &parts[1]))
        return false;
    const int second_gap = take_gap(in);
    const bool named = !parts[0].digits || !parts[1].digits;
    if (!named && (gap != second_gap || gap == ' ' || gap == ',' || !gap))
        return false;
    return take_part(in, &parts[2]) && arrange(parts, order, out);
}

static bool take_fraction(Lexer *in, int64_t *out_nanos)
{
    *out_nanos = 0;
    if (!lexer_take(in, '.') && !lexer_take(in, ','))
        return true;
    const int digits = lexer_take_digits(in, 9, out_nanos);
    for (int i = digits; i < 9; i++)
        *out_nanos *= 10;
    while (lexer_take(in, '0'))
        continue;
    return digits > 0;
}

static bool take_half_day(Lexer *in, int64_t *hour)
{
    Lexer rest = *in;
    lexer_take_spaces(&rest);
    const bool afternoon = lexer_take_word(&rest, "pm") || lexer_take_word(&rest, "p.m.");
    if (!afternoon && !lexer_take_word(&rest, "am") && !lexer_take_word(&rest, "a.m."))
        return false;
    *in = rest;
    *hour = *hour < 1 || *hour > 12 ? 24 : *hour % 12 + (afternoon ? 12 : 0);
    return true;
}

static bool take_time(Lexer *in, bool is_compact, int64_t *out_nanos)
{
    int64_t hour, minute = 0, second = 0, fraction = 0;
    if (!lexer_take_digits(in, 2, &hour))
        return false;
    is_compact &= lexer_at_digit(in);
    const bool has_minutes = is_compact || lexer_take(in, ':');
    if (has_minutes && lexer_take_digits(in, 2, &minute) != 2)
        return false;
    if ((is_compact ? lexer_at_digit(in) : lexer_take(in, ':')) &&
        (lexer_take_digits(in, 2, &second) != 2 || !take_fraction(in, &fraction)))
        return false;
    const bool has_half_day = !lexer_ended(in) && take_half_day(in, &hour);
    *out_nanos = ((hour * 60 + minute) * 60 + second) * SECOND_NANOS + fraction;
    return (has_minutes || has_half_day) && hour < 24 && minute < 60 && second < 60;
}

static bool take_offset(Lexer *in, int32_t *out_seconds)
{
    *out_seconds = 0;
    if (lexer_take_word(in, "z"))
        return true;
    const bool named = lexer_take_word(in, "utc") || lexer_take_word(in, "gmt");
    const bool negative = lexer_take(in, '-');
    if (!negative && !lexer_take(in, '+'))
        return named;
    int64_t hour, minute = 0, second = 0;
    if (!lexer_take_digits(in, 2, &hour) ||
        ((lexer_take(in, ':') || lexer_at_digit(in)) && lexer_take_digits(in, 2, &minute) != 2) ||
        (lexer_take(in, ':') && lexer_take_digits(in, 2, &second) != 2))
        return false;
    *out_seconds = (int32_t)((hour * 60 + minute) * 60 + second) * (negative ? -1 : 1);
    return hour <= 18 && minute < 60 && second < 60;
}

// After an offset, Java writes [Europe/Paris], JavaScript (Central European Time), and Go CET.
static bool is_zone_remark(Lexer in)
{
    const bool spaced = lexer_take_spaces(&in);
    if (lexer_take(&in, '[') || lexer_take(&in, '('))
        return in.end[-1] == ']' || in.end[-1] == ')';
    const uint8_t *start = in.at;
    while (!lexer_ended(&in) && isupper(*in.at))
        in.at++;
    return spaced && lexer_ended(&in) && in.at - start >= 3 && in.at - start <= 5;
}

bool moment_read(Bytes text, DateOrder order, Moment *out)
{
    *out = (Moment){0};
    Lexer in = lexer_of(text);
    if (!text.size || !take_date(&in, order, out))
        return false;
    if (lexer_ended(&in))
        return true;
    out->has_time = true;
    if (!lexer_take(&in, 'T') && !lexer_take(&in, 't')) {
        lexer_take(&in, ',');
        if (!lexer_take_spaces(&in))
            return false;
    }
    if (!take_time(&in, out->is_compact, &out->nanos))
        return false;
    if (lexer_ended(&in))
        return true;
    out->has_zone = true;
    lexer_take_spaces(&in);
    return take_offset(&in, &out->offset_seconds) && (lexer_ended(&in) || is_zone_remark(in));
}

bool moment_read_time(Bytes text, int64_t *out_nanos)
{
    Lexer in = lexer_of(text);
    return take_time(&in, false, out_nanos) && lexer_ended(&in);
}

bool moment_read_offset(Bytes text, int32_t *out_seconds)
{
    Lexer in = lexer_of(text);
    return take_offset(&in, out_seconds) && lexer_ended(&in);
}
