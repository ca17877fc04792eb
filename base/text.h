// Small jobs on strings: tests, numbers, UTF-8, hex and percent-encoding.
#pragma once
#include "base/buffer.h"

bool text_equal(const char *a, const char *b); // NULL equals only NULL.
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
bool text_is_word(Bytes text, const char *word); // Equal, in any case of ASCII letters.

// The parts between separators, without the spaces around them. Empty ones are left out.
Strings text_split(const char *text, char separator, Arena *arena);

// Both take the whole text or return false.
bool text_to_int64(Bytes text, int64_t *out); // An optional sign, then digits.
bool text_to_bool(Bytes text, bool *out);     // true or false, in any case.

// The length of the well-formed UTF-8 character that `text` starts with, or 0.
size_t utf8_decode(Bytes text, uint32_t *code_point);
void utf8_append(Buffer *out, uint32_t code_point);
bool utf8_valid(Bytes text);
Bytes utf8_prefix(Bytes text, size_t characters);

void hex_append(Buffer *out, Bytes bytes); // Lower case.
bool hex_decode(Bytes text, Buffer *out);  // Appends. False unless all of it is pairs of digits.

void base64_append(Buffer *out, Bytes bytes);
bool base64_decode(Bytes text, Buffer *out); // Appends. False unless it is standard, with padding.

void uuid_append(Buffer *out, const uint8_t uuid[16]);
bool uuid_decode(Bytes text, uint8_t out[16]); // The 8-4-4-4-12 form, in any case.

// Escapes every byte but RFC 3986's unreserved ones and those in `keep`.
void percent_encode(Buffer *out, Bytes text, const char *keep);
// Appends. False on a % that two hex digits do not follow.
bool percent_decode(Bytes text, bool plus_is_space, Buffer *out);
