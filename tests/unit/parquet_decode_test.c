#include "storage/parquet/decode_values.h"
#include "storage/parquet/flat_rows.h"
#include "storage/parquet/footer.h"
#include "storage/parquet/thrift_reader.h"
#include "tests/unit/check.h"

#include <stdlib.h>

#define BYTES(...) bytes_at((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static uint64_t sample(size_t index, unsigned width)
{
    const uint64_t mixed = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return width ? mixed >> (64 - width) : 0;
}

TEST(unpacks_every_width_from_every_place)
{
    enum {
        COUNT = 300
    };
    for (unsigned width = 0; width <= 64; width++) {
        // No spare byte, so that ASan sees any read past the end.
        const size_t size = (COUNT * width + 7) / 8;
        uint8_t *packed = heap_alloc(MAX(size, 1), 1);
        for (size_t bit = 0; bit < (size_t)COUNT * width; bit++)
            packed[bit / 8] |=
                (uint8_t)((sample(bit / width, width) >> bit % width & 1) << bit % 8);

        for (size_t first = 0; first < 10; first++) {
            uint64_t numbers[COUNT];
            bits_unpack64(bytes_at(packed, size), width, first, COUNT - first, numbers);
            for (size_t i = first; i < COUNT; i++)
                assert_int_equal(numbers[i - first], sample(i, width));
        }
        free(packed);
    }
}

TEST(items_are_kept_in_place_in_every_pattern)
{
    uint8_t keep[21], expected[sizeof keep * 9];
    for (size_t width = 1; width <= 9; width++) {
        for (size_t pattern = 0; pattern < 1024; pattern++) {
            const size_t count = pattern < 256 ? sizeof keep : pattern % sizeof keep + 1;
            uint8_t *items = heap_alloc(count, width);
            size_t size = 0;
            for (size_t i = 0; i < count * width; i++) {
                items[i] = (uint8_t)i;
                keep[i / width] = pattern >> i / width % 10 & 1;
                if (keep[i / width])
                    expected[size++] = items[i];
            }
            assert_int_equal(items_keep(items, width, keep, count, items) * width, size);
            assert_memory_equal(items, expected, size);
            free(items);
        }
    }
}

TEST(unpacks_flags_across_bytes)
{
    uint8_t flags[14];
    bits_unpack_flags(BYTES(0xa0, 0x81, 0x06), 5, 14, flags);
    assert_memory_equal(flags, ((uint8_t[]){1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1}), 14);
}

TEST(runs_and_packed_groups_alternate)
{
    // Three fives, then 0 to 7 packed, then a group whose padding is left out.
    RleDecoder decoder = rle_decoder_over(BYTES(6, 5, 3, 0x88, 0xc6, 0xfa, 3, 0x11), 3);
    Error err;
    uint32_t values[6];
    assert_ok(rle_decode(&decoder, 5, values, &err));
    assert_memory_equal(values, ((uint32_t[]){5, 5, 5, 0, 1}), 5 * sizeof *values);
    assert_ok(rle_skip(&decoder, 4, &err));
    assert_ok(rle_decode(&decoder, 4, values, &err));
    assert_memory_equal(values, ((uint32_t[]){6, 7, 1, 2}), 4 * sizeof *values);
    assert_fails(rle_decode(&decoder, 1, values, &err), ERR_CORRUPT, "ends before");
}

TEST(empty_runs_do_not_loop_for_ever)
{
    RleDecoder decoder = rle_decoder_over(BYTES(0, 1, 0, 1), 0);
    Error err;
    assert_fails(rle_skip(&decoder, 1, &err), ERR_CORRUPT, "ends before");
}

TEST(levels_stay_within_their_maximum)
{
    Error err;
    uint8_t levels[8];
    LevelDecoder repeated = level_decoder_over(BYTES(4, 3), 2);
    assert_fails(levels_decode(&repeated, 1, levels, &err), ERR_CORRUPT, "above its maximum");
    LevelDecoder packed = level_decoder_over(BYTES(3, 0xe4, 0), 2);
    assert_ok(levels_decode(&packed, 3, levels, &err));
    assert_fails(levels_decode(&packed, 1, levels, &err), ERR_CORRUPT, "above its maximum");
}

