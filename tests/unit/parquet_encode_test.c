// The writer's parts, against bytes and levels worked out from the Parquet specification.
#include "storage/parquet/bloom.h"
#include "storage/parquet/encode_dictionary.h"
#include "storage/parquet/encode_rle.h"
#include "storage/parquet/statistics.h"
#include "storage/parquet/thrift_writer.h"
#include "tests/unit/check.h"

#include "base/cursor.h"

#include <math.h>

#define assert_holds(buffer, ...)                                                                  \
    do {                                                                                           \
        const uint8_t expected[] = {__VA_ARGS__};                                                  \
        assert_int_equal((buffer).size, sizeof expected);                                          \
        assert_memory_equal((buffer).data, expected, sizeof expected);                             \
    } while (0)

#define STRUCT_OF(type_kind, array)                                                                \
    {                                                                                              \
        .kind = (type_kind), .fields = (array), .field_count = COUNT_OF(array)                     \
    }

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32);
}

TEST(thrift_uses_short_forms_only_where_they_fit)
{
    SCOPED(buffer_free) Buffer out = {0};
    ThriftWriter writer = thrift_begin(&out);
    thrift_put_i32(&writer, 1, -1);
    thrift_put_bool(&writer, 16, false);
    thrift_put_i64(&writer, 32, 64);
    thrift_put_choice(&writer, 33, 2);
    thrift_put_binary(&writer, 2, bytes_of("a"));
    thrift_put_list(&writer, 3, THRIFT_I32, 14);
    thrift_put_list(&writer, 4, THRIFT_I32, 15);
    thrift_end(&writer);
    assert_holds(out, 0x15, 1, 0xf2, 0x06, 64, 0x80, 1, 0x1c, 0x2c, 0, 0, 0x08, 4, 1, 'a', 0x19,
                 0xe5, 0x19, 0xf5, 15, 0);
}

TEST(packing_matches_the_specifications_example)
{
    SCOPED(buffer_free) Buffer out = {0};
    encode_dictionary_ids((const uint32_t[]){0, 1, 2, 3, 4, 5, 6, 7}, 8, 7, &out);
    assert_holds(out, 3, 3, 0x88, 0xc6, 0xfa);
}

TEST(levels_become_runs_and_booleans_bits)
{
    uint8_t levels[103] = {0};
    memset(levels, 1, 100);
    levels[102] = 1;
    SCOPED(buffer_free) Buffer out = {0};
    encode_levels(bytes_at(levels, sizeof levels), 1, &out);
    assert_holds(out, 5, 0, 0, 0, 0xc8, 1, 1, 3, 4);
    out.size = 0;
    encode_booleans(bytes_at(levels + 93, 10), &out);
    assert_holds(out, 0x7f, 2);
}

// Decodes a bit at a time, and expects nothing after the values.
static void assert_decodes_to(Bytes bytes, unsigned width, const uint32_t *values, size_t count)
{
    Error err;
    Cursor in = cursor_over(bytes);
    for (size_t done = 0; done < count;) {
        uint64_t header = 0;
        Bytes body = {0};
        assert_ok(cursor_varint(&in, &header, &err));
        const bool packed = header & 1;
        const size_t length = packed ? (header >> 1) * 8 : header >> 1;
        assert_true(length > 0 && done + length < count + (packed ? 8 : 1));
        assert_ok(cursor_take(&in, packed ? length / 8 * width : (width + 7) / 8, &body, &err));
        for (size_t i = 0; body.data && i < length && done < count; i++) {
            uint32_t value = 0;
            for (size_t bit = 0, at = packed ? i * width : 0; bit < width; bit++, at++)
                value |= (uint32_t)(body.data[at / 8] >> at % 8 & 1) << bit;
            assert_int_equal(value, values[done++]);
        }
    }
    assert_int_equal(cursor_left(&in), 0);
}

