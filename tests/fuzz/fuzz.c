#include "tests/fuzz/fuzz.h"

#include "base/compress.h"
#include "base/parallel.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

static uint64_t chance;

// The linker sends the product's calls of these here.
ssize_t __wrap_getrandom(void *out, size_t size, unsigned flags);
int64_t __wrap_clock_now_ms(void);
Status __wrap_parallel_for(size_t count, ParallelTask task, void *context, Error *err);
Status __wrap_parallel_for_io(size_t count, ParallelTask task, void *context, Error *err);
Status __wrap_decompress_append(Codec codec, Bytes input, size_t limit, Buffer *out, Error *err);
Status __real_decompress_append(Codec codec, Bytes input, size_t limit, Buffer *out, Error *err);

ssize_t __wrap_getrandom(void *out, size_t size, __attribute__((unused)) unsigned flags)
{
    for (size_t i = 0; i < size; i++) {
        chance = chance * UINT64_C(6364136223846793005) + 1;
        ((uint8_t *)out)[i] = (uint8_t)(chance >> 56);
    }
    return (ssize_t)size;
}

int64_t __wrap_clock_now_ms(void)
{
    return INT64_C(1800000000000);
}

Status __wrap_parallel_for(size_t count, ParallelTask task, void *context, Error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(task(context, i, err));
    return OK;
}

Status __wrap_parallel_for_io(size_t count, ParallelTask task, void *context, Error *err)
{
    return __wrap_parallel_for(count, task, context, err);
}

// What really decompresses to a reader's limit is no false claim, but would pass the fuzzer's.
Status __wrap_decompress_append(Codec codec, Bytes input, size_t limit, Buffer *out, Error *err)
{
    return __real_decompress_append(codec, input, MIN(limit, FUZZ_BUDGET / 16), out, err);
}

__attribute__((constructor)) static void fix_json_hashes(void)
{
    json_object_seed(1);
}

void fuzz_restart_chance(void)
{
    chance = 0;
}

Input input_split(Bytes bytes)
{
    Input input = {0};
    const uint8_t *end;
    while (input.count < PARTS_MAX - 1 && bytes.size &&
           (end = memmem(bytes.data, bytes.size, PART_BREAK, strlen(PART_BREAK)))) {
        const size_t size = (size_t)(end - bytes.data);
        input.parts[input.count++] = bytes_at(bytes.data, size);
        bytes = bytes_at(end + strlen(PART_BREAK), bytes.size - size - strlen(PART_BREAK));
    }
    input.parts[input.count++] = bytes;
    return input;
}

bool input_is(const Input *input, const char *kind)
{
    return bytes_equal(input->parts[0], bytes_of(kind));
}

const char *input_text(const Input *input, size_t part, Arena *arena)
{
    return arena_strdup(arena, arena_string(arena, input->parts[part])); // It ends at its NUL.
}

Bytes exact_copy(Bytes bytes, Arena *arena)
{
    uint8_t *copy = arena_alloc(arena, bytes.size, 1);
    if (bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    return bytes_at(copy, bytes.size);
}

Status status_among(Status status, unsigned allowed, const char *call, const Error *err)
{
    if (status == OK || (allowed >> status & 1))
        return status;
    fprintf(stderr, "%s failed with status %d: %s\n", call, (int)status, err->message);
    abort();
}

void must_equal(Bytes a, Bytes b)
{
    if (bytes_equal(a, b))
        return;
    size_t same = 0;
    while (same < MIN(a.size, b.size) && a.data[same] == b.data[same])
        same++;
    const size_t from = same - MIN(same, 60);
    fprintf(stderr, "these differ at %zu:\n%.*s\n%.*s\n", same,
            BYTES_SHOWN(bytes_at(a.size ? a.data + from : NULL, a.size - from)),
            BYTES_SHOWN(bytes_at(b.size ? b.data + from : NULL, b.size - from)));
    abort();
}
