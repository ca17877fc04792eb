// Turns a datum into a value of a primitive type, exactly or not at all. Where text can be read in
// two ways, an option or the habits of its column must say which; it is never guessed.
#pragma once
#include "storage/text/datum.h"
#include "storage/text/moment.h"
#include "storage/text/numeral.h"
#include "storage/text/time_zone.h"

typedef enum EpochUnit {
    EPOCH_UNKNOWN,
    EPOCH_SECONDS,
    EPOCH_MILLIS,
    EPOCH_MICROS,
    EPOCH_NANOS,
    EPOCH_DAYS,
    EPOCH_EXCEL, // Days from 1899-12-30.
} EpochUnit;

// What text in a decimal column is, in a change event that has no schema.
typedef enum DecimalMode {
    DECIMALS_UNKNOWN,
    DECIMALS_PRECISE, // Base64, at the column's scale.
    DECIMALS_STRING,
} DecimalMode;

// What holds for a whole body. Zero-initialised, nothing is known.
typedef struct Spelling {
    char decimal_mark;
    DateOrder date_order;
    EpochUnit epoch_unit;
    const TimeZone *zone;  // NULL: UTC.
    const char *null_text; // Null in every column, strings too.
    bool doubts_point;     // 1.234 may be 1234, as it may where semicolons part the cells.
    bool is_debezium;      // Bytes are in base64, and a number in a date column counts days.
    DecimalMode decimal_mode;
} Spelling;

// What values that can be read in one way only show about their column.
typedef enum Habit {
    HABIT_POINT = 1 << 0,
    HABIT_COMMA = 1 << 1,
    HABIT_TRUSTED_POINT = 1 << 2, // Such as 1.234, where there was no cause to doubt it.
    HABIT_DAY_FIRST = 1 << 3,
    HABIT_MONTH_FIRST = 1 << 4,
} Habit;

unsigned spelling_habits(const Spelling *spelling, Bytes text);

// Reads the values of one column. Free `scratch` after use.
typedef struct ValueReader {
    const Spelling *spelling;
    unsigned habits;
    bool knows_habits;
    bool wants_habits; // Set by a failure that may pass once they are known.
    Buffer scratch;
} ValueReader;

// Bytes in *out are borrowed from the datum or the reader. ERR_INVALID quotes the value, and names
// the option that would settle it, if one would.
MUST_USE Status spelling_read(ValueReader *reader, const Type *type, const Datum *datum, Value *out,
                              Error *err);

// Whether a datum stands for null in a column of any type but string.
bool spelling_is_null(const Spelling *spelling, const Datum *datum);
bool spelling_is_not_finite(Bytes text, double *out); // NaN and the infinities.

typedef enum Reading {
    READING_NONE, // It is not such a thing.
    READING_ONE,
    READING_UNSETTLED, // The error says what would settle it, and *out is one of the readings.
} Reading;

// For JSON numbers and for text, without the spaces around it.
Reading spelling_read_numeral(ValueReader *reader, const Datum *datum, Numeral *out, Error *err);
Reading spelling_read_moment(ValueReader *reader, const Datum *datum, Moment *out, Error *err);

// A stored datum as JSON would have it. Its text is borrowed from `scratch`.
Datum spelling_of_stored(const Datum *stored, Buffer *scratch);
