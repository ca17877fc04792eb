// Builds the split-block Bloom filter of a column chunk, sized once its values are known.
#pragma once
#include "base/buffer.h"

// Zero-initialised but for the first two members, it is empty.
typedef struct BloomBuilder {
    double false_positive_rate; // Between 0 and 1.
    size_t size_max;
    Buffer hashes; // Kept until they call for the largest filter, which then takes them.
    Buffer bits;
} BloomBuilder;

void bloom_free(BloomBuilder *bloom); // Leaves it empty.

// Adds plain values of this width; 0 for byte arrays. Repeats only make the filter larger.
void bloom_add(BloomBuilder *bloom, Bytes values, size_t width);

// Appends the filter after its header, and leaves the builder empty.
void bloom_finish(BloomBuilder *bloom, Buffer *out);

// Parses the header that `bytes` starts with, and gives the size of header and filter together.
// False when it is damaged, or of an algorithm or hash other than ours.
bool bloom_parse_header(Bytes bytes, size_t *out_size);
