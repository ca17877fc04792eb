#include "storage/text/spelling.h"

#include "base/text.h"
#include "storage/column/calendar.h"
#include "storage/column/value_text.h"
#include "storage/text/encoding.h"
#include "storage/text/lexer.h"

#include <math.h>

#define EXCEL_1970 25569
#define EXCEL_FIRST_TRUE_DAY 61 // Before it, Excel counts a 29 February 1900 that never was.
#define EXACT_INTEGER_MAX 0x1p53
#define UUID_SIZE 16

static bool is_one_of(Bytes text, const char *const *words, size_t count)
{
    for (size_t i = 0; text.size && i < count; i++) {
        if ((text.data[0] | 0x20) == (words[i][0] | 0x20) && text_is_word(text, words[i]))
            return true;
    }
    return false;
}

static bool is_null_text(const Spelling *spelling, const Datum *datum)
{
    return spelling->null_text && datum_is_text(datum) &&
           bytes_equal(datum->text, bytes_of(spelling->null_text));
}

bool spelling_is_null(const Spelling *spelling, const Datum *datum)
{
    static const char *const words[] = {"null", "(null)", "none", "nil", "na",  "n/a",
                                        "#n/a", "<na>",   "nan",  "nat", "\\n", "-"};
    if (!datum_is_text(datum))
        return datum->kind == DATUM_NULL;
    const Bytes text = lexer_trim(datum->text);
    return !text.size || is_one_of(text, words, COUNT_OF(words)) || is_null_text(spelling, datum);
}

bool spelling_is_not_finite(Bytes text, double *out)
{
    Lexer in = lexer_of(text);
    const bool negative = !lexer_take(&in, '+') && lexer_take(&in, '-');
    if (lexer_take_word(&in, "nan"))
        *out = NAN;
    else if (lexer_take_word(&in, "infinity") || lexer_take_word(&in, "inf"))
        *out = negative ? -INFINITY : INFINITY;
    else
        return false;
    return lexer_ended(&in);
}

// Most numbers with a point cannot be read with a comma, and need no second try.
static bool might_take_comma(const Numeral *with_point)
{
    return with_point->scale == 3 || with_point->separator == ',';
}

static unsigned number_habits(const Spelling *spelling, Bytes text)
{
    Numeral point, comma;
    if (!numeral_read(text, '.', &point))
        return numeral_read(text, ',', &comma) ? HABIT_COMMA : 0;
    if (!might_take_comma(&point) || !numeral_read(text, ',', &comma))
        return point.has_mark || point.separator == ',' ? HABIT_POINT : 0;
    return point.has_mark && !spelling->doubts_point ? HABIT_POINT | HABIT_TRUSTED_POINT : 0;
}

static unsigned date_habits(Bytes text)
{
    Moment moment;
    const bool day_first = moment_read(text, DATE_ORDER_DMY, &moment);
    if ((day_first && !moment.depends_on_order) || moment.has_short_year ||
        day_first == moment_read(text, DATE_ORDER_MDY, &moment))
        return 0;
    return day_first ? HABIT_DAY_FIRST : HABIT_MONTH_FIRST;
}

unsigned spelling_habits(const Spelling *spelling, Bytes text)
{
    text = lexer_trim(text);
    const unsigned habits = number_habits(spelling, text);
    return habits ? habits : date_habits(text);
}

static Reading unsettled(ValueReader *reader, const Datum *datum, const char *advice, Error *err)
{
    reader->wants_habits = !reader->knows_habits;
    error_set(err, "%s is ambiguous: set %s", datum_show(datum).text, advice);
    return READING_UNSETTLED;
}

Reading spelling_read_numeral(ValueReader *reader, const Datum *datum, Numeral *out, Error *err)
{
    static const char advice[] = "decimal-mark=point or decimal-mark=comma";
    const Spelling *spelling = reader->spelling;
    const Bytes text = lexer_trim(datum->text);
    if (datum->kind == DATUM_NUMBER)
        return numeral_read(text, '.', out) ? READING_ONE : READING_NONE;
    if (spelling->decimal_mark)
        return numeral_read(text, spelling->decimal_mark, out) ? READING_ONE : READING_NONE;

    if (!numeral_read(text, '.', out)) {
        if (!numeral_read(text, ',', out))
            return READING_NONE;
        // It would give the lie to any 1.234 in its column that was taken at face value.
        const bool safe = spelling->doubts_point ||
                          (reader->knows_habits && !(reader->habits & HABIT_TRUSTED_POINT));
        return safe ? READING_ONE : unsettled(reader, datum, advice, err);
    }
    Numeral comma;
    if (!might_take_comma(out) || (out->has_mark && !spelling->doubts_point) ||
        !numeral_read(text, ',', &comma))
        return READING_ONE;
    const unsigned habits = reader->knows_habits ? reader->habits & (HABIT_POINT | HABIT_COMMA) : 0;
    if (habits == HABIT_COMMA)
        *out = comma;
    return habits == HABIT_COMMA || habits == HABIT_POINT ? READING_ONE
                                                          : unsettled(reader, datum, advice, err);
}

