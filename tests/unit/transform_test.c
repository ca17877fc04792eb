#include "storage/column/value_text.h"
#include "storage/iceberg/transform.h"
#include "tests/unit/check.h"

typedef struct Case {
    const char *transform, *type, *input, *expected;
} Case;

static void check_case(const Case *example)
{
    SCOPED(arena_release) Arena arena = {0};
    SCOPED(buffer_free) Buffer text = {0};
    Error err;
    Transform transform;
    Type source;
    Value value;
    assert_ok(transform_parse(example->transform, &transform, &err));
    assert_ok(type_parse(example->type, &source, &err));
    assert_true(transform_accepts(transform, &source));
    assert_ok(value_parse(&source, bytes_of(example->input), &arena, &value, &err));
    const Type result = transform_result_type(transform, &source);
    value_format(&text, &result, transform_apply(transform, &source, value));
    assert_string_equal(buffer_string(&text), example->expected);
    assert_int_equal(transform_apply(transform, &source, value_null()).kind, VALUE_NULL);
}

TEST(hashes_match_the_specification)
{
    static const struct {
        const char *type, *input;
        int32_t hash;
    } vectors[] = {
        {"int", "34", 2017239379},
        {"long", "34", 2017239379},
        {"decimal(9, 2)", "14.20", -500754589},
        {"date", "2017-11-16", -653330422},
        {"time", "22:31:08", -662762989},
        {"timestamp", "2017-11-16T22:31:08", -2047944441},
        {"timestamp", "2017-11-16T22:31:08.000001", -1207196810},
        {"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441},
        {"timestamptz", "2017-11-16T14:31:08.000001-08:00", -1207196810},
        {"timestamp_ns", "2017-11-16T22:31:08", -2047944441},
        {"timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810},
        {"timestamptz_ns", "2017-11-16T14:31:08-08:00", -2047944441},
        {"timestamptz_ns", "2017-11-16T14:31:08.000001001-08:00", -1207196810},
        {"string", "iceberg", 1210000089},
        {"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
        {"fixed[4]", "00010203", -188683207},
        {"binary", "00010203", -188683207},
    };
    SCOPED(arena_release) Arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        check_case(&(Case){"bucket[2147483647]", vectors[i].type, vectors[i].input,
                           arena_printf(&arena, "%d", vectors[i].hash & INT32_MAX)});
}

TEST(a_negative_decimal_takes_its_fewest_bytes)
{
    check_case(&(Case){"bucket[16]", "decimal(5, 2)", "-1.28", "13"});
    SCOPED(buffer_free) Buffer bound = {0};
    value_append_binary(&bound, &(Type){.kind = TYPE_DECIMAL, .precision = 5, .scale = 2},
                        value_decimal(-128));
    assert_true(bytes_equal(buffer_bytes(&bound), bytes_of("\x80")));
}

TEST(truncation_and_periods_round_down)
{
    static const Case cases[] = {
        {"truncate[10]", "int", "1", "0"},
        {"truncate[10]", "int", "-1", "-10"},
        {"truncate[10]", "int", "-2147483648", "2147483646"},
        {"truncate[10]", "long", "-10", "-10"},
        {"truncate[10]", "long", "-9223372036854775808", "9223372036854775806"},
        {"truncate[50]", "decimal(9, 2)", "10.65", "10.50"},
        {"truncate[50]", "decimal(9, 2)", "-0.01", "-0.50"},
        {"truncate[3]", "string", "iceberg", "ice"},
        {"truncate[2]", "string", "한😀글", "한😀"},
        {"truncate[3]", "binary", "0102030405", "010203"},
        {"truncate[3]", "binary", "01", "01"},
        {"year", "date", "1969-12-31", "-1"},
        {"year", "timestamp", "2017-11-16T22:31:08", "47"},
        {"month", "date", "1969-01-01", "-12"},
        {"month", "timestamptz", "2017-11-30T23:31:08-08:00", "575"},
        {"day", "date", "2017-11-16", "2017-11-16"},
        {"day", "timestamp_ns", "1969-12-31T23:59:59.999999999", "1969-12-31"},
        {"hour", "timestamp", "1969-12-31T23:00:00", "-1"},
        {"hour", "timestamptz_ns", "1970-01-02T01:00:00+00:00", "25"},
        {"Identity", "string", "x", "x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_case(&cases[i]);
}

TEST(names_are_known_unknown_or_invalid)
{
    Error err;
    Transform transform;
    static const char *const unknown[] = {"zorder", "days", "bucket", "bucket[]", "bucket[x]", ""};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        assert_ok(transform_parse(unknown[i], &transform, &err));
        assert_int_equal(transform.kind, TRANSFORM_UNKNOWN);
    }
    assert_fails(transform_parse("bucket[0]", &transform, &err), ERR_INVALID, "bucket[0]");
    assert_fails(transform_parse("truncate[-1]", &transform, &err), ERR_INVALID, "from 1");
    assert_fails(transform_parse("bucket[2147483648]", &transform, &err), ERR_INVALID, "from 1");
}

TEST(transforms_refuse_the_wrong_types)
{
    assert_false(transform_accepts((Transform){TRANSFORM_BUCKET, 4}, &(Type){.kind = TYPE_DOUBLE}));
    assert_false(transform_accepts((Transform){TRANSFORM_TRUNCATE, 4}, &(Type){.kind = TYPE_UUID}));
    assert_false(transform_accepts((Transform){TRANSFORM_HOUR, 0}, &(Type){.kind = TYPE_DATE}));
    assert_false(transform_accepts((Transform){TRANSFORM_IDENTITY, 0}, &(Type){.kind = TYPE_MAP}));
    assert_true(transform_accepts((Transform){TRANSFORM_VOID, 0}, &(Type){.kind = TYPE_VARIANT}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_match_the_specification),
        cmocka_unit_test(a_negative_decimal_takes_its_fewest_bytes),
        cmocka_unit_test(truncation_and_periods_round_down),
        cmocka_unit_test(names_are_known_unknown_or_invalid),
        cmocka_unit_test(transforms_refuse_the_wrong_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
