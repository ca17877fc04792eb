#include "storage/parquet/encode_dictionary.h"

#include "storage/parquet/decode_bits.h"
#include "storage/parquet/encode_column.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

#define FIRST_SLOT_BITS 6
#define SPARSE_SLOT_BITS 16 // Smaller tables stay emptier, since a collision costs a mispredict.
#define PROBES_MAX 256      // Only values that were chosen to collide get this far.
#define CACHE_LINE 64
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

// Callers that pass a constant `width` get loops of their own.
#define SPECIALIZED static inline __attribute__((always_inline))

// A plain value. Comparing and hashing a short one needs only its two words.
typedef struct Key {
    const uint8_t *data;
    size_t size;
    uint64_t words[2], masks[2];
} Key;

SPECIALIZED Key key_at(const uint8_t *data, size_t width)
{
    static const uint8_t ramp[2 * PLAIN_SLACK] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                  255, 255, 255, 255, 255, 255, 255, 255};
    Key key = {.data = data, .size = plain_size(data, width)};
    const uint8_t *mask = ramp + PLAIN_SLACK - MIN(key.size, PLAIN_SLACK);
    key.masks[0] = load_le64(mask);
    key.masks[1] = load_le64(mask + 8);
    key.words[0] = load_le64(data) & key.masks[0];
    key.words[1] = load_le64(data + 8) & key.masks[1];
    return key;
}

// Slots come from the top bits, where multiplying spreads neighbouring integers evenly.
SPECIALIZED uint64_t key_hash(const Key *key, size_t width)
{
    if (width == 4 || width == 8)
        return key->words[0] * GOLDEN;
    if (key->size > PLAIN_SLACK)
        return XXH3_64bits(key->data, key->size);
    const Uint128 product = (Uint128)(key->words[0] ^ GOLDEN) * (key->words[1] ^ ~GOLDEN);
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) * GOLDEN;
}

// A byte array's first word holds its length, so equal words mean equal sizes.
SPECIALIZED bool key_matches(const Key *key, const uint8_t *entry)
{
    if ((load_le64(entry) & key->masks[0]) != key->words[0] ||
        (load_le64(entry + 8) & key->masks[1]) != key->words[1])
        return false;
    return key->size <= PLAIN_SLACK ||
           memcmp(key->data + PLAIN_SLACK, entry + PLAIN_SLACK, key->size - PLAIN_SLACK) == 0;
}

SPECIALIZED size_t entry_start(const DictionaryEncoder *dictionary, size_t width, size_t id)
{
    return width ? id * width : load_le32(dictionary->starts.data + id * sizeof(uint32_t));
}

// The slot that holds the key or is free for it; NULL after too many collisions.
SPECIALIZED uint32_t *find_slot(const DictionaryEncoder *dictionary, size_t width, const Key *key)
{
    const size_t mask = ((size_t)1 << dictionary->slot_bits) - 1;
    size_t at = key_hash(key, width) >> (64 - dictionary->slot_bits);
    for (size_t probe = 1; probe <= PROBES_MAX; at = (at + probe++) & mask) {
        uint32_t *slot = &dictionary->slots[at];
        if (!*slot ||
            key_matches(key, dictionary->entries.data + entry_start(dictionary, width, *slot - 1)))
            return slot;
    }
    return NULL;
}

static size_t capacity(const DictionaryEncoder *dictionary)
{
    const unsigned bits = dictionary->slot_bits;
    return ((size_t)1 << bits) / (bits <= SPARSE_SLOT_BITS ? 4 : 2);
}

SPECIALIZED bool grow(DictionaryEncoder *dictionary, size_t width)
{
    const unsigned bits = dictionary->slot_bits;
    dictionary->slot_bits = !bits ? FIRST_SLOT_BITS : bits + (bits < SPARSE_SLOT_BITS ? 2 : 1);
    free(dictionary->slots);
    dictionary->slots = heap_alloc((size_t)1 << dictionary->slot_bits, sizeof(uint32_t));
    for (uint32_t id = 0; id < dictionary->count; id++) {
        const Key key =
            key_at(dictionary->entries.data + entry_start(dictionary, width, id), width);
        uint32_t *slot = find_slot(dictionary, width, &key);
        if (!slot)
            return false;
        *slot = id + 1;
    }
    return true;
}

SPECIALIZED void add_entry(DictionaryEncoder *dictionary, size_t width, const Key *key)
{
    if (!width)
        buffer_append_le32(&dictionary->starts, (uint32_t)dictionary->entries.size);
    memcpy(buffer_reserve(&dictionary->entries, key->size + PLAIN_SLACK), key->data, key->size);
    dictionary->entries.size += key->size;
    dictionary->count++;
}

SPECIALIZED bool encode(DictionaryEncoder *restrict dictionary, size_t width, const uint8_t *values,
                        size_t count, size_t size_max, uint32_t *restrict out_ids)
{
    for (size_t i = 0; i < count;) {
        const bool is_full = !dictionary->slots || dictionary->count == capacity(dictionary);
        if (is_full && !grow(dictionary, width))
            return false;
        for (size_t room = capacity(dictionary) - dictionary->count; room && i < count; i++) {
            const Key key = key_at(values, width);
            uint32_t *slot = find_slot(dictionary, width, &key);
            if (!slot)
                return false;
            if (!*slot) {
                if (dictionary->entries.size + key.size > size_max)
                    return false;
                add_entry(dictionary, width, &key);
                *slot = dictionary->count;
                room--;
            }
            out_ids[i] = *slot - 1;
            values += key.size;
        }
    }
    return true;
}

