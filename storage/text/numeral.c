#include "storage/text/numeral.h"

#include "storage/text/lexer.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MINUS_SIGN "\u2212"
#define TEXT_SIZE_MAX 2000
#define EXACT_POWER_MAX 22 // The last power of ten that a double holds exactly.

// Zeros that may yet turn out to be the last digits.
typedef struct DigitRun {
    int total, zeros;
    bool overflowed;
} DigitRun;

// Returns how many digits it took.
static inline int take_digits(Lexer *in, DigitRun *run, Numeral *out)
{
    const uint8_t *start = in->at;
    int count = out->count, zeros = run->zeros;
    Lexer rest = *in;
    for (; lexer_at_digit(&rest); rest.at++) {
        if (*rest.at == '0') {
            zeros += count > 0;
        } else if (count + zeros >= NUMERAL_DIGITS_MAX) {
            run->overflowed = true;
        } else {
            for (; zeros; zeros--)
                out->digits[count++] = '0';
            out->digits[count++] = (char)*rest.at;
        }
    }
    *in = rest;
    out->count = count;
    run->zeros = zeros;
    run->total += (int)(rest.at - start);
    return (int)(rest.at - start);
}

static char take_separator(Lexer *in, char mark)
{
    const int byte = lexer_peek(in);
    if (byte < 0 || byte == mark)
        return 0;
    if (byte == ',' || byte == '.' || byte == ' ')
        return (char)*in->at++;
    const bool other = lexer_take(in, '\'') || lexer_take_word(in, NO_BREAK_SPACE) ||
                       lexer_take_word(in, NARROW_SPACE) || lexer_take_word(in, "\u2009") ||
                       lexer_take_word(in, "\u2019");
    return other ? '_' : 0;
}

// Groups have three digits, but in India all before the last have two.
static bool take_whole(Lexer *in, char mark, DigitRun *run, Numeral *out)
{
    const bool starts_with_zero = lexer_peek(in) == '0';
    const int first = take_digits(in, run, out);
    out->has_leading_zero = starts_with_zero && first > 1;
    int size = 3;
    for (char separator; (separator = take_separator(in, mark));) {
        const bool is_second = !out->separator;
        const int before = size;
        size = take_digits(in, run, out);
        if (!first || first > 3 || starts_with_zero || (!is_second && separator != out->separator))
            return false;
        if (size != 3 &&
            !(size == 2 && separator == ',' && first < 3 && (is_second || before == 2)))
            return false;
        out->separator = separator;
    }
    return size == 3;
}

static bool take_exponent(Lexer *in, Numeral *out)
{
    out->has_exponent = lexer_take(in, 'e') || lexer_take(in, 'E');
    if (!out->has_exponent)
        return true;
    const bool negative = lexer_take(in, '-');
    out->has_exponent_sign = negative || lexer_take(in, '+');
    int64_t exponent;
    if (!lexer_take_digits(in, 6, &exponent))
        return false;
    out->point += (int)(negative ? -exponent : exponent);
    return true;
}

bool numeral_read(Bytes text, char mark, Numeral *out)
{
    memset(out, 0, offsetof(Numeral, digits));
    if (text.size > TEXT_SIZE_MAX)
        return false;
    Lexer in = lexer_of(text);
    bool bracketed = false;
    if (!lexer_at_digit(&in)) {
        bracketed = lexer_take(&in, '(');
        out->negative = bracketed || lexer_take(&in, '-') || lexer_take_word(&in, MINUS_SIGN);
        out->has_odd_sign = bracketed || (!out->negative && lexer_take(&in, '+'));
    }
    DigitRun run = {0};
    if (!take_whole(&in, mark, &run, out))
        return false;
    out->has_mark = lexer_take(&in, mark);
    if (out->has_mark)
        out->scale = take_digits(&in, &run, out);
    out->point = out->count + run.zeros - out->scale;
    if (!run.total || run.overflowed || !take_exponent(&in, out))
        return false;
    if (!out->count)
        out->point = 0;
    if (!out->negative && !out->has_odd_sign && lexer_take(&in, '-'))
        out->negative = out->has_odd_sign = true;
    return (!bracketed || lexer_take(&in, ')')) && lexer_ended(&in);
}