TEST(bit_packed_levels_start_at_the_high_bit)
{
    Cursor in = cursor_over(BYTES(0x05, 0x39, 0x77, 0xff));
    Error err;
    LevelDecoder decoder;
    uint8_t levels[8];
    assert_ok(level_decoder_take_packed(&in, 7, 8, &decoder, &err));
    assert_int_equal(cursor_left(&in), 1);
    assert_ok(levels_decode(&decoder, 8, levels, &err));
    assert_memory_equal(levels, ((uint8_t[]){0, 1, 2, 3, 4, 5, 6, 7}), 8);
}

TEST(deltas_add_up_and_end_where_their_data_does)
{
    // The second miniblock is not needed, so its width may be anything.
    const Bytes bytes = BYTES(16, 2, 8, 14, 3, 2, 0xff, 0xc0, 0x3f, 0xaa);
    Error err;
    DeltaDecoder decoder;
    uint64_t values[8];
    assert_ok(delta_decoder_open(bytes, 8, &decoder, &err));
    assert_ok(delta_decode(&decoder, 3, values, &err));
    assert_ok(delta_decode(&decoder, 5, values + 3, &err));
    assert_memory_equal(values, ((uint64_t[]){7, 5, 3, 1, 2, 3, 4, 5}), sizeof values);
    assert_int_equal(cursor_left(&decoder.in), 1);
    assert_fails(delta_decode(&decoder, 1, values, &err), ERR_CORRUPT, "ends before");
    assert_fails(delta_decoder_open(bytes, 7, &decoder, &err), ERR_CORRUPT, "more values");
}

TEST(impossible_deltas_are_refused)
{
    Error err;
    DeltaDecoder decoder;
    uint64_t values[2];
    assert_fails(delta_decoder_open(BYTES(8, 0, 1, 0), 9, &decoder, &err), ERR_CORRUPT, "block");
    assert_fails(delta_decoder_open(BYTES(0, 1, 1, 0), 9, &decoder, &err), ERR_CORRUPT, "block");
    const Bytes too_wide = BYTES(8, 1, 2, 0, 0, 65);
    assert_ok(delta_decoder_open(too_wide, 9, &decoder, &err));
    assert_fails(delta_decode(&decoder, 2, values, &err), ERR_CORRUPT, "65 bits");
}

// Skips one of a page's byte arrays, and appends the next.
static Status second_value(Encoding encoding, Bytes page, const PageDictionary *dictionary,
                           Buffer *out, Error *err)
{
    static const SchemaElement element = {.physical = PHYSICAL_BYTE_ARRAY};
    const PageHeader header = {.encoding = encoding, .value_count = 2};
    SCOPED(value_decoder_free) ValueDecoder decoder = {0};
    SCOPED(buffer_free) Buffer ends = {0};
    TRY(value_decoder_open(&decoder, &element, &header, page, dictionary, err));
    TRY(values_skip(&decoder, 1, err));
    return values_decode(&decoder, 1, out, &ends, err);
}

TEST(a_prefix_comes_from_a_skipped_value)
{
    uint8_t page[] = {8, 1, 2, 0, 4, 0, 8, 1, 2, 6, 3, 0, 'i', 'c', 'e', 'y'};
    const Bytes bytes = bytes_at(page, sizeof page);
    Error err;
    SCOPED(buffer_free) Buffer value = {0};
    assert_ok(second_value(ENCODING_DELTA_BYTE_ARRAY, bytes, NULL, &value, &err));
    assert_string_equal(buffer_string(&value), "icy");
    page[4] = 8;
    assert_fails(second_value(ENCODING_DELTA_BYTE_ARRAY, bytes, NULL, &value, &err), ERR_CORRUPT,
                 "prefix is longer");
    assert_fails(second_value(ENCODING_BYTE_STREAM_SPLIT, bytes, NULL, &value, &err),
                 ERR_UNSUPPORTED, "encoding 9");
}

TEST(dictionaries_check_their_size_and_indexes)
{
    const SchemaElement element = {.physical = PHYSICAL_BYTE_ARRAY};
    SCOPED(page_dictionary_free) PageDictionary dictionary = {0};
    SCOPED(buffer_free) Buffer value = {0};
    Error err;
    buffer_append_bytes(&dictionary.page, BYTES(0, 0, 0, 0, 2, 0, 0, 0, 'h', 'i'));
    assert_fails(page_dictionary_prepare(&dictionary, &element, INT32_MAX, &err), ERR_CORRUPT,
                 "too short");
    assert_ok(page_dictionary_prepare(&dictionary, &element, 2, &err));
    assert_ok(second_value(ENCODING_RLE_DICTIONARY, BYTES(2, 4, 1), &dictionary, &value, &err));
    assert_string_equal(buffer_string(&value), "hi");
    assert_fails(second_value(ENCODING_RLE_DICTIONARY, BYTES(2, 4, 2), &dictionary, &value, &err),
                 ERR_CORRUPT, "beyond the dictionary");
}