// Compressing evicts a dictionary between its pages. Fetching it in order is far quicker than the
// chains of misses that look-ups would cause, unless it is much larger than the page.
static void warm(Bytes memory, size_t lookup_count)
{
    if (memory.size / CACHE_LINE <= lookup_count)
        for (size_t at = 0; at < memory.size; at += CACHE_LINE)
            (void)*(const volatile uint8_t *)(memory.data + at);
}

bool dictionary_encode(DictionaryEncoder *dictionary, const uint8_t *values, size_t count,
                       size_t size_max, uint32_t *out_ids)
{
    if (dictionary->slots)
        warm(bytes_at(dictionary->slots, sizeof(uint32_t) << dictionary->slot_bits), count);
    warm(buffer_bytes(&dictionary->starts), count);
    warm(buffer_bytes(&dictionary->entries), count);
    switch (dictionary->width) {
    case 0:
        return encode(dictionary, 0, values, count, size_max, out_ids);
    case 4:
        return encode(dictionary, 4, values, count, size_max, out_ids);
    case 8:
        return encode(dictionary, 8, values, count, size_max, out_ids);
    default:
        return encode(dictionary, dictionary->width, values, count, size_max, out_ids);
    }
}

// Returns whether all of them have a translation.
static bool translate(const uint32_t *restrict translations, const uint32_t *restrict indexes,
                      size_t count, uint32_t *restrict out_ids)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        out_ids[i] = translations[indexes[i]] - 1;
        bits |= out_ids[i];
    }
    return bits != UINT32_MAX;
}

bool dictionary_translate(DictionaryEncoder *dictionary, const PlainEntries *source,
                          const uint32_t *indexes, size_t count, size_t size_max, uint32_t *out_ids)
{
    assert(count <= SLICE_VALUES);
    if (dictionary->source != source->serial) {
        const size_t size = source->count * sizeof(uint32_t);
        dictionary->source = source->serial;
        dictionary->translations.size = 0;
        memset(buffer_extend(&dictionary->translations, size), 0, size);
    }
    uint32_t *translations = (void *)dictionary->translations.data;
    if (translate(translations, indexes, count, out_ids))
        return true;

    uint32_t fresh[SLICE_VALUES] = {0};
    size_t fresh_count = 0;
    for (size_t i = 0; i < count; i++) {
        fresh[fresh_count] = indexes[i];
        fresh_count += !translations[indexes[i]];
        translations[indexes[i]] += !translations[indexes[i]]; // Until it is known.
    }
    SCOPED(buffer_free) Buffer values = {0};
    entries_append(source, dictionary->width, fresh, fresh_count, &values);
    if (!dictionary_encode(dictionary, values.data, fresh_count, size_max, out_ids))
        return false;
    for (size_t i = 0; i < fresh_count; i++)
        translations[fresh[i]] = out_ids[i] + 1;
    return translate(translations, indexes, count, out_ids);
}

PlainEntries dictionary_entries(const DictionaryEncoder *dictionary)
{
    return (PlainEntries){.data = dictionary->entries.data,
                          .starts = (const void *)dictionary->starts.data,
                          .count = dictionary->count};
}

void dictionary_close(DictionaryEncoder *dictionary, uint32_t count)
{
    if (count && count < dictionary->count)
        dictionary->entries.size = entry_start(dictionary, dictionary->width, count);
    dictionary->count = count;
    free(dictionary->slots);
    dictionary->slots = NULL;
    dictionary->slot_bits = 0;
    dictionary->source = 0;
    buffer_free(&dictionary->translations);
    buffer_free(&dictionary->starts);
    if (!count)
        buffer_free(&dictionary->entries);
}

void dictionary_free(DictionaryEncoder *dictionary)
{
    dictionary_close(dictionary, 0);
}

void dictionary_gather(const DictionaryEncoder *dictionary, const uint32_t *ids, size_t count,
                       Buffer *out)
{
    uint8_t *used = heap_alloc(dictionary->count + 1, 1);
    // A small dictionary is usually used up long before its page ends.
    for (size_t i = 0; i < count && memchr(used, 0, dictionary->count);)
        for (const size_t end = MIN(i + 8 * (size_t)dictionary->count + 64, count); i < end; i++)
            used[ids[i]] = 1;
    uint32_t *distinct = heap_resize(NULL, (count + 1) * sizeof *distinct);
    size_t distinct_count = 0;
    for (uint32_t id = 0; id < dictionary->count; id++) {
        distinct[distinct_count] = id;
        distinct_count += used[id];
    }
    const PlainEntries entries = dictionary_entries(dictionary);
    entries_append(&entries, dictionary->width, distinct, distinct_count, out);
    free(distinct);
    free(used);
}