TEST(runs_and_noise_decode_at_every_width_and_length)
{
    uint64_t seed = 1;
    uint32_t ids[200] = {0};
    uint8_t levels[COUNT_OF(ids)];
    for (unsigned width = 1; width <= 32; width++) {
        const uint32_t max = UINT32_MAX >> (32 - width);
        for (size_t count = 0; count <= COUNT_OF(ids); count++) {
            for (size_t i = 0, run = 0; i < count; i++) {
                ids[i] = run ? ids[i - 1] : next_random(&seed) & max;
                run = run ? run - 1 : next_random(&seed) % 16 ? 0 : next_random(&seed) % 60;
                levels[i] = (uint8_t)ids[i];
            }
            SCOPED(buffer_free) Buffer out = {0};
            encode_dictionary_ids(ids, count, max, &out);
            assert_int_equal(out.data[0], width);
            assert_decodes_to(bytes_at(out.data + 1, out.size - 1), width, ids, count);
            if (width > 8)
                continue;
            out.size = 0;
            encode_levels(bytes_at(levels, count), (uint8_t)max, &out);
            assert_int_equal(load_le32(out.data), out.size - 4);
            assert_decodes_to(bytes_at(out.data + 4, out.size - 4), width, ids, count);
        }
    }
}

// Value n of a width, or for 0 of a length that varies. Only its last two bytes tell it apart.
static void append_numbered(Buffer *out, size_t width, uint16_t n)
{
    const size_t size = width ? width : 2U + n % 30U;
    if (!width)
        buffer_append_le32(out, (uint32_t)size);
    memset(buffer_extend(out, size - sizeof n), 'x', size - sizeof n);
    buffer_append(out, &n, sizeof n);
    buffer_reserve(out, PLAIN_SLACK);
}

TEST(a_dictionary_numbers_values_as_they_first_appear)
{
    enum {
        DISTINCT = 3000,
        COUNT = 2 * DISTINCT
    };
    static uint32_t ids[COUNT];
    const size_t widths[] = {0, 2, 4, 8, 9, 16, 17, 40};
    for (size_t w = 0; w < COUNT_OF(widths); w++) {
        SCOPED(buffer_free) Buffer values = {0};
        for (size_t i = 0; i < COUNT; i++)
            append_numbered(&values, widths[w], (uint16_t)(i % DISTINCT));
        SCOPED(dictionary_free) DictionaryEncoder dictionary = {.width = widths[w]};
        assert_true(dictionary_encode(&dictionary, values.data, COUNT, values.size / 2, ids));
        for (size_t i = 0; i < COUNT; i++)
            assert_int_equal(ids[i], i % DISTINCT);
        assert_true(
            bytes_equal(buffer_bytes(&dictionary.entries), bytes_at(values.data, values.size / 2)));

        dictionary_free(&dictionary);
        assert_false(dictionary_encode(&dictionary, values.data, COUNT, values.size / 2 - 1, ids));
        dictionary_close(&dictionary, 1);
        assert_int_equal(dictionary.entries.size, plain_size(values.data, widths[w]));
    }
}

static WriterLeaf only_leaf(const Type *type, Arena *arena)
{
    Error err;
    WriterSchema schema;
    assert_ok(writer_schema_build(type, arena, &schema, &err));
    assert_int_equal(schema.leaves.count, 1);
    return schema.leaves.items[0];
}

