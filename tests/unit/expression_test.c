#include "storage/iceberg/expression_prune.h"

#include "storage/column/value_text.h"
#include "tests/unit/check.h"

static Arena arena;
static Error err;

static const Field inner[] = {
    {.id = 21, .name = "zip", .required = true, .type = {.kind = TYPE_INT}}};
static const Field element[] = {{.id = 22, .name = "element", .type = {.kind = TYPE_INT}}};
static const Field fields[] = {
    {.id = 1, .name = "i", .type = {.kind = TYPE_INT}},
    {.id = 2, .name = "l", .type = {.kind = TYPE_LONG}},
    {.id = 3, .name = "f", .type = {.kind = TYPE_FLOAT}},
    {.id = 4, .name = "m", .type = {.kind = TYPE_DECIMAL, .precision = 5, .scale = 2}},
    {.id = 5, .name = "s", .type = {.kind = TYPE_STRING}},
    {.id = 6, .name = "d", .type = {.kind = TYPE_DATE}},
    {.id = 7, .name = "z", .type = {.kind = TYPE_TIMESTAMPTZ}},
    {.id = 8, .name = "n", .type = {.kind = TYPE_TIMESTAMP_NS}},
    {.id = 9, .name = "u", .type = {.kind = TYPE_UUID}},
    {.id = 10, .name = "home", .type = {.kind = TYPE_STRUCT, .fields = inner, .field_count = 1}},
    {.id = 11, .name = "tags", .type = {.kind = TYPE_LIST, .fields = element, .field_count = 1}},
    {.id = 12, .name = "a.b", .required = true, .type = {.kind = TYPE_INT}},
};
static const Type columns = {
    .kind = TYPE_STRUCT, .fields = fields, .field_count = COUNT_OF(fields)};