Reading spelling_read_moment(ValueReader *reader, const Datum *datum, Moment *out, Error *err)
{
    const Bytes text = lexer_trim(datum->text);
    if (reader->spelling->date_order)
        return moment_read(text, reader->spelling->date_order, out) ? READING_ONE : READING_NONE;
    const bool day_first = moment_read(text, DATE_ORDER_DMY, out);
    if (day_first && !out->depends_on_order && !out->has_short_year)
        return READING_ONE;

    Moment other;
    const bool month_first = moment_read(text, DATE_ORDER_MDY, &other);
    if (!day_first && !month_first && !moment_read(text, DATE_ORDER_YMD, &other))
        return READING_NONE;
    if (!day_first)
        *out = other;
    if (out->has_short_year)
        return unsettled(reader, datum, "date-order=dmy, mdy or ymd", err);
    if (!day_first || !month_first || out->days == other.days)
        return READING_ONE;
    const unsigned habits =
        reader->knows_habits ? reader->habits & (HABIT_DAY_FIRST | HABIT_MONTH_FIRST) : 0;
    if (habits == HABIT_MONTH_FIRST)
        *out = other;
    return habits == HABIT_DAY_FIRST || habits == HABIT_MONTH_FIRST
               ? READING_ONE
               : unsettled(reader, datum, "date-order=dmy or date-order=mdy", err);
}

static const char *expectation(const Type *type)
{
    static const char *const forms[TYPE_MAP + 1] = {
        [TYPE_BOOLEAN] = "true or false, yes or no, 1 or 0",
        [TYPE_INT] = "a whole number within 32 bits",
        [TYPE_LONG] = "a whole number within 64 bits",
        [TYPE_FLOAT] = "a number that a float holds, which has about 7 digits",
        [TYPE_DOUBLE] = "a number that a double holds, which has about 16 digits",
        [TYPE_DECIMAL] = "a number that fits without rounding",
        [TYPE_DATE] = "a date such as 2026-03-31, with no time of day",
        [TYPE_TIME] = "a time such as 22:31:08, no finer than microseconds",
        [TYPE_STRING] = "text in UTF-8",
        [TYPE_UUID] = "32 hex digits, with or without dashes",
        [TYPE_FIXED] = "two hex digits for each of its bytes",
        [TYPE_BINARY] = "two hex digits a byte",
    };
    if (type->kind == TYPE_TIMESTAMP || type->kind == TYPE_TIMESTAMPTZ)
        return "a time such as 2026-03-31T22:31:08, no finer than microseconds";
    if (type->kind == TYPE_TIMESTAMP_NS || type->kind == TYPE_TIMESTAMPTZ_NS)
        return "a time such as 2026-03-31T22:31:08, in the years 1678 to 2261";
    return forms[type->kind] ? forms[type->kind] : "null";
}

// A word for null is looked for only here, after the likelier readings have failed.
static Status null_or_wrong(const ValueReader *reader, const Type *type, const Datum *datum,
                            Value *out, Error *err)
{
    *out = value_null();
    if (spelling_is_null(reader->spelling, datum))
        return OK;
    return FAIL(err, ERR_INVALID, "%s is not of type %s: expected %s", datum_show(datum).text,
                type_name(type).text, expectation(type));
}

static bool read_boolean(Bytes text, Value *out)
{
    // With the words that spreadsheets save in German, French, Spanish and Italian.
    static const char *const yes[] = {"true", "t",    "yes",  "y",         "on",  "1",
                                      "1.0",  "wahr", "vrai", "verdadero", "vero"};
    static const char *const no[] = {"false", "f",   "no",     "n",    "off",
                                     "0",     "0.0", "falsch", "faux", "falso"};
    *out = value_integer(is_one_of(text, yes, COUNT_OF(yes)));
    return out->integer || is_one_of(text, no, COUNT_OF(no));
}