TEST(nested_lists_shred_into_levels)
{
    const Field number[] = {{.id = 3, .name = "element", .type = {.kind = TYPE_INT}}};
    const Field inner[] = {{.id = 2, .name = "element", .type = STRUCT_OF(TYPE_LIST, number)}};
    const Field outer[] = {{.id = 1, .name = "lists", .type = STRUCT_OF(TYPE_LIST, inner)}};
    const Type type = STRUCT_OF(TYPE_STRUCT, outer);
    SCOPED(arena_release) Arena arena = {0};
    Column *batch = column_in(&arena, &type);
    Column *lists = batch->children, *list = lists->children;

    // null; []; [[7, null], null, [], [9]]
    column_append_nulls(lists, 1);
    column_end_slot(lists);
    column_append(list->children, value_integer(7));
    column_append_nulls(list->children, 1);
    column_end_slot(list);
    column_append_nulls(list, 1);
    column_end_slot(list);
    column_append(list->children, value_integer(9));
    column_end_slot(list);
    column_end_slot(lists);
    column_add_slots(batch, NULL, 3);

    Error err;
    const WriterLeaf leaf = only_leaf(&type, &arena);
    SCOPED(shredded_free) Shredded out = {0};
    assert_ok(encode_rows(&leaf, batch, 0, 1, &out, &err));
    assert_ok(encode_rows(&leaf, batch, 1, 3, &out, &err));
    assert_holds(out.definitions, 0, 1, 5, 4, 2, 3, 5);
    assert_holds(out.repetitions, 0, 0, 0, 2, 1, 1, 1);
    assert_holds(out.values, 7, 0, 0, 0, 9, 0, 0, 0);
    assert_true(shredded_size(&out) <= encode_size_bound(&leaf, batch, 0, 3));
    assert_int_equal(encode_fit(&leaf, 1, batch, 0, 3, shredded_size(&out) - 1), 2);
}

TEST(a_required_field_is_null_only_under_a_null_struct)
{
    const Field inner[] = {{.id = 2, .name = "x", .required = true, .type = {.kind = TYPE_INT}}};
    const Field outer[] = {{.id = 1, .name = "point", .type = STRUCT_OF(TYPE_STRUCT, inner)}};
    const Type type = STRUCT_OF(TYPE_STRUCT, outer);
    SCOPED(arena_release) Arena arena = {0};
    Column *batch = column_in(&arena, &type), *point = batch->children;
    const WriterLeaf leaf = only_leaf(&type, &arena);

    Error err;
    column_append_nulls(point, 1);
    assert_ok(encode_check_required(&leaf, batch, &err));
    column_append_nulls(point->children, 1);
    column_end_slot(point);
    assert_fails(encode_check_required(&leaf, batch, &err), ERR_INVALID, "required field point.x");
}

TEST(a_decimal_that_its_storage_cannot_hold_is_refused)
{
    const int32_t precisions[] = {9, 18, 19};
    const int value_bits[] = {31, 63, 71};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        const Field fields[] = {
            {.id = 1, .name = "d", .type = {.kind = TYPE_DECIMAL, .precision = precisions[i]}}};
        const Type type = STRUCT_OF(TYPE_STRUCT, fields);
        SCOPED(arena_release) Arena arena = {0};
        Column *batch = column_in(&arena, &type);
        const Int128 limit = (Int128)1 << value_bits[i];
        column_append(batch->children, value_decimal(-limit));
        column_append(batch->children, value_decimal(limit));

        Error err;
        const WriterLeaf leaf = only_leaf(&type, &arena);
        SCOPED(shredded_free) Shredded out = {0};
        assert_ok(encode_rows(&leaf, batch, 0, 1, &out, &err));
        assert_fails(encode_rows(&leaf, batch, 1, 2, &out, &err), ERR_INVALID, "too many digits");
    }
}

TEST(types_that_parquet_cannot_hold_are_refused)
{
    const Field unknown[] = {{.id = 2, .name = "element", .type = {.kind = TYPE_UNKNOWN}}};
    const Type refused[] = {{.kind = TYPE_VARIANT},
                            {.kind = TYPE_GEOMETRY},
                            {.kind = TYPE_STRUCT},
                            STRUCT_OF(TYPE_STRUCT, unknown),
                            STRUCT_OF(TYPE_LIST, unknown)};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        const Field fields[] = {{.id = 1, .name = "odd", .type = refused[i]}};
        const Type type = STRUCT_OF(TYPE_STRUCT, fields);
        SCOPED(arena_release) Arena arena = {0};
        WriterSchema schema;
        Error err;
        assert_fails(writer_schema_build(&type, &arena, &schema, &err), ERR_UNSUPPORTED, "odd");
    }
}

