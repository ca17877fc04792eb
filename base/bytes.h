// A borrowed run of bytes, and unaligned access to the numbers in one.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "frazil's codecs assume a little-endian machine"
#endif

__extension__ typedef __int128 Int128;
__extension__ typedef unsigned __int128 Uint128;

typedef struct Bytes {
    const uint8_t *data; // May be NULL when `size` is 0.
    size_t size;
} Bytes;

// The arguments for "%.*s", cut to a length that suits a message.
#define BYTES_SHOWN(bytes)                                                                         \
    (int)((bytes).size < 200 ? (bytes).size : 200), (bytes).size ? (const char *)(bytes).data : ""

static inline Bytes bytes_at(const void *data, size_t size)
{
    return (Bytes){.data = data, .size = size};
}

static inline Bytes bytes_of(const char *text)
{
    return bytes_at(text, strlen(text));
}

static inline bool bytes_equal(Bytes a, Bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

// Unsigned, byte by byte; a prefix sorts first.
static inline int bytes_compare(Bytes a, Bytes b)
{
    const size_t shared = a.size < b.size ? a.size : b.size;
    const int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline uint32_t load_le32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t load_le64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t load_be32(const void *at)
{
    return __builtin_bswap32(load_le32(at));
}