static Status read_number(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                          Error *err)
{
    *out = value_integer(0);
    if (type->kind <= TYPE_LONG && text_to_int64(datum->text, &out->integer) &&
        (type->kind == TYPE_LONG || out->integer == (int32_t)out->integer))
        return OK;
    Numeral numeral;
    const Reading reading = spelling_read_numeral(reader, datum, &numeral, err);
    if (reading == READING_UNSETTLED)
        return ERR_INVALID;
    if (reading == READING_ONE && numeral_value(&numeral, type, out))
        return OK;
    *out = value_real(0);
    if (value_kind_of(type) == VALUE_REAL &&
        spelling_is_not_finite(lexer_trim(datum->text), &out->real))
        return OK;
    return null_or_wrong(reader, type, datum, out, err);
}

static bool has_zone(const Type *type)
{
    return type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
}

static int64_t tick_nanos(const Type *type)
{
    if (type->kind == TYPE_DATE)
        return DAY_NANOS;
    return type->kind == TYPE_TIMESTAMP_NS || type->kind == TYPE_TIMESTAMPTZ_NS ? 1 : 1000;
}

// `days` may be any that fit 32 bits, and `nanos` a few days' worth either way.
static bool to_ticks(const Type *type, int64_t days, int64_t nanos, Value *out)
{
    const int64_t tick = tick_nanos(type);
    const Int128 ticks = (Int128)days * (DAY_NANOS / tick) + nanos / tick;
    *out = value_integer((int64_t)ticks);
    return nanos % tick == 0 && ticks == (type->kind == TYPE_DATE ? (int32_t)ticks : out->integer);
}

// A count of seconds or finer is an instant; a count of days is a date on the wall.
static bool epoch_moment(const Numeral *numeral, EpochUnit unit, Moment *out)
{
    const bool in_days = unit >= EPOCH_DAYS;
    Int128 nanos;
    if (!numeral_scaled(numeral, 26, in_days ? 9 : 3 * (EPOCH_NANOS - (int)unit), &nanos))
        return false;
    if (in_days)
        nanos *= DAY_NANOS / SECOND_NANOS;
    if (unit == EPOCH_EXCEL && nanos < (Int128)EXCEL_FIRST_TRUE_DAY * DAY_NANOS)
        return false;
    const Int128 days = nanos / DAY_NANOS - (unit == EPOCH_EXCEL ? EXCEL_1970 : 0);
    *out = (Moment){
        .days = (int64_t)days, .nanos = (int64_t)(nanos % DAY_NANOS), .has_zone = !in_days};
    return days == (int32_t)days;
}

// Moves a moment to UTC for a type with a zone, and to the wall clock for one without.
static Status shift_moment(const Spelling *spelling, const Type *type, const Datum *datum,
                           Moment *moment, Error *err)
{
    const int64_t seconds = moment->days * 86400 + floor_divide(moment->nanos, SECOND_NANOS);
    int32_t offset = moment->offset_seconds;
    if (has_zone(type) && !moment->has_zone && spelling->zone &&
        !time_zone_local_offset(spelling->zone, seconds, &offset))
        return FAIL(err, ERR_INVALID,
                    "%s is ambiguous: the clocks of that time-zone skipped it or showed it twice, "
                    "so write its offset",
                    datum_show(datum).text);
    if (!has_zone(type) && moment->has_zone) {
        if (offset && !spelling->zone)
            return FAIL(err, ERR_INVALID,
                        "%s has an offset, which type %s cannot keep: set time-zone to the zone "
                        "to convert it to",
                        datum_show(datum).text, type_name(type).text);
        offset -= spelling->zone ? time_zone_offset(spelling->zone, seconds - offset) : 0;
    }
    moment->nanos -= offset * SECOND_NANOS;
    return OK;
}

static Status read_instant(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                           Error *err)
{
    const Spelling *spelling = reader->spelling;
    Moment moment;
    Reading reading = spelling_read_moment(reader, datum, &moment, err);
    if (reading == READING_UNSETTLED)
        return ERR_INVALID;
    const bool is_written_out = reading == READING_ONE && (!moment.is_compact || moment.has_time);
    const bool is_plain_date =
        reading == READING_ONE && type->kind == TYPE_DATE && !spelling->epoch_unit;
    Numeral numeral;
    if (!is_written_out && !is_plain_date) {
        reading = spelling_read_numeral(reader, datum, &numeral, err);
        if (reading != READING_NONE && !spelling->epoch_unit)
            return FAIL(err, ERR_INVALID,
                        "%s is ambiguous as a %s: set epoch-unit to s, ms, us, ns, days or excel",
                        datum_show(datum).text, type_name(type).text);
        if (reading == READING_UNSETTLED)
            return ERR_INVALID;
        if (reading == READING_NONE || !epoch_moment(&numeral, spelling->epoch_unit, &moment))
            return null_or_wrong(reader, type, datum, out, err);
    }
    TRY(shift_moment(spelling, type, datum, &moment, err));
    return to_ticks(type, moment.days, moment.nanos, out)
               ? OK
               : null_or_wrong(reader, type, datum, out, err);
}

