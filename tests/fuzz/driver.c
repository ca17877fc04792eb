// What libFuzzer calls: to run an input, and to change one. Most changes stay within one part, and
// most changes to JSON keep it well-formed, since jansson gives the fuzzer no hints.
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define STRING_SIZE_MAX 256

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(arena_release) Arena arena = arena_with_budget(FUZZ_BUDGET);
    Input input = input_split(bytes_at(data, size));
    for (size_t i = 0; i < PARTS_MAX; i++)
        input.parts[i] = exact_copy(input.parts[i], &arena);
    Error err = {""};
    fuzz_restart_chance();
    const Status status = fuzz(&input, &arena, &err);
    assert(status == OK || err.message[0]);
    if (getenv("FRAZIL_FUZZ_SAY"))
        fprintf(stderr, "outcome: %s\n", status == OK ? "accepted" : err.message);
    return 0;
}

static size_t below(unsigned *seed, size_t end)
{
    return (size_t)rand_r(seed) % end;
}

// A member of an object, or an element of an array.
typedef struct Place {
    json_t *parent, *value;
    const char *key;
    size_t index;
} Place;

typedef VEC(Place) Places;

static void find_places(json_t *parent, Arena *arena, Places *out)
{
    Place place = {.parent = parent};
    for (; (place.value = json_array_get(parent, place.index)); place.index++) {
        VEC_PUSH(arena, *out, place);
        find_places(place.value, arena, out);
    }
    json_object_foreach(parent, place.key, place.value)
    {
        VEC_PUSH(arena, *out, place);
        find_places(place.value, arena, out);
    }
}

static json_t *odd_value(unsigned *seed)
{
    static const char *const texts[] = {"null", "true", "false", "[]", "{}", "0.5", "1e300"};
    static const char *const types[] = {
        "", "int", "long", "double", "binary", "timestamp", "decimal(38,2)", "fixed[2147483647]"};
    return below(seed, 2) ? json_string(types[below(seed, COUNT_OF(types))])
                          : json_loads(texts[below(seed, COUNT_OF(texts))], JSON_DECODE_ANY, NULL);
}

