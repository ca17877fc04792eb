// A column gets a type other than string only if every value of it reads back without loss, and
// nothing about how it was written suggests that it is a code.
#include "storage/text/infer.h"

#include "base/text.h"
#include "storage/text/lexer.h"

#include <inttypes.h>

#define PRECISION_MAX 38
#define PRECISION_OF_LONG 18

enum {
    SAW_TEXT = 1 << 0,
    SAW_BOOLEAN = 1 << 1,
    SAW_NUMBER = 1 << 2,
    SAW_CELL_NUMBER = 1 << 3,
    SAW_NOT_FINITE = 1 << 4,
    SAW_DATE = 1 << 5,
    SAW_TIME = 1 << 6,
    SAW_ZONE = 1 << 7,
    SAW_ANY_NUMBER = SAW_NUMBER | SAW_CELL_NUMBER | SAW_NOT_FINITE,
    SAW_ANY_MOMENT = SAW_DATE | SAW_TIME | SAW_ZONE,
};

static const Type long_type = {.kind = TYPE_LONG}, double_type = {.kind = TYPE_DOUBLE};

static void note_unsettled(Survey *survey, Shape *shape, const Error *err)
{
    if (!shape->facts.unsettled)
        shape->facts.unsettled =
            arena_printf(survey->arena, "%s %" PRId64 ", column %s: %s", survey->line_word,
                         survey->line, shape->path, err->message);
}

// 007, +4930123456, 612 345 678, (555) and 12E34.
static bool is_code(const Numeral *numeral)
{
    return numeral->has_leading_zero || (numeral->has_mark && !numeral->scale) ||
           (!numeral->has_mark && (numeral->has_odd_sign || numeral->separator == ' ' ||
                                   (numeral->has_exponent && !numeral->has_exponent_sign)));
}

static void note_numeral(Facts *facts, const Numeral *numeral)
{
    const bool first = !(facts->kinds & (SAW_NUMBER | SAW_CELL_NUMBER));
    const int needed_scale = MAX(numeral->count - numeral->point, 0);
    facts->whole_digits = MAX(facts->whole_digits, numeral->point);
    facts->needed_scale = MAX(facts->needed_scale, needed_scale);
    facts->least_scale = first ? numeral->scale : MIN(facts->least_scale, numeral->scale);
    facts->most_scale = MAX(facts->most_scale, numeral->scale);
    facts->has_mark |= numeral->has_mark;
    facts->has_exponent |= numeral->has_exponent;
    facts->has_trailing_zero |= numeral->scale > needed_scale;
    facts->has_dotted_groups |= numeral->separator == '.';
    Value value;
    facts->passes_long = facts->passes_long || !numeral_value(numeral, &long_type, &value);
    facts->strains_double = facts->strains_double || !numeral_survives_double(numeral);
    if (facts->strains_double && !facts->passes_double)
        facts->passes_double = !numeral_value(numeral, &double_type, &value);
}

static unsigned note_number(Survey *survey, Shape *shape, const Datum *datum)
{
    Numeral numeral;
    Error err;
    const Reading reading = spelling_read_numeral(&shape->reader, datum, &numeral, &err);
    if (reading == READING_NONE || (datum->kind == DATUM_CELL && is_code(&numeral)))
        return 0;
    if (reading == READING_UNSETTLED)
        note_unsettled(survey, shape, &err);
    note_numeral(&shape->facts, &numeral);
    return datum->kind == DATUM_CELL ? SAW_CELL_NUMBER : SAW_NUMBER;
}

static unsigned note_moment(Survey *survey, Shape *shape, const Datum *datum)
{
    Moment moment;
    Error err;
    const Reading reading = spelling_read_moment(&shape->reader, datum, &moment, &err);
    // 1.2.26 is likelier a version, and a year beyond these a part number.
    if (reading == READING_NONE || (moment.is_compact && !moment.has_time) ||
        (moment.has_short_year && !survey->spelling->date_order) || moment.nanos % 1000 ||
        moment.days < -719162 || moment.days > 2932896)
        return 0;
    if (reading == READING_UNSETTLED)
        note_unsettled(survey, shape, &err);
    return SAW_DATE | (moment.has_time ? SAW_TIME : 0) | (moment.has_zone ? SAW_ZONE : 0);
}