static bool read_time(Bytes text, Value *out)
{
    int64_t nanos;
    if (!moment_read_time(text, &nanos))
        return false;
    *out = value_integer(nanos / 1000);
    return nanos % 1000 == 0;
}

static bool has_size_of(const Type *type, Bytes bytes)
{
    return type->kind == TYPE_BINARY || bytes.size == type_width(type);
}

static bool read_bytes(Bytes text, const Type *type, Buffer *scratch, Value *out)
{
    Lexer in = lexer_of(text);
    if (type->kind != TYPE_UUID)
        (void)(lexer_take_word(&in, "0x") || lexer_take_word(&in, "\\x"));
    else if (!lexer_take_word(&in, "urn:uuid:") && lexer_take(&in, '{') && in.end[-1] == '}')
        in.end--;
    else if (text.size && text.data[0] == '{')
        return false;
    text = bytes_at(in.at, (size_t)(in.end - in.at));

    scratch->size = 0;
    uint8_t *uuid = buffer_reserve(scratch, UUID_SIZE);
    if (type->kind == TYPE_UUID && uuid_decode(text, uuid))
        scratch->size = UUID_SIZE;
    else if (!hex_decode(text, scratch))
        return false;
    *out = value_bytes(buffer_bytes(scratch));
    return has_size_of(type, out->bytes);
}

static Status read_written(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                           Error *err)
{
    bool read = false;
    switch (type->kind) {
    case TYPE_STRING:
        *out = value_bytes(datum->text);
        return OK;
    case TYPE_INT:
    case TYPE_LONG:
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
    case TYPE_DECIMAL:
        return read_number(reader, type, datum, out, err);
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        return read_instant(reader, type, datum, out, err);
    case TYPE_BOOLEAN:
        read = read_boolean(lexer_trim(datum->text), out);
        break;
    case TYPE_TIME:
        read = read_time(lexer_trim(datum->text), out);
        break;
    case TYPE_UUID:
    case TYPE_FIXED:
    case TYPE_BINARY:
        read = datum_is_text(datum) &&
               read_bytes(lexer_trim(datum->text), type, &reader->scratch, out);
        break;
    default:
        break;
    }
    return read ? OK : null_or_wrong(reader, type, datum, out, err);
}

Datum spelling_of_stored(const Datum *stored, Buffer *scratch)
{
    const Type *type = stored->column->type;
    const Value value = column_get(stored->column, stored->slot);
    scratch->size = 0;
    if (value.kind == VALUE_REAL && isfinite(value.real) && fabs(value.real) < 1e38 &&
        value.real == floor(value.real))
        buffer_printf(scratch, "%.0f", value.real); // Every digit, and not just the first 17.
    else
        value_format(scratch, type, value);
    const bool is_number = type->kind >= TYPE_INT && type->kind <= TYPE_DECIMAL;
    return (Datum){
        .kind = is_number ? DATUM_NUMBER : DATUM_STRING, .span = 1, .text = buffer_bytes(scratch)};
}

static bool is_timestamp(const Type *type)
{
    return type->kind >= TYPE_TIMESTAMP && type->kind <= TYPE_TIMESTAMPTZ_NS;
}

// The conversions that are common enough to be spared a trip through text.
static bool convert_directly(const Type *from, const Type *to, Value *value)
{
    const bool to_integer = to->kind == TYPE_INT || to->kind == TYPE_LONG;
    if (from->kind == TYPE_DOUBLE && to_integer && fabs(value->real) <= EXACT_INTEGER_MAX &&
        value->real == floor(value->real))
        *value = value_integer((int64_t)value->real);
    else if (from->kind != TYPE_INT && from->kind != TYPE_LONG && to_integer)
        return false;
    if (to_integer)
        return to->kind == TYPE_LONG || value->integer == (int32_t)value->integer;
    if (is_timestamp(from) && is_timestamp(to) && has_zone(from) == has_zone(to)) {
        const int64_t day = DAY_NANOS / tick_nanos(from);
        return to_ticks(to, value->integer / day, value->integer % day * tick_nanos(from), value);
    }
    if (from->kind == TYPE_DECIMAL && to->kind == TYPE_DECIMAL)
        return from->scale == to->scale && from->precision <= to->precision;
    return from->kind == to->kind || (from->kind == TYPE_FLOAT && to->kind == TYPE_DOUBLE);
}

