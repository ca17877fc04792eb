// Takes what it recognises off the front of a short text.
#pragma once
#include "base/bytes.h"

#include <strings.h>

#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"

typedef struct Lexer {
    const uint8_t *at, *end;
} Lexer;

static inline Lexer lexer_of(Bytes text)
{
    return (Lexer){text.data, text.size ? text.data + text.size : text.data};
}

static inline bool lexer_ended(const Lexer *in)
{
    return in->at == in->end;
}

static inline int lexer_peek(const Lexer *in) // -1 at the end.
{
    return lexer_ended(in) ? -1 : *in->at;
}

static inline bool lexer_at_digit(const Lexer *in)
{
    return !lexer_ended(in) && *in->at >= '0' && *in->at <= '9';
}

static inline bool lexer_take(Lexer *in, int byte)
{
    if (lexer_ended(in) || *in->at != byte)
        return false;
    in->at++;
    return true;
}

static inline bool lexer_take_word(Lexer *in, const char *word) // In any case of ASCII letters.
{
    const size_t size = strlen(word);
    if ((size_t)(in->end - in->at) < size || (*in->at | 0x20) != ((uint8_t)word[0] | 0x20) ||
        strncasecmp((const char *)in->at, word, size) != 0)
        return false;
    in->at += size;
    return true;
}

// Takes up to `most` digits, at most 18, and returns how many.
static inline int lexer_take_digits(Lexer *in, int most, int64_t *out)
{
    int count = 0;
    int64_t number = 0;
    for (; count < most && lexer_at_digit(in); count++)
        number = number * 10 + (*in->at++ - '0');
    *out = number;
    return count;
}

static inline bool lexer_take_spaces(Lexer *in)
{
    const uint8_t *start = in->at;
    while (lexer_take(in, ' ') || lexer_take_word(in, NO_BREAK_SPACE) ||
           lexer_take_word(in, NARROW_SPACE))
        continue;
    return in->at != start;
}

Bytes lexer_trim_slowly(Bytes text);

// Without the white space, no-break spaces and byte order marks at either end.
static inline Bytes lexer_trim(Bytes text)
{
    const bool clean =
        text.size && (int8_t)text.data[0] > ' ' && (int8_t)text.data[text.size - 1] > ' ';
    return clean ? text : lexer_trim_slowly(text);
}
