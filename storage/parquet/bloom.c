#include "storage/parquet/bloom.h"

#include "storage/parquet/encode_column.h"
#include "storage/parquet/thrift_reader.h"
#include "storage/parquet/thrift_writer.h"

#include <math.h>
#include <xxhash.h>

#define BLOCK_WORDS 8
#define BLOCK_BYTES (BLOCK_WORDS * sizeof(uint32_t))
#define FILTER_SIZE_MAX ((size_t)128 << 20) // Readers refuse more.
// The classic formula is this much too hopeful, since blocks fill unevenly.
#define BLOCK_OVERHEAD 1.1

// The first member of each of the header's unions: split blocks, xxHash64, not compressed.
#define HEADER_ALGORITHM 2
#define HEADER_COMPRESSION 4
#define HEADER_CHOICE 1

void bloom_free(BloomBuilder *bloom)
{
    buffer_free(&bloom->hashes);
    buffer_free(&bloom->bits);
}

// A power of two, which Arrow insists on.
static size_t size_for(const BloomBuilder *bloom, double value_count)
{
    const double wanted =
        BLOCK_OVERHEAD * value_count / -log1p(-pow(bloom->false_positive_rate, 1.0 / BLOCK_WORDS));
    size_t size = BLOCK_BYTES;
    while ((double)size < wanted && size * 2 <= MIN(bloom->size_max, FILTER_SIZE_MAX))
        size *= 2;
    return size;
}

static void insert_hashes(BloomBuilder *bloom, size_t size)
{
    static const uint32_t salts[BLOCK_WORDS] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                                0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
    if (!bloom->bits.size)
        bloom->bits = (Buffer){.data = heap_alloc(size, 1), .size = size, .capacity = size};
    uint32_t *words = (uint32_t *)(void *)bloom->bits.data;
    for (size_t at = 0; at < bloom->hashes.size; at += sizeof(uint64_t)) {
        const uint64_t hash = load_le64(bloom->hashes.data + at);
        uint32_t *block = words + ((hash >> 32) * (size / BLOCK_BYTES) >> 32) * BLOCK_WORDS;
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            block[i] |= UINT32_C(1) << ((uint32_t)hash * salts[i] >> 27);
    }
    buffer_free(&bloom->hashes);
}

static size_t present_size(const BloomBuilder *bloom)
{
    const size_t hash_count = bloom->hashes.size / sizeof(uint64_t);
    return bloom->bits.size ? bloom->bits.size : size_for(bloom, (double)hash_count);
}

void bloom_add(BloomBuilder *bloom, Bytes values, size_t width)
{
    const size_t prefix = width ? 0 : sizeof(uint32_t);
    for (size_t at = 0; at < values.size;) {
        const size_t size = plain_size(values.data + at, width);
        buffer_append_le64(&bloom->hashes, XXH64(values.data + at + prefix, size - prefix, 0));
        at += size;
    }
    const size_t size = present_size(bloom);
    if (size == size_for(bloom, INFINITY))
        insert_hashes(bloom, size);
}

void bloom_finish(BloomBuilder *bloom, Buffer *out)
{
    insert_hashes(bloom, present_size(bloom));
    ThriftWriter header = thrift_begin(out);
    thrift_put_i32(&header, 1, (int32_t)bloom->bits.size);
    for (int id = HEADER_ALGORITHM; id <= HEADER_COMPRESSION; id++)
        thrift_put_choice(&header, id, HEADER_CHOICE);
    thrift_end(&header);
    buffer_append_bytes(out, buffer_bytes(&bloom->bits));
    bloom_free(bloom);
}

bool bloom_parse_header(Bytes bytes, size_t *out_size)
{
    static const ThriftShape header = {
        "BloomFilterHeader",
        THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3) | THRIFT_ID(4),
        {[1] = THRIFT_I32, [2] = THRIFT_STRUCT, [3] = THRIFT_STRUCT, [4] = THRIFT_STRUCT},
    };
    static const ThriftShape choice = {
        "BloomFilterHeader", THRIFT_ID(HEADER_CHOICE), {[HEADER_CHOICE] = THRIFT_STRUCT}};

    Error ignored;
    ThriftReader in = thrift_over(bytes, &ignored);
    int32_t size = 0;
    for (ThriftField field = {.shape = &header}; thrift_next(&in, &field);) {
        if (field.id == 1)
            size = thrift_read_i32(&in);
        else
            for (ThriftField member = {.shape = &choice}; thrift_next(&in, &member);)
                thrift_skip(&in, THRIFT_STRUCT);
    }
    *out_size = in.in.offset + (size_t)size;
    return in.status == OK && size > 0 && (size_t)size <= FILTER_SIZE_MAX &&
           (size_t)size % BLOCK_BYTES == 0;
}
