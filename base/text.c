#include "base/text.h"

#include <strings.h>

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    const size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

Strings text_split(const char *text, char separator, Arena *arena)
{
    Strings parts = {0};
    for (const char *end; *text; text = *end ? end + 1 : end) {
        text += strspn(text, " ");
        end = strchrnul(text, separator);
        size_t size = (size_t)(end - text);
        while (size && text[size - 1] == ' ')
            size--;
        if (size)
            VEC_PUSH(arena, parts, arena_string(arena, bytes_at(text, size)));
    }
    return parts;
}

bool text_to_int64(Bytes text, int64_t *out)
{
    const bool negative = text.size && text.data[0] == '-';
    size_t at = negative || (text.size && text.data[0] == '+');
    if (at == text.size)
        return false;
    int64_t value = 0; // Gathered below zero, where there is room for INT64_MIN.
    for (; at < text.size; at++) {
        const int digit = text.data[at] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_sub_overflow(value, digit, &value))
            return false;
    }
    if (!negative && value == INT64_MIN)
        return false;
    *out = negative ? value : -value;
    return true;
}

bool text_is_word(Bytes text, const char *word)
{
    return text.size == strlen(word) &&
           (!text.size || strncasecmp((const char *)text.data, word, text.size) == 0);
}

bool text_to_bool(Bytes text, bool *out)
{
    if (!text_is_word(text, "true") && !text_is_word(text, "false"))
        return false;
    *out = text.size == strlen("true");
    return true;
}

size_t utf8_decode(Bytes text, uint32_t *code_point)
{
    if (!text.size)
        return 0;
    const uint8_t lead = text.data[0];
    if (lead < 0x80) {
        *code_point = lead;
        return 1;
    }
    const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || size > text.size)
        return 0;
    uint32_t code = lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text.data[i] & 0x3fU);
    }
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (code < least[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    *code_point = code;
    return size;
}

void utf8_append(Buffer *out, uint32_t code_point)
{
    if (code_point < 0x80) {
        buffer_append_byte(out, (uint8_t)code_point);
        return;
    }
    const size_t size = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    uint8_t *at = buffer_extend(out, size);
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        at[i] = (uint8_t)(0x80 | (code_point & 0x3f));
    at[0] = (uint8_t)(0xf00U >> size | code_point);
}

bool utf8_valid(Bytes text)
{
    for (size_t at = 0; at < text.size;) {
        if (text.size - at >= 8 && !(load_le64(text.data + at) & 0x8080808080808080U)) {
            at += 8;
            continue;
        }
        uint32_t code;
        const size_t size = utf8_decode(bytes_at(text.data + at, text.size - at), &code);
        if (!size)
            return false;
        at += size;
    }
    return true;
}

Bytes utf8_prefix(Bytes text, size_t characters)
{
    for (size_t at = 0; at < text.size; at++) {
        if ((text.data[at] & 0xc0) != 0x80 && characters-- == 0)
            return bytes_at(text.data, at);
    }
    return text;
}

static void append_hex_byte(Buffer *out, uint8_t byte, const char *digits)
{
    uint8_t *at = buffer_extend(out, 2);
    at[0] = (uint8_t)digits[byte >> 4];
    at[1] = (uint8_t)digits[byte & 0xf];
}

void hex_append(Buffer *out, Bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        append_hex_byte(out, bytes.data[i], "0123456789abcdef");
}

static int hex_digit(uint8_t c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool hex_pair(const uint8_t *at, uint8_t *out)
{
    const int high = hex_digit(at[0]), low = hex_digit(at[1]);
    if (high < 0 || low < 0)
        return false;
    *out = (uint8_t)(high << 4 | low);
    return true;
}

bool hex_decode(Bytes text, Buffer *out)
{
    if (text.size % 2)
        return false;
    for (size_t i = 0; i < text.size; i += 2) {
        if (!hex_pair(text.data + i, buffer_extend(out, 1)))
            return false;
    }
    return true;
}

static bool uuid_has_dash_before(size_t byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

void uuid_append(Buffer *out, const uint8_t uuid[16])
{
    for (size_t i = 0; i < 16; i++) {
        if (uuid_has_dash_before(i))
            buffer_append_byte(out, '-');
        hex_append(out, bytes_at(&uuid[i], 1));
    }
}

bool uuid_decode(Bytes text, uint8_t out[16])
{
    if (text.size != 36)
        return false;
    const uint8_t *at = text.data;
    for (size_t i = 0; i < 16; i++, at += 2) {
        if ((uuid_has_dash_before(i) && *at++ != '-') || !hex_pair(at, &out[i]))
            return false;
    }
    return true;
}

void percent_encode(Buffer *out, Bytes text, const char *keep)
{
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t c = text.data[i];
        const bool alphanumeric =
            (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
        if (alphanumeric || (c && (strchr("-._~", c) || (keep && strchr(keep, c))))) {
            buffer_append_byte(out, c);
        } else {
            buffer_append_byte(out, '%');
            append_hex_byte(out, c, "0123456789ABCDEF");
        }
    }
}

bool percent_decode(Bytes text, bool plus_is_space, Buffer *out)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (c == '%') {
            if (text.size - i < 3 || !hex_pair(text.data + i + 1, &c))
                return false;
            i += 2;
        } else if (c == '+' && plus_is_space) {
            c = ' ';
        }
        buffer_append_byte(out, c);
    }
    return true;
}

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_append(Buffer *out, Bytes bytes)
{
    for (size_t at = 0; at < bytes.size; at += 3) {
        const size_t count = MIN(bytes.size - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < count ? bytes.data[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            buffer_append_byte(out, i > count ? '='
                                              : (uint8_t)base64_digits[group >> (18 - 6 * i) & 63]);
    }
}

bool base64_decode(Bytes text, Buffer *out)
{
    if (text.size % 4)
        return false;
    for (int pads = 0; pads < 2 && text.size && text.data[text.size - 1] == '='; pads++)
        text.size--;
    uint32_t bits = 0;
    for (size_t at = 0; at < text.size; at++) {
        const char *digit = text.data[at] ? strchr(base64_digits, text.data[at]) : NULL;
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - base64_digits);
        if (at % 4)
            buffer_append_byte(out, (uint8_t)(bits >> (6 - 2 * (at % 4))));
    }
    return true;
}