// JSON is written here with single quotes.
static const char *quoted(const char *text)
{
    char *copy = arena_strdup(&arena, text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static Status try_bind(const char *text, const Expression **out)
{
    json_t *json;
    assert_ok(json_parse(bytes_of(quoted(text)), &arena, &json, &err));
    return expression_bind(json, &columns, true, &arena, out, &err);
}

static const Expression *bound(const char *text)
{
    const Expression *expression;
    assert_ok(try_bind(text, &expression));
    return expression;
}

static const char *ask(const char *name, const char *op, const char *literal)
{
    if (!literal)
        return arena_printf(&arena, "{'type':'%s','term':'%s'}", op, name);
    return arena_printf(&arena, "{'type':'%s','term':'%s','%s':%s}", op, name,
                        *literal == '[' ? "values" : "value", literal);
}

static const char *negation(const char *child)
{
    return arena_printf(&arena, "{'type':'not','child':%s}", child);
}

static const char *joined(const char *left, const char *op, const char *right)
{
    return arena_printf(&arena, "{'type':'%s','left':%s,'right':%s}", op, left, right);
}

static const char *shown(const char *text)
{
    static const char *const ops[] = {"null", "nan", "<", "<=", ">", ">=", "in", "starts"};
    const Expression *test = bound(text);
    if (test->kind == EXPRESSION_OPAQUE)
        return "opaque";
    Buffer out = {0};
    buffer_printf(&out, "%s%s %s", test->negated ? "not " : "", test->term.field->name,
                  ops[test->condition.op]);
    for (size_t i = 0; i < test->condition.literals.count; i++) {
        buffer_append_byte(&out, ' ');
        value_format(&out, &test->term.type, test->condition.literals.items[i]);
    }
    return (const char *)buffer_move(&out, &arena).data;
}

TEST(literals_convert_exactly)
{
    static const char *const cases[][4] = {
        {"i", "lt", "5.5", "i <= 5"},
        {"i", "gt-eq", "-5.5", "i >= -5"},
        {"i", "lt", "3000000000", "i <= 2147483647"},
        {"i", "lt-eq", "-1e300", "i < -2147483648"},
        {"i", "not-in", "[3, 2.5, 1, 4000000000]", "not i in 1 3"},
        {"l", "eq", "9007199254740993", "l in 9007199254740993"},
        {"l", "eq", "9007199254740993.0", "opaque"},
        {"m", "gt", "'1.239'", "m > 1.23"},
        {"m", "gt", "'-1e-999999999999'", "m >= 0.00"},
        {"m", "gt-eq", "'1E+999999999999'", "m > 999.99"},
        {"m", "eq", "1.1", "m in 1.10"},
        {"m", "eq", "1.115", "opaque"},
        {"f", "eq", "0.1", "f in 0.1"},
        {"d", "eq", "1", "d in 1970-01-02"},
        {"d", "lt", "'1970-01-02T01:00:00'", "opaque"},
        {"z", "eq", "1000000", "z in 1970-01-01T00:00:01+00:00"},
        {"z", "eq", "'2026-01-01T01:00:00'", "z in 2026-01-01T01:00:00+00:00"},
        {"z", "eq", "'2026-01-01T01:00:00+01:00'", "z in 2026-01-01T00:00:00+00:00"},
        {"n", "lt", "'9999-01-01'", "n <= 2262-04-11T23:47:16.854775807"},
        {"n", "lt", "5", "opaque"},
        {"u", "eq", "'00ff'", "u in"},
        {"home.zip", "not-null", NULL, "not zip null"},
        {"a.b", "eq", "{'type':'literal','value':1,'data-type':'long'}", "a.b in 1"},
        {"_row_id", "eq", "1", "opaque"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(shown(ask(cases[i][0], cases[i][1], cases[i][2])), cases[i][3]);
}

#define REF_I "{'type':'reference','name':'i'}"
#define BUCKET_I                                                                                   \
    "{'type':'apply','function':{'catalog':'iceberg_functions','identifier':['bucket']},"          \
    "'arguments':[16," REF_I "]}"

TEST(value_expressions_bind)
{
    assert_string_equal(shown(joined("5", "lt", REF_I)), "i > 5");
    assert_string_equal(shown(joined("{'type':'reference','id':5}", "eq", "'i'")), "s in i");
    assert_string_equal(shown("{'type':'in','child':" REF_I ",'values':"
                              "{'type':'literals','data-type':'long','values':[2,1]}}"),
                        "i in 1 2");
    assert_string_equal(shown(joined(REF_I, "eq", REF_I)), "opaque");
    assert_string_equal(
        shown(joined("{'type':'apply','function':['ns','day'],'arguments':[]}", "eq", "1")),
        "opaque");
    assert_int_equal(bound(joined(BUCKET_I, "eq", "3"))->term.transform.parameter, 16);
    const Expression *both = bound(negation(joined(ask("i", "lt", "1"), "or", "{'type':'false'}")));
    assert_true(both->kind == EXPRESSION_AND && both->left->negated);
    assert_int_equal(both->right->kind, EXPRESSION_TRUE);
}

TEST(bad_expressions_are_refused)
{
    const char *const cases[][2] = {
        {ask("I", "eq", "1"), "Cannot find field 'I'"},
        {ask("tags.element", "eq", "1"), "inside a list"},
        {ask("home", "eq", "1"), "cannot test type struct"},
        {ask("i", "is-nan", NULL), "cannot test type int"},
        {ask("i", "starts-with", "'1'"), "cannot test type int"},
        {ask("i", "eq", NULL), "\"value\" is missing"},
        {ask("i", "is-null", "1"), "has no place"},
        {ask("i", "in", "[null]"), "cannot be null"},
        {ask("f", "eq", "'NaN'"), "cannot be NaN"},
        {ask("s", "eq", "1"), "cannot be compared with type string"},
        {ask("i", "eq", "{'type':'literal','value':'1','data-type':'string'}"), "of type string"},
        {"{'type':'eq','value':1,'term':{'type':'transform','transform':'day','term':'i'}}",
         "day cannot be applied"},
        {"{'type':'and','left':true}", "a predicate must be"},
        {"{'type':'lt','left':" REF_I "}", "an operand is missing"},
    };
    const Expression *ignored;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(try_bind(cases[i][0], &ignored), ERR_INVALID, cases[i][1]);
}

static Value parsed(const Type *type, const char *text)
{
    Value value = value_null();
    if (text)
        assert_ok(value_parse(type, bytes_of(text), &arena, &value, &err));
    return value;
}

static Bytes binary(TypeKind kind, const char *text)
{
    Buffer out = {0};
    value_append_binary(&out, &(Type){.kind = kind}, parsed(&(Type){.kind = kind}, text));
    return buffer_move(&out, &arena);
}

// For a spec of one field, whose type goes to *out_type.
static const Pruner *pruner_of(const char *filter, int32_t source, const char *transform,
                               const Type **out_type)
{
    PartitionField field = {.source_id = source};
    assert_ok(transform_parse(transform, &field.transform, &err));
    PartitionSpec *spec = ARENA_NEW(&arena, PartitionSpec);
    VEC_PUSH(&arena, spec->fields, field);
    Field *result = ARENA_NEW(&arena, Field);
    result->type = transform_result_type(field.transform, &type_find(&columns, source)->type);
    Type *type = ARENA_NEW(&arena, Type);
    *type = (Type){.kind = TYPE_STRUCT, .fields = result, .field_count = 1};
    *out_type = &result->type;
    return pruner_new(bound(filter), spec, type, &arena);
}

static Match in_partition(const char *filter, int32_t source, const char *transform,
                          const char *value, int64_t sequence_number)
{
    const Type *type;
    const Pruner *pruner = pruner_of(filter, source, transform, &type);
    const Value partition = parsed(type, value);
    return pruner_match_file(pruner, &(ContentFile){.record_count = 1,
                                                    .partition = &partition,
                                                    .sequence_number = sequence_number});
}

TEST(tests_project_through_transforms)
{
    const struct { // NOLINT(clang-analyzer-optin.performance.Padding): in the order of reading.
        const char *filter;
        int32_t source;
        const char *transform, *value;
        Match expected;
    } cases[] = {
        {ask("i", "lt", "10"), 1, "truncate[10]", "10", MATCH_NONE},
        {ask("i", "lt", "10"), 1, "truncate[10]", "0", MATCH_ALL},
        {ask("i", "lt", "9"), 1, "truncate[10]", "0", MATCH_SOME},
        {ask("i", "gt", "9"), 1, "truncate[10]", "0", MATCH_NONE},
        {ask("i", "lt", "0"), 1, "truncate[10]", "2147483646", MATCH_SOME}, // It wrapped around.
        {ask("l", "lt", "0"), 2, "truncate[10]", "2147483646", MATCH_SOME}, // As an int.
        {ask("i", "gt", "-2147483648"), 1, "truncate[10]", "0", MATCH_SOME},
        {ask("i", "eq", "34"), 1, "bucket[16]", "3", MATCH_SOME},
        {ask("i", "eq", "34"), 1, "bucket[16]", "4", MATCH_NONE},
        {ask("i", "not-eq", "34"), 1, "bucket[16]", "3", MATCH_SOME},
        {ask("i", "lt", "34"), 1, "bucket[16]", "4", MATCH_SOME},
        {joined(BUCKET_I, "eq", "3"), 1, "bucket[16]", "3", MATCH_ALL},
        {joined(BUCKET_I, "eq", "3"), 1, "bucket[8]", "4", MATCH_SOME},
        {joined(BUCKET_I, "eq", "4"), 1, "identity", "34", MATCH_NONE},
        {ask("i", "eq", "1"), 1, "void", NULL, MATCH_SOME},
        {ask("i", "not-null", NULL), 1, "zorder", NULL, MATCH_SOME},
        {ask("i", "not-null", NULL), 1, "bucket[16]", NULL, MATCH_NONE},
        {negation(ask("i", "lt", "1")), 1, "identity", NULL, MATCH_SOME},
        {ask("f", "gt", "1"), 3, "identity", "NaN", MATCH_NONE},
        {ask("f", "eq", "0"), 3, "identity", "-0.0", MATCH_ALL},
        {ask("s", "starts-with", "'éa'"), 5, "truncate[1]", "é", MATCH_SOME},
        {ask("s", "not-starts-with", "'éa'"), 5, "truncate[1]", "é", MATCH_SOME},
        {ask("s", "not-starts-with", "'é'"), 5, "truncate[2]", "éa", MATCH_NONE},
        {ask("z", "lt", "'1970-01-02'"), 7, "day", "1970-01-02", MATCH_NONE},
        {ask("z", "lt", "9223372036854775807"), 7, "hour", "0", MATCH_SOME},
        {ask("d", "eq", "'1969-12-31'"), 6, "month", "0", MATCH_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (in_partition(cases[i].filter, cases[i].source, cases[i].transform, cases[i].value, 1) !=
            cases[i].expected)
            fail_msg("%s under %s", cases[i].filter, cases[i].transform);
    }
    // As Java once wrote it.
    assert_int_equal(in_partition(ask("d", "eq", "'1969-12-31'"), 6, "month", "0", 0), MATCH_SOME);
}

static Match in_summary(const char *filter, int32_t source, PartitionSummary summary)
{
    const Type *type;
    const ManifestFile manifest = {.partitions = {&summary, 1, 1}, .min_sequence_number = 1};
    return pruner_match_manifest(pruner_of(filter, source, "identity", &type), &manifest);
}

TEST(summaries_rule_out_manifests)
{
    const PartitionSummary ints = {false, 0, binary(TYPE_INT, "3"), binary(TYPE_INT, "7")};
    assert_int_equal(in_summary(ask("l", "in", "[2, 8]"), 2, ints), MATCH_NONE);
    assert_int_equal(in_summary(ask("l", "in", "[2, 7]"), 2, ints), MATCH_SOME);
    assert_int_equal(in_summary(ask("l", "is-null", NULL), 2, ints), MATCH_NONE);
    const PartitionSummary nulls = {.contains_null = true, .contains_nan = -1};
    assert_int_equal(in_summary(ask("f", "lt", "1"), 3, nulls), MATCH_NONE);
    assert_int_equal(in_summary(ask("f", "is-nan", NULL), 3, nulls), MATCH_SOME);
    assert_int_equal(in_summary(ask("f", "lt", "1"), 3, (PartitionSummary){0}), MATCH_SOME);
    // In Java's order, the second half of a UUID is signed too.
    const PartitionSummary uuids = {false, 0,
                                    binary(TYPE_UUID, "00000000-0000-0000-8000-000000000000"),
                                    binary(TYPE_UUID, "00000000-0000-0001-0000-000000000000")};
    assert_int_equal(in_summary(ask("u", "eq", "'00000000-0000-0000-0000-000000000001'"), 9, uuids),
                     MATCH_SOME);
}

static const char *residual(const char *filter, ColumnMetrics metrics)
{
    const Pruner *pruner = pruner_new(bound(filter), ARENA_NEW(&arena, PartitionSpec),
                                      ARENA_NEW(&arena, Type), &arena);
    Buffer out = {0};
    pruner_write_residual(pruner, &(ContentFile){.record_count = 9, .metrics = {&metrics, 1, 1}},
                          &out);
    return (const char *)buffer_move(&out, &arena).data;
}

TEST(metrics_decide_what_they_can)
{
    const Bytes one = binary(TYPE_FLOAT, "1"), nan = binary(TYPE_FLOAT, "NaN");
    const ColumnMetrics ints = {2, -1, 9, 0, -1, binary(TYPE_INT, "3"), binary(TYPE_INT, "7")};
    const ColumnMetrics cut = {5, -1, 9, 0, -1, bytes_of("abc"), bytes_of("abd")};
    const ColumnMetrics ones = {3, -1, 9, 0, -1, one, one}, nans = {3, -1, 9, 0, 9, {0}, {0}};
    const ColumnMetrics nulls = {2, -1, 9, 9, -1, {0}, {0}};
    const struct {
        const char *filter;
        ColumnMetrics metrics;
        const char *expected; // NULL: the filter.
    } cases[] = {
        {ask("l", "gt", "7"), ints, "false"},
        {ask("l", "gt-eq", "3"), ints, "true"},
        {negation(ask("l", "gt", "3")), ints, NULL},
        {ask("i", "is-null", NULL), ints, NULL},
        {ask("a.b", "is-null", NULL), ints, "false"},
        {ask("home.zip", "is-null", NULL), ints, NULL},
        {joined(ask("l", "lt", "8"), "and", ask("i", "eq", "1")), ints, ask("i", "eq", "1")},
        {joined(ask("l", "lt", "8"), "or", ask("i", "eq", "1")), ints, "true"},
        {joined(ask("l", "lt", "5"), "or", ask("i", "eq", "1")), ints, NULL},
        {ask("l", "lt", "8"), nulls, "false"},
        {ask("l", "not-eq", "8"), nulls, NULL},
        {ask("s", "eq", "'abczzz'"), cut, NULL},
        {ask("s", "starts-with", "'abczzz'"), cut, NULL},
        {ask("s", "starts-with", "'abda'"), cut, "false"},
        {ask("s", "not-starts-with", "'ab'"), cut, "false"},
        {ask("f", "not-eq", "1"), ones, NULL}, // It may hold NaN.
        {ask("f", "lt", "0"), {3, -1, 9, 0, -1, one, nan}, NULL},
        {ask("f", "not-nan", NULL), nans, "false"},
        {ask("f", "lt", "0"), nans, "false"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(residual(cases[i].filter, cases[i].metrics),
                            quoted(cases[i].expected ? cases[i].expected : cases[i].filter));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_convert_exactly),
        cmocka_unit_test(value_expressions_bind),
        cmocka_unit_test(bad_expressions_are_refused),
        cmocka_unit_test(tests_project_through_transforms),
        cmocka_unit_test(summaries_rule_out_manifests),
        cmocka_unit_test(metrics_decide_what_they_can),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&arena);
    return failed;
}
