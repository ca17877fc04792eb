#include "base/random.h"

#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void random_bytes(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = getrandom((uint8_t *)out + done, size - done, 0);
        if (got < 0 && errno != EINTR)
            abort();
        done += (size_t)MAX(got, 0);
    }
}

int64_t random_id(void)
{
    uint64_t bits = 0;
    while (bits >> 1 == 0)
        random_bytes(&bits, sizeof bits);
    return (int64_t)(bits >> 1);
}

char *random_uuid(Arena *arena)
{
    uint8_t uuid[16];
    random_bytes(uuid, sizeof uuid);
    uuid[6] = (uint8_t)(0x40 | (uuid[6] & 0x0f));
    uuid[8] = (uint8_t)(0x80 | (uuid[8] & 0x3f));
    SCOPED(buffer_free) Buffer text = {0};
    uuid_append(&text, uuid);
    return arena_string(arena, buffer_bytes(&text));
}