static json_t *value_near(const json_t *value, unsigned *seed)
{
    static const int64_t edges[] = {0, 38, 1000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    if (json_is_integer(value)) {
        const int64_t near =
            below(seed, 2) ? json_integer_value(value) : edges[below(seed, COUNT_OF(edges))];
        return json_integer((int64_t)((uint64_t)near + below(seed, 3) - 1));
    }
    if (!json_is_string(value) || json_string_length(value) >= STRING_SIZE_MAX)
        return odd_value(seed);
    uint8_t text[STRING_SIZE_MAX + 1] = {0};
    memcpy(text, json_string_value(value), json_string_length(value));
    text[LLVMFuzzerMutate(text, json_string_length(value), STRING_SIZE_MAX)] = 0;
    return json_text((const char *)text);
}

// Another place, under the same key if there is one to be found soon.
static Place place_like(Place place, const Places *places, unsigned *seed)
{
    Place other = places->items[below(seed, places->count)];
    for (size_t tries = below(seed, 2) * 30; tries && place.key; tries--) {
        if (other.key && strcmp(other.key, place.key) == 0 && other.value != place.value)
            break;
        other = places->items[below(seed, places->count)];
    }
    return other;
}

// Deep enough to pass one limit on nesting or another.
static size_t some_depth(unsigned *seed)
{
    static const size_t depths[] = {2, 70, 140, 300};
    return depths[below(seed, COUNT_OF(depths))];
}

// The value within copies of its parent, each within the next.
static json_t *nested_value(Place place, unsigned *seed)
{
    json_t *value = json_incref(place.value);
    for (size_t depth = some_depth(seed); depth; depth--) {
        json_t *outer = place.key ? json_copy(place.parent) : json_array();
        if (place.key)
            json_object_set_new(outer, place.key, value);
        else
            json_array_append_new(outer, value);
        value = outer;
    }
    return value;
}

static void change_place(const Places *places, unsigned *seed)
{
    const Place place = places->items[below(seed, places->count)];
    const Place other = place_like(place, places, seed);
    const size_t choice = below(seed, 10);
    if (choice == 0 && place.key) {
        json_object_del(place.parent, place.key);
    } else if (choice == 0) {
        json_array_remove(place.parent, place.index);
    } else if (choice == 1 && !place.key) {
        json_array_insert_new(place.parent, below(seed, json_array_size(place.parent)),
                              json_deep_copy(place.value));
    } else {
        json_t *value = choice <= 4       ? json_deep_copy(other.value)
                        : choice == 5     ? odd_value(seed)
                        : below(seed, 20) ? value_near(place.value, seed)
                                          : nested_value(place, seed);
        if (place.key)
            json_object_set_new(place.parent, choice == 1 && other.key ? other.key : place.key,
                                value);
        else
            json_array_set_new(place.parent, place.index, value);
    }
}

static bool change_json(Bytes part, unsigned *seed, Buffer *out)
{
    SCOPED(arena_release) Arena arena = {0};
    Places places = {0};
    json_t *json;
    Error ignored;
    if (json_parse(part, &arena, &json, &ignored) == OK)
        find_places(json, &arena, &places);
    if (!places.count)
        return false;
    change_place(&places, seed);
    json_write(out, json);
    return true;
}

// Replaces a varint with a large one, as a file does that claims more than it holds. Changing bytes
// one at a time seldom gets there, since the fields after it would have to move.
static void claim_much(Bytes part, unsigned *seed, Buffer *out)
{
    static const int64_t claims[] = {1 << 16,   1 << 28,          INT32_MAX,
                                     INT32_MIN, INT64_C(1) << 40, INT64_MAX};
    size_t at = below(seed, part.size);
    // In Thrift, most integers follow one of these two bytes.
    for (size_t tries = below(seed, 2) * 100; tries && at; tries--) {
        if (part.data[at - 1] == 0x15 || part.data[at - 1] == 0x16)
            break;
        at = below(seed, part.size);
    }
    buffer_append(out, part.data, at);
    buffer_append_zigzag(out, claims[below(seed, COUNT_OF(claims))]);
    while (at < part.size - 1 && part.data[at] >= 0x80)
        at++;
    buffer_append(out, part.data + at + 1, part.size - at - 1);
}

static void repeat_piece(Bytes part, unsigned *seed, Buffer *out)
{
    const size_t at = below(seed, part.size), wanted = 1 + below(seed, 5);
    buffer_append(out, part.data, at);
    for (size_t copies = some_depth(seed); copies; copies--)
        buffer_append(out, part.data + at, MIN(wanted, part.size - at));
    buffer_append(out, part.data + at, part.size - at);
}

static void change_bytes(Bytes part, size_t room, unsigned *seed, Buffer *out)
{
    if (part.size && !utf8_valid(part) && !below(seed, 4)) {
        claim_much(part, seed, out);
        return;
    }
    if (part.size && !below(seed, 30)) {
        repeat_piece(part, seed, out);
        return;
    }
    // Offsets into a part stay right if it keeps its size.
    const bool keeps_size = part.size && below(seed, 2);
    buffer_append_bytes(out, part);
    buffer_reserve(out, room - part.size);
    const size_t size = LLVMFuzzerMutate(out->data, part.size, keeps_size ? part.size : room);
    out->size = keeps_size ? part.size : size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed)
{
    const Input input = input_split(bytes_at(data, size));
    Bytes part = input.parts[below(&seed, input.count)];
    if (part.size < 16) // Most such parts only say what the others are.
        part = input.parts[below(&seed, input.count)];
    if (size >= size_max || !below(&seed, 20))
        return LLVMFuzzerMutate(data, size, size_max);

    SCOPED(buffer_free) Buffer changed = {0};
    const size_t room = size_max - size + part.size, start = (size_t)(part.data - data);
    if (!below(&seed, 5) || !change_json(part, &seed, &changed))
        change_bytes(part, room, &seed, &changed);
    if (changed.size > room)
        return size;
    memmove(data + start + changed.size, data + start + part.size, size - start - part.size);
    memcpy(data + start, changed.data, changed.size);
    return size - part.size + changed.size;
}
