// Numbers as people write them: with either decimal mark, thousands separators, an exponent, and a
// minus before, after or as brackets. The digits are kept, so that no conversion rounds unseen.
#pragma once
#include "storage/column/value.h"

#define NUMERAL_DIGITS_MAX 320

// The value is 0.digits times 10 to the `point`.
typedef struct Numeral {
    bool negative;
    int count, point; // `digits` has no zero at either end, so zero itself has none.

    // How it was written.
    int scale;      // Digits after the mark.
    char separator; // Between thousands: ',', '.', ' ', '_' for any other, or 0.
    bool has_mark, has_exponent, has_exponent_sign;
    bool has_leading_zero;
    bool has_odd_sign; // Anything but a minus in front.

    char digits[NUMERAL_DIGITS_MAX];
} Numeral;

// `mark` is '.' or ','. Takes the whole text or returns false.
bool numeral_read(Bytes text, char mark, Numeral *out);

// The value times 10 to the `scale`, if that is whole and has at most `precision` digits.
bool numeral_scaled(const Numeral *numeral, int precision, int scale, Int128 *out);

// As an int, long, decimal, float or double; false if that would lose digits. A double takes any
// fraction of up to 17 digits, since programs differ in the last digit that they print for one.
bool numeral_value(const Numeral *numeral, const Type *type, Value *out);

// Whether the nearest double, printed to as many digits, gives the same ones.
bool numeral_survives_double(const Numeral *numeral);