static unsigned note_text(Survey *survey, Shape *shape, const Datum *datum)
{
    const char *null_text = survey->spelling->null_text;
    if (null_text && bytes_equal(datum->text, bytes_of(null_text)))
        return 0;
    const bool is_cell = datum->kind == DATUM_CELL;
    unsigned kind = is_cell ? note_number(survey, shape, datum) : 0;
    if (!kind)
        kind = note_moment(survey, shape, datum);
    if (kind)
        return kind;
    const Bytes text = lexer_trim(datum->text);
    double real;
    bool truth;
    if (spelling_is_not_finite(text, &real))
        return SAW_NOT_FINITE;
    if (is_cell && text_to_bool(text, &truth))
        return SAW_BOOLEAN;
    return is_cell && spelling_is_null(survey->spelling, datum) ? 0 : SAW_TEXT;
}

static unsigned note_stored(Survey *survey, Shape *shape, const Datum *datum)
{
    const TypeKind kind = datum->column->type->kind;
    const Value value = column_get(datum->column, datum->slot);
    if (kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS)
        shape->facts.has_nanos |= value.integer % 1000 != 0;
    if (value.kind != VALUE_REAL || !survey->has_key)
        return 0;
    const Datum written = spelling_of_stored(datum, &survey->scratch);
    const unsigned number = note_number(survey, shape, &written);
    return number ? number : SAW_NOT_FINITE;
}

static bool widest_of(const Type *type, Type *out)
{
    *out = type->kind == TYPE_INT ? long_type : type->kind == TYPE_FLOAT ? double_type : *type;
    if (type->kind == TYPE_DECIMAL)
        out->precision = PRECISION_MAX;
    return type->kind == TYPE_INT || type->kind == TYPE_FLOAT || type->kind == TYPE_DECIMAL;
}

static void note_promotion(Shape *shape, const Datum *datum)
{
    const Type *type = &shape->field->type;
    Type widest;
    Value value;
    Error ignored;
    if (!widest_of(type, &widest) ||
        spelling_read(&shape->reader, type, datum, &value, &ignored) == OK ||
        spelling_read(&shape->reader, &widest, datum, &value, &ignored) != OK)
        return;
    int precision = 1;
    for (Int128 rest = value.kind == VALUE_DECIMAL ? value.decimal : 0; rest /= 10;)
        precision++;
    shape->facts.wider_precision = MAX(shape->facts.wider_precision, precision);
}

void infer_note(Survey *survey, Shape *shape, const Datum *datum)
{
    Facts *facts = &shape->facts;
    const bool is_string = shape->field
                               ? shape->field->type.kind == TYPE_STRING
                               : (facts->kinds & SAW_TEXT) || shape->declared.kind == TYPE_STRING;
    if (is_string)
        return;
    if (datum_is_text(datum) && !shape->reader.knows_habits)
        shape->reader.habits |= spelling_habits(survey->spelling, datum->text);
    if (shape->field) {
        if (survey->adds_columns)
            note_promotion(shape, datum);
    } else if (datum->kind == DATUM_STORED) {
        facts->kinds |= note_stored(survey, shape, datum);
    } else if (datum->kind == DATUM_NUMBER) {
        const unsigned number = note_number(survey, shape, datum);
        facts->kinds |= number ? number : SAW_TEXT;
    } else {
        facts->kinds |= datum_is_text(datum) ? note_text(survey, shape, datum) : SAW_BOOLEAN;
    }
}

bool infer_is_total(const Shape *shape, const Datum *datum)
{
    const unsigned kinds = shape->facts.kinds;
    if (datum->kind != DATUM_CELL || !kinds || (kinds & SAW_TEXT))
        return false;
    Lexer in = lexer_of(lexer_trim(datum->text));
    lexer_take_word(&in, "grand ");
    if (!lexer_take_word(&in, "totals") && !lexer_take_word(&in, "total") &&
        !lexer_take_word(&in, "sum"))
        return false;
    lexer_take(&in, ':');
    return lexer_ended(&in);
}