static void assert_cut(const char *value, bool is_text, const char *lower, const char *upper)
{
    SCOPED(buffer_free) Buffer out = {0};
    statistics_cut_lower(bytes_of(value), 4, is_text, &out);
    assert_string_equal(buffer_string(&out), lower);
    out.size = 0;
    statistics_cut_upper(bytes_of(value), 4, is_text, &out);
    assert_string_equal(buffer_string(&out), upper);
}

TEST(cut_bounds_still_bound_and_text_stays_text)
{
    assert_cut("abcd", true, "abcd", "abcd");
    assert_cut("abcde", true, "abcd", "abce");
    assert_cut("abc\u00e9", true, "abc", "abd");
    assert_cut("a\ud7ffz", true, "a\ud7ff", "a\ue000");
    assert_cut("\U0010ffffz", true, "\U0010ffff", "\U0010ffffz");
    assert_cut("ab\xff\xff\xff", false, "ab\xff\xff", "ac");
    assert_cut("\xff\xff\xff\xff\xff", false, "\xff\xff\xff\xff", "\xff\xff\xff\xff\xff");
}

TEST(nans_of_either_sign_are_counted_and_leave_the_bounds)
{
    const Field fields[] = {{.id = 1, .name = "real", .type = {.kind = TYPE_DOUBLE}}};
    const Type type = STRUCT_OF(TYPE_STRUCT, fields);
    SCOPED(arena_release) Arena arena = {0};
    const WriterLeaf leaf = only_leaf(&type, &arena);
    const double values[] = {-NAN, 0.0, -0.0, NAN};
    const Shredded page = {.level_count = 5, .value_count = 4};

    const Measure measure = statistics_measure(&leaf, &page, bytes_at(values, sizeof values));
    assert_int_equal(measure.null_count, 1);
    assert_int_equal(measure.nan_count, 2);
    assert_true(measure.lower.real == 0 && signbit(measure.lower.real));
    assert_true(measure.upper.real == 0 && !signbit(measure.upper.real));
    assert_false(statistics_of_chunk(&leaf, &measure, &arena).max.present);
}

static size_t filter_size(uint32_t value_count, size_t size_max)
{
    BloomBuilder bloom = {.false_positive_rate = 0.01, .size_max = size_max};
    for (uint32_t i = 0; i < value_count; i++)
        bloom_add(&bloom, bytes_at(&i, sizeof i), sizeof i);
    SCOPED(buffer_free) Buffer out = {0};
    bloom_finish(&bloom, &out);
    size_t size = 0;
    assert_true(bloom_parse_header(buffer_bytes(&out), &size));
    assert_int_equal(size, out.size);
    assert_false(bloom_parse_header(bytes_at(out.data, 10), &size));
    return out.size / 32 * 32;
}

TEST(a_bloom_filter_is_sized_by_its_values_up_to_a_limit)
{
    assert_int_equal(filter_size(0, 1 << 20), 32);
    assert_int_equal(filter_size(1000, 1 << 20), 2048); // 10.5 bits a value make 1%.
    assert_int_equal(filter_size(1000, 1000), 512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thrift_uses_short_forms_only_where_they_fit),
        cmocka_unit_test(packing_matches_the_specifications_example),
        cmocka_unit_test(levels_become_runs_and_booleans_bits),
        cmocka_unit_test(runs_and_noise_decode_at_every_width_and_length),
        cmocka_unit_test(a_dictionary_numbers_values_as_they_first_appear),
        cmocka_unit_test(nested_lists_shred_into_levels),
        cmocka_unit_test(a_required_field_is_null_only_under_a_null_struct),
        cmocka_unit_test(a_decimal_that_its_storage_cannot_hold_is_refused),
        cmocka_unit_test(types_that_parquet_cannot_hold_are_refused),
        cmocka_unit_test(cut_bounds_still_bound_and_text_stays_text),
        cmocka_unit_test(nans_of_either_sign_are_counted_and_leave_the_bounds),
        cmocka_unit_test(a_bloom_filter_is_sized_by_its_values_up_to_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