static Status read_stored(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                          Error *err)
{
    const Type *from = datum->column->type;
    *out = column_get(datum->column, datum->slot);
    if (out->kind == VALUE_BYTES && !(from->kind == TYPE_UUID && type->kind == TYPE_STRING)) {
        const bool fits = type->kind == TYPE_STRING
                              ? utf8_valid(out->bytes)
                              : value_kind_of(type) == VALUE_BYTES && has_size_of(type, out->bytes);
        return fits ? OK : null_or_wrong(reader, type, datum, out, err);
    }
    if (convert_directly(from, type, out))
        return OK;
    if (type->kind != TYPE_STRING && value_kind_of(type) == VALUE_BYTES)
        return null_or_wrong(reader, type, datum, out, err);
    const Datum written = spelling_of_stored(datum, &reader->scratch);
    return read_written(reader, type, &written, out, err);
}

static Status read_event_decimal(ValueReader *reader, const Type *type, const Datum *datum,
                                 Value *out, Error *err)
{
    const DecimalMode mode = reader->spelling->decimal_mode;
    SCOPED(buffer_free) Buffer digits = {0};
    Numeral numeral;
    if (mode == DECIMALS_STRING || !base64_decode(datum->text, &reader->scratch) ||
        !decimal_append_digits(&digits, buffer_bytes(&reader->scratch), type->scale))
        return read_written(reader, type, datum, out, err);
    if (!mode && numeral_read(datum->text, '.', &numeral))
        return FAIL(err, ERR_INVALID,
                    "%s is ambiguous: set decimal-handling=precise if it is base64, or else "
                    "decimal-handling=string",
                    datum_show(datum).text);
    const Datum number = {.kind = DATUM_NUMBER, .span = 1, .text = buffer_bytes(&digits)};
    return read_written(reader, type, &number, out, err);
}

// A change event with no schema is read by the types of the table's columns.
static Status read_event(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                         Error *err)
{
    static const int64_t unit_nanos[EPOCH_EXCEL + 1] = {[EPOCH_SECONDS] = SECOND_NANOS,
                                                        [EPOCH_MILLIS] = 1000000,
                                                        [EPOCH_MICROS] = 1000,
                                                        [EPOCH_NANOS] = 1};
    int64_t count = 0;
    const bool is_count = datum->kind == DATUM_NUMBER && datum_to_int64(datum, &count);
    reader->scratch.size = 0;
    if (type->kind == TYPE_DECIMAL && datum_is_text(datum))
        return read_event_decimal(reader, type, datum, out, err);
    if (type->kind == TYPE_BINARY || type->kind == TYPE_FIXED) {
        const bool read = datum_is_text(datum) && base64_decode(datum->text, &reader->scratch);
        *out = value_bytes(buffer_bytes(&reader->scratch));
        return read && has_size_of(type, out->bytes)
                   ? OK
                   : FAIL(err, ERR_INVALID, "%s is not of type %s in base64",
                          datum_show(datum).text, type_name(type).text);
    }
    *out = value_integer(count);
    if (is_count && type->kind == TYPE_DATE)
        return count == (int32_t)count ? OK : null_or_wrong(reader, type, datum, out, err);
    if (!is_count || type->kind != TYPE_TIME)
        return read_written(reader, type, datum, out, err);
    const int64_t unit = unit_nanos[reader->spelling->epoch_unit];
    if (!unit)
        return FAIL(err, ERR_INVALID,
                    "%s is ambiguous as a time: set epoch-unit to s, ms, us or ns",
                    datum_show(datum).text);
    if (count < 0 || count >= DAY_NANOS / unit || count * unit % 1000)
        return null_or_wrong(reader, type, datum, out, err);
    *out = value_integer(count * unit / 1000);
    return OK;
}

Status spelling_read(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                     Error *err)
{
    if (datum->kind == DATUM_STORED)
        return read_stored(reader, type, datum, out, err);
    if (datum->kind == DATUM_NULL || datum_is_nested(datum) ||
        is_null_text(reader->spelling, datum))
        return null_or_wrong(reader, type, datum, out, err);
    return reader->spelling->is_debezium ? read_event(reader, type, datum, out, err)
                                         : read_written(reader, type, datum, out, err);
}