// Amounts are written with a fixed number of decimals; measurements with as many as they need.
static bool looks_like_amounts(const Facts *facts)
{
    return facts->kinds == SAW_CELL_NUMBER && !facts->has_exponent &&
           facts->least_scale == facts->most_scale &&
           (facts->most_scale == 2 || (facts->most_scale > 2 && facts->has_trailing_zero));
}

static Type number_type(const Facts *facts, bool is_key)
{
    const Type string = {.kind = TYPE_STRING};
    const bool can_be_double = !is_key && !facts->passes_double;
    if (facts->kinds & SAW_NOT_FINITE)
        return can_be_double && facts->kinds != SAW_NOT_FINITE ? double_type : string;
    if (!facts->has_mark && !facts->has_exponent)
        return facts->passes_long ? string : long_type;
    if (is_key && !facts->passes_long && facts->most_scale < 2)
        return long_type; // pandas writes 42.0.

    const int scale = MAX(facts->needed_scale, facts->has_exponent ? 0 : facts->most_scale);
    const int digits = facts->whole_digits + scale;
    if (digits <= PRECISION_MAX && (is_key || facts->strains_double || looks_like_amounts(facts)))
        return (Type){.kind = TYPE_DECIMAL,
                      .precision = digits < PRECISION_OF_LONG ? PRECISION_OF_LONG : PRECISION_MAX,
                      .scale = scale};
    return can_be_double ? double_type : string;
}

// Nanoseconds need format version 3, and pandas saves them whether or not it has any.
static Type declared_type(const Shape *shape, bool is_key)
{
    Type type = shape->declared;
    if (type.kind == TYPE_TIMESTAMP_NS && !shape->facts.has_nanos)
        type.kind = TYPE_TIMESTAMP;
    if (type.kind == TYPE_TIMESTAMPTZ_NS && !shape->facts.has_nanos)
        type.kind = TYPE_TIMESTAMPTZ;
    return is_key && value_kind_of(&type) == VALUE_REAL ? number_type(&shape->facts, true) : type;
}

static bool has_both(unsigned habits, unsigned pair)
{
    return (habits & pair) == pair;
}

static Type written_type(const Shape *shape, bool is_key)
{
    const Facts *facts = &shape->facts;
    const Spelling *spelling = shape->reader.spelling;
    const unsigned kinds = facts->kinds, habits = shape->reader.habits;
    if (kinds == SAW_BOOLEAN)
        return (Type){.kind = TYPE_BOOLEAN};
    if (kinds && !(kinds & ~(unsigned)SAW_ANY_MOMENT) &&
        !has_both(habits, HABIT_DAY_FIRST | HABIT_MONTH_FIRST))
        return (Type){.kind = kinds & SAW_ZONE   ? TYPE_TIMESTAMPTZ
                              : kinds & SAW_TIME ? TYPE_TIMESTAMP
                                                 : TYPE_DATE};
    const bool marks_agree = spelling->decimal_mark || facts->unsettled ||
                             (!has_both(habits, HABIT_POINT | HABIT_COMMA) &&
                              (facts->has_mark || !facts->has_dotted_groups));
    if (kinds && !(kinds & ~(unsigned)SAW_ANY_NUMBER) && marks_agree)
        return number_type(facts, is_key);
    return (Type){.kind = TYPE_STRING};
}

Status shape_infer(const Shape *shape, bool is_key, Type *out, Error *err)
{
    *out = shape->declared.kind == TYPE_UNKNOWN ? written_type(shape, is_key)
                                                : declared_type(shape, is_key);
    if (out->kind != TYPE_STRING && shape->facts.unsettled)
        return FAIL(err, ERR_INVALID, "%s", shape->facts.unsettled);
    return OK;
}

bool shape_promote(const Shape *shape, Type *out)
{
    if (!shape->facts.wider_precision || !widest_of(&shape->field->type, out))
        return false;
    if (out->kind == TYPE_DECIMAL)
        out->precision = shape->facts.wider_precision;
    return true;
}
