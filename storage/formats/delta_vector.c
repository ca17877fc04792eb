#include "storage/formats/delta_vector.h"

#include "base/text.h"

#define UUID_Z85_SIZE 20

static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyz"
                             "ABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

void z85_append(Buffer *out, Bytes bytes)
{
    for (size_t at = 0; at < bytes.size; at += 4) {
        uint8_t group[4] = {0};
        memcpy(group, bytes.data + at, MIN(bytes.size - at, sizeof group));
        uint8_t *text = buffer_extend(out, 5);
        for (uint32_t word = load_be32(group), i = 5; i--; word /= 85)
            text[i] = (uint8_t)digits[word % 85];
    }
}

bool z85_decode(Bytes text, Buffer *out)
{
    uint64_t word = 0;
    for (size_t at = 0; at < text.size; at++) {
        const char *digit = memchr(digits, text.data[at], sizeof digits - 1);
        if (!digit || (word = word * 85 + (uint64_t)(digit - digits)) > UINT32_MAX)
            return false;
        if (at % 5 == 4) {
            const uint32_t big_endian = __builtin_bswap32((uint32_t)word);
            buffer_append(out, &big_endian, sizeof big_endian);
            word = 0;
        }
    }
    return text.size % 5 == 0;
}

Status delta_vector_locate(const char *table, const char *text, Arena *arena, const char **out,
                           Error *err)
{
    SCOPED(buffer_free) Buffer uuid = {0};
    SCOPED(buffer_free) Buffer name = {0};
    const size_t length = strlen(text), folder = length - MIN(length, UUID_Z85_SIZE);
    if (length < UUID_Z85_SIZE || !z85_decode(bytes_of(text + folder), &uuid))
        return FAIL(err, ERR_CORRUPT, "\"%.200s\" names no deletion vector", text);
    buffer_append(&name, text, folder);
    buffer_printf(&name, "%sdeletion_vector_", folder ? "/" : "");
    uuid_append(&name, uuid.data);
    *out = arena_printf(arena, "%s/%s.bin", table, buffer_string(&name));
    return OK;
}