TEST(thrift_skips_fields_that_are_unknown_or_of_another_type)
{
    static const ThriftShape shape = {"Sample", THRIFT_ID(9), {[1] = THRIFT_I64, [9] = THRIFT_I32}};
    // A string, two booleans in a list, a map, a double, and a field with its id in full.
    const Bytes bytes = BYTES(0x18, 1, 'x', 0x19, 0x21, 1, 2, 0x1b, 1, 0x5c, 2, 0, 0x17, 0, 0, 0, 0,
                              0, 0, 0, 0, 0x05, 18, 5, 0);
    Error err;
    ThriftReader in = thrift_over(bytes, &err);
    ThriftField field = {.shape = &shape};
    assert_true(thrift_next(&in, &field));
    assert_int_equal(field.id, 9);
    assert_int_equal(thrift_read_i32(&in), -3);
    assert_false(thrift_next(&in, &field));
    assert_ok(in.status);

    in = thrift_over(BYTES(0), &err);
    assert_false(thrift_next(&in, &(ThriftField){.shape = &shape}));
    assert_fails(in.status, ERR_CORRUPT, "Sample lacks its field 9");
}

TEST(a_page_header_that_is_cut_short_asks_for_more)
{
    const Bytes bytes = BYTES(0x15, 4, 0x15, 0x80, 1, 0x15, 20, 0x4c, 0x15, 6, 0x15, 0, 0, 0);
    Error err;
    PageHeader header;
    size_t size;
    for (size_t cut = 0; cut <= bytes.size; cut++) {
        assert_ok(parquet_parse_page_header(bytes_at(bytes.data, cut), &header, &size, &err));
        assert_int_equal(size, cut == bytes.size ? cut : 0);
    }
    assert_int_equal(header.type, PAGE_DICTIONARY);
    assert_int_equal(header.uncompressed_size, 64);
    assert_int_equal(header.value_count, 3);
}

TEST(an_offset_index_stays_within_its_chunk)
{
    const Bytes bytes =
        BYTES(0x19, 0x2c, 0x16, 8, 0x15, 20, 0x16, 0, 0, 0x16, 28, 0x15, 20, 0x16, 10, 0, 0);
    ColumnChunk chunk = {.value_count = 9, .data_page_offset = 4, .compressed_size = 20};
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    OffsetIndex index;
    assert_ok(parquet_parse_offset_index(bytes, &chunk, 9, &arena, &index, &err));
    assert_int_equal(index.page_count, 2);
    assert_int_equal(index.pages[1].first_row, 5);
    assert_fails(parquet_parse_offset_index(bytes, &chunk, 4, &arena, &index, &err), ERR_CORRUPT,
                 "page 1");
    chunk.compressed_size--;
    assert_fails(parquet_parse_offset_index(bytes, &chunk, 9, &arena, &index, &err), ERR_CORRUPT,
                 "page 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unpacks_every_width_from_every_place),
        cmocka_unit_test(items_are_kept_in_place_in_every_pattern),
        cmocka_unit_test(unpacks_flags_across_bytes),
        cmocka_unit_test(runs_and_packed_groups_alternate),
        cmocka_unit_test(empty_runs_do_not_loop_for_ever),
        cmocka_unit_test(levels_stay_within_their_maximum),
        cmocka_unit_test(bit_packed_levels_start_at_the_high_bit),
        cmocka_unit_test(deltas_add_up_and_end_where_their_data_does),
        cmocka_unit_test(impossible_deltas_are_refused),
        cmocka_unit_test(a_prefix_comes_from_a_skipped_value),
        cmocka_unit_test(dictionaries_check_their_size_and_indexes),
        cmocka_unit_test(thrift_skips_fields_that_are_unknown_or_of_another_type),
        cmocka_unit_test(a_page_header_that_is_cut_short_asks_for_more),
        cmocka_unit_test(an_offset_index_stays_within_its_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
