#include "storage/index/sort.h"

#include <stdlib.h>

#define DIGIT_BITS_MAX 11
#define INSERTION_MAX 24

static int compare_entries(const void *left, const void *right)
{
    const KeyHash a = ((const SegmentEntry *)left)->key, b = ((const SegmentEntry *)right)->key;
    return key_before(b, a) - key_before(a, b);
}

static void sort_by_comparing(SegmentEntry *entries, size_t count)
{
    if (count > INSERTION_MAX) {
        sort_items(entries, count, sizeof *entries, compare_entries);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        const SegmentEntry entry = entries[i];
        size_t at = i;
        for (; at && key_before(entry.key, entries[at - 1].key); at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

// One stable pass of a radix sort.
static void distribute(const SegmentEntry *from, size_t count, unsigned shift, unsigned bits,
                       SegmentEntry *to)
{
    size_t next[(1 << DIGIT_BITS_MAX) + 1] = {0};
    const size_t mask = ((size_t)1 << bits) - 1;
    for (size_t i = 0; i < count; i++)
        next[(from[i].key.high >> shift & mask) + 1]++;
    for (size_t digit = 0; digit < mask; digit++)
        next[digit + 1] += next[digit];
    for (size_t i = 0; i < count; i++)
        to[next[from[i].key.high >> shift & mask]++] = from[i];
}

void entries_sort(SegmentEntry *entries, size_t count)
{
    unsigned bits = 1;
    while (bits < DIGIT_BITS_MAX && (size_t)1 << 2 * bits < count)
        bits++;
    const unsigned shift = 64 - 2 * bits;
    SegmentEntry *spare = heap_resize(NULL, count * sizeof *spare);
    distribute(entries, count, shift, bits, spare);
    distribute(spare, count, shift + bits, bits, entries);
    free(spare);

    // Few entries share both digits, unless they share their key.
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && entries[end].key.high >> shift == entries[start].key.high >> shift)
            end++;
        sort_by_comparing(entries + start, end - start);
    }
}
