// Numbers the distinct plain values of a column chunk in the order in which they first appear.
// Values are equal when their bytes are, so NaN payloads and the sign of zero survive.
#pragma once
#include "storage/parquet/flat_rows.h"

// Zero-initialised but for `width`, it is empty.
typedef struct DictionaryEncoder {
    size_t width; // Of a plain value; 0 for byte arrays.
    uint32_t count;
    Buffer entries;  // Plain: the dictionary page.
    Buffer starts;   // For byte arrays, a uint32_t for each entry.
    uint32_t *slots; // Open addressing: an id plus one, or 0.
    unsigned slot_bits;
    uint64_t source;     // The serial of another dictionary's entries,
    Buffer translations; // and for each of them a uint32_t: its id here plus one, or 0.
} DictionaryEncoder;

void dictionary_free(DictionaryEncoder *dictionary); // Leaves it empty.

// Gives the ids of `count` plain values, which PLAIN_SLACK bytes follow. Returns false when the
// entries would pass `size_max` or their hashes collide without end: the dictionary must then be
// closed.
bool dictionary_encode(DictionaryEncoder *dictionary, const uint8_t *values, size_t count,
                       size_t size_max, uint32_t *out_ids);

// The same for up to SLICE_VALUES values that are indexes into other entries, each of which is
// looked up only the first time.
bool dictionary_translate(DictionaryEncoder *dictionary, const PlainEntries *source,
                          const uint32_t *indexes, size_t count, size_t size_max,
                          uint32_t *out_ids);

PlainEntries dictionary_entries(const DictionaryEncoder *dictionary); // Until it next changes.

// Keeps only the first `count` entries, and encodes no more.
void dictionary_close(DictionaryEncoder *dictionary, uint32_t count);

// Appends each entry that `ids` names, once, and leaves PLAIN_SLACK bytes after them.
void dictionary_gather(const DictionaryEncoder *dictionary, const uint32_t *ids, size_t count,
                       Buffer *out);