static uint64_t small_digits(const Numeral *numeral, int count)
{
    uint64_t number = 0;
    for (int i = 0; i < count; i++)
        number = number * 10 + (uint64_t)(i < numeral->count ? numeral->digits[i] - '0' : 0);
    return number;
}

bool numeral_scaled(const Numeral *numeral, int precision, int scale, Int128 *out)
{
    const int count = numeral->count ? numeral->point + scale : 0;
    if (count < numeral->count || count > precision)
        return false;
    Int128 number = small_digits(numeral, MIN(count, 19));
    for (int i = 19; i < count; i++)
        number = number * 10 + (i < numeral->count ? numeral->digits[i] - '0' : 0);
    *out = numeral->negative ? -number : number;
    return true;
}

// The magnitude, correctly rounded.
static double nearest_real(const Numeral *numeral, bool is_float)
{
    static const double powers[EXACT_POWER_MAX + 1] = {
        1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const int exponent = numeral->point - numeral->count;
    // With both operands exact, one operation rounds correctly.
    if (numeral->count <= (is_float ? FLT_DIG : DBL_DIG) &&
        abs(exponent) <= (is_float ? 10 : EXACT_POWER_MAX)) {
        const double digits = (double)small_digits(numeral, numeral->count);
        const double real = exponent < 0 ? digits / powers[-exponent] : digits * powers[exponent];
        return is_float ? (float)real : real;
    }
    char text[NUMERAL_DIGITS_MAX + 16];
    char *at = mempcpy(text, numeral->digits, (size_t)numeral->count);
    *at++ = 'e';
    *at++ = exponent < 0 ? '-' : '+';
    for (int place = 100; place; place /= 10)
        *at++ = (char)('0' + MIN(abs(exponent), 999) / place % 10);
    *at = 0;
    return is_float ? strtof(text, NULL) : strtod(text, NULL);
}

static bool prints_the_same(const Numeral *numeral, double magnitude)
{
    char text[NUMERAL_DIGITS_MAX + 16];
    snprintf(text, sizeof text, "%.*e", numeral->count - 1, magnitude);
    Numeral printed;
    return numeral_read(bytes_of(text), '.', &printed) && printed.point == numeral->point &&
           printed.count == numeral->count &&
           memcmp(printed.digits, numeral->digits, (size_t)printed.count) == 0;
}

bool numeral_survives_double(const Numeral *numeral)
{
    if (numeral->count <= DBL_DIG && abs(numeral->point) < DBL_MAX_10_EXP - 1)
        return true;
    return prints_the_same(numeral, nearest_real(numeral, false));
}

static bool keeps_digits(const Numeral *numeral, double magnitude, bool is_float)
{
    if (!numeral->count)
        return true;
    if (magnitude == 0 || isinf(magnitude))
        return false;
    if (is_float) {
        // The second is how a float looks when it was printed as a double.
        return (numeral->count <= FLT_DIG && magnitude >= FLT_MIN) ||
               (numeral->count <= DBL_DECIMAL_DIG && numeral->point <= DBL_DIG &&
                nearest_real(numeral, false) == magnitude) ||
               prints_the_same(numeral, magnitude);
    }
    const bool is_integer = numeral->point >= numeral->count && !numeral->has_exponent;
    return numeral->count <= (is_integer ? DBL_DIG : DBL_DECIMAL_DIG) ||
           prints_the_same(numeral, magnitude);
}

bool numeral_value(const Numeral *numeral, const Type *type, Value *out)
{
    if (type->kind == TYPE_FLOAT || type->kind == TYPE_DOUBLE) {
        const double magnitude = nearest_real(numeral, type->kind == TYPE_FLOAT);
        *out = value_real(numeral->negative ? -magnitude : magnitude);
        return keeps_digits(numeral, magnitude, type->kind == TYPE_FLOAT);
    }
    if (type->kind == TYPE_DECIMAL) {
        out->kind = VALUE_DECIMAL;
        return numeral_scaled(numeral, type->precision, type->scale, &out->decimal);
    }
    Int128 whole;
    if (!numeral_scaled(numeral, 19, 0, &whole))
        return false;
    *out = value_integer((int64_t)whole);
    return whole == (type->kind == TYPE_INT ? (int32_t)whole : (int64_t)whole);
}
