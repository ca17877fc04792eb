#include "storage/iceberg/expression.h"

#include "base/text.h"
#include "storage/iceberg/expression_literal.h"

#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <wctype.h>

typedef struct Binder {
    const Type *columns;
    bool case_sensitive;
    Arena *arena;
    size_t test_count;
} Binder;

typedef enum Operands {
    OPERANDS_ONE,
    OPERANDS_TWO,
    OPERANDS_SET,
} Operands;

typedef struct Spelling {
    const char *name;
    Operands operands;
    Operator op;
    bool negated;
} Spelling;

static const Spelling spellings[] = {
    {"is-null", OPERANDS_ONE, OP_IS_NULL, false},
    {"not-null", OPERANDS_ONE, OP_IS_NULL, true},
    {"is-nan", OPERANDS_ONE, OP_IS_NAN, false},
    {"not-nan", OPERANDS_ONE, OP_IS_NAN, true},
    {"lt", OPERANDS_TWO, OP_LT, false},
    {"lt-eq", OPERANDS_TWO, OP_LT_EQ, false},
    {"gt", OPERANDS_TWO, OP_GT, false},
    {"gt-eq", OPERANDS_TWO, OP_GT_EQ, false},
    {"eq", OPERANDS_TWO, OP_IN, false},
    {"not-eq", OPERANDS_TWO, OP_IN, true},
    {"starts-with", OPERANDS_TWO, OP_STARTS_WITH, false},
    {"not-starts-with", OPERANDS_TWO, OP_STARTS_WITH, true},
    {"in", OPERANDS_SET, OP_IN, false},
    {"not-in", OPERANDS_SET, OP_IN, true},
};

int literal_compare(Value a, Value b)
{
    if (a.kind == VALUE_REAL && b.kind == VALUE_REAL && a.real == b.real)
        return 0;
    return value_compare(a, b);
}

static int compare_literals(const void *a, const void *b)
{
    return literal_compare(*(const Value *)a, *(const Value *)b);
}

void condition_sort(Condition *condition)
{
    VEC_SORT(condition->literals, compare_literals);
}

static locale_t unicode_locale;

static void open_unicode_locale(void)
{
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static wint_t lower_case(uint32_t character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_unicode_locale);
    return unicode_locale ? towlower_l(character, unicode_locale) : towlower(character);
}

// What follows `start` in `name`, or NULL if the name starts otherwise.
static const char *after_start(const char *name, const char *start, bool case_sensitive)
{
    if (case_sensitive)
        return text_starts_with(name, start) ? name + strlen(start) : NULL;
    while (*start) {
        uint32_t a, b;
        const size_t a_size = utf8_decode(bytes_at(name, strnlen(name, 4)), &a);
        const size_t b_size = utf8_decode(bytes_at(start, strnlen(start, 4)), &b);
        if (!a_size || !b_size || lower_case(a) != lower_case(b))
            return NULL;
        name += a_size;
        start += b_size;
    }
    return name;
}

// Counts the fields that go by the name. A field's own name may hold dots.
static size_t find_named(const Type *type, const char *name, bool case_sensitive, const Field **out)
{
    size_t count = 0;
    for (size_t i = 0; i < type->field_count; i++) {
        const char *rest = after_start(name, type->fields[i].name, case_sensitive);
        if (rest && !*rest) {
            *out = &type->fields[i];
            count++;
        } else if (rest && *rest == '.') {
            count += find_named(&type->fields[i].type, rest + 1, case_sensitive, out);
        }
    }
    return count;
}

Status expression_find_field(const Type *columns, const char *name, bool case_sensitive,
                             const Field **out, Error *err)
{
    const size_t count = find_named(columns, name, case_sensitive, out);
    if (count > 1)
        return FAIL(err, ERR_INVALID, "Several fields go by the name '%.200s'", name);
    return count ? OK : FAIL(err, ERR_INVALID, "Cannot find field '%.200s' in the schema", name);
}

bool expression_is_metadata_column(const char *name)
{
    static const char *const names[] = {
        "_file",           "_pos",
        "_deleted",        "_spec_id",
        "_partition",      "_row_id",
        "_change_ordinal", "_commit_snapshot_id",
        "_change_type",    "_last_updated_sequence_number",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *rest = after_start(name, names[i], false);
        if (rest && (!*rest || *rest == '.'))
            return true;
    }
    return false;
}

static bool has_type(const json_t *json, const char *type)
{
    return text_equal(json_string_value(json_object_get(json, "type")), type);
}

static bool is_always_present(const Type *type, int32_t field_id)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->required && (field->id == field_id || is_always_present(&field->type, field_id)))
            return true;
    }
    return false;
}

// Here and below, a term with no field is one that we cannot evaluate.
static Status bind_field(const Binder *binder, const Field *field, Term *out, Error *err)
{
    const Type *columns = binder->columns;
    if (!type_find_in_structs(columns, field->id))
        return FAIL(err, ERR_INVALID, "%.200s is inside a list or a map, so it has no one value",
                    type_path(columns, field->id, binder->arena));
    *out = (Term){.field = field,
                  .transform = {.kind = TRANSFORM_IDENTITY},
                  .type = field->type,
                  .nested = true,
                  .required = is_always_present(columns, field->id)};
    for (size_t i = 0; i < columns->field_count; i++)
        out->nested &= columns->fields[i].id != field->id;
    return OK;
}

static Status bind_name(const Binder *binder, const char *name, Term *out, Error *err)
{
    const Field *field;
    const Status status =
        expression_find_field(binder->columns, name, binder->case_sensitive, &field, err);
    if (status != OK)
        return expression_is_metadata_column(name) ? OK : status;
    return bind_field(binder, field, out, err);
}

static Status bind_reference(const Binder *binder, const json_t *json, Term *out, Error *err)
{
    if (json_member(json, "id")) {
        int32_t id;
        TRY(json_need_int32(json, "id", &id, err));
        const Field *field = type_find(binder->columns, id);
        if (!field)
            return FAIL(err, ERR_INVALID, "Cannot find field %d in the schema", id);
        return bind_field(binder, field, out, err);
    }
    const char *name;
    TRY(json_need_string(json, json_member(json, "term") ? "term" : "name", &name, err));
    return bind_name(binder, name, out, err);
}

static Status add_transform(const char *name, Term *term, Error *err)
{
    Transform transform;
    TRY(transform_parse(name, &transform, err));
    if (!term->field || transform.kind == TRANSFORM_IDENTITY)
        return OK;
    if (!transform_accepts(transform, &term->type))
        return FAIL(err, ERR_INVALID, "%.100s cannot be applied to %.200s, of type %s", name,
                    term->field->name, type_name(&term->type).text);
    if (transform.kind == TRANSFORM_UNKNOWN || transform.kind == TRANSFORM_VOID ||
        term->transform.kind != TRANSFORM_IDENTITY) {
        *term = (Term){0};
        return OK;
    }
    term->transform = transform;
    term->type = transform_result_type(transform, &term->field->type);
    return OK;
}

// The function's name if it can be one of Iceberg's own, or else NULL.
static const char *builtin_name(const json_t *function)
{
    if (json_is_object(function)) {
        const json_t *catalog = json_member(function, "catalog");
        if (catalog && !text_equal(json_string_value(catalog), "iceberg_functions"))
            return NULL;
        function = json_member(function, "identifier");
    }
    return json_string_value(json_array_size(function) == 1 ? json_array_get(function, 0)
                                                            : function);
}

static bool is_literal(const json_t *json)
{
    return !json_is_object(json) || has_type(json, "literal");
}

static Status bind_value(const Binder *binder, const json_t *json, Term *out, Error *err);

static Status bind_apply(const Binder *binder, const json_t *json, Term *out, Error *err)
{
    json_t *arguments;
    TRY(json_need_array(json, "arguments", &arguments, err));
    if (!json_member(json, "function"))
        return FAIL(err, ERR_INVALID, "\"function\" is missing");
    const char *name = builtin_name(json_member(json, "function"));
    const bool has_parameter = text_equal(name, "bucket") || text_equal(name, "truncate");
    Transform transform = {.kind = TRANSFORM_UNKNOWN};
    if (name)
        TRY(transform_parse(name, &transform, err));
    if (!has_parameter && transform.kind == TRANSFORM_UNKNOWN)
        return OK;
    if (json_array_size(arguments) != (has_parameter ? 2U : 1U))
        return FAIL(err, ERR_INVALID, "%.100s takes %s", name,
                    has_parameter ? "a number and a value" : "one value");
    if (has_parameter) {
        Literal number;
        if (!is_literal(json_array_get(arguments, 0)))
            return OK;
        TRY(literal_from_json(json_array_get(arguments, 0), NULL, &(Type){.kind = TYPE_LONG},
                              binder->arena, &number, err));
        name = arena_printf(binder->arena, "%s[%" PRId64 "]", name,
                            number.fit == LITERAL_EXACT ? number.value.integer : 0);
    }
    TRY(bind_value(binder, json_array_get(arguments, has_parameter), out, err));
    return add_transform(name, out, err);
}

// A value expression, in which a string is a literal.
static Status bind_value(const Binder *binder, const json_t *json, Term *out, Error *err)
{
    *out = (Term){0};
    if (!json || json_is_null(json) || json_is_array(json))
        return FAIL(err, ERR_INVALID, "an operand is missing, null or a list");
    if (is_literal(json))
        return OK;
    if (has_type(json, "reference"))
        return bind_reference(binder, json, out, err);
    if (has_type(json, "apply"))
        return bind_apply(binder, json, out, err);
    return FAIL(err, ERR_INVALID, "an operand must be a literal, a reference or an apply");
}

// A term, in which a string is a name.
static Status bind_term(const Binder *binder, const json_t *json, Term *out, Error *err)
{
    *out = (Term){0};
    if (json_is_string(json))
        return bind_name(binder, json_string_value(json), out, err);
    if (has_type(json, "reference"))
        return bind_reference(binder, json, out, err);
    if (!has_type(json, "transform"))
        return FAIL(err, ERR_INVALID, "a term must be a name, a reference or a transform");
    const char *name;
    TRY(json_need_string(json, "transform", &name, err));
    TRY(bind_term(binder, json_member(json, "term"), out, err));
    return add_transform(name, out, err);
}

static Operator mirrored(Operator op)
{
    return op == OP_LT      ? OP_GT
           : op == OP_LT_EQ ? OP_GT_EQ
           : op == OP_GT    ? OP_LT
           : op == OP_GT_EQ ? OP_LT_EQ
                            : op;
}

// Sets the test's term, and *out to what the term is compared with, if anything.
static Status bind_operands(const Binder *binder, const json_t *json, Operands operands,
                            Expression *test, const json_t **out, Error *err)
{
    const bool has_term = json_member(json, "term");
    if (has_term || operands != OPERANDS_TWO) {
        const char *key = operands == OPERANDS_SET ? "values" : "value";
        *out = json_object_get(json, key);
        if (!*out != (operands == OPERANDS_ONE))
            return FAIL(err, ERR_INVALID, "\"%s\" %s", key, *out ? "has no place" : "is missing");
        return has_term ? bind_term(binder, json_member(json, "term"), &test->term, err)
                        : bind_value(binder, json_member(json, "child"), &test->term, err);
    }
    const json_t *left = json_member(json, "left"), *right = json_member(json, "right");
    const bool mirror = is_literal(left) && test->condition.op != OP_STARTS_WITH;
    Term other;
    *out = mirror ? left : right;
    TRY(bind_value(binder, mirror ? right : left, &test->term, err));
    TRY(bind_value(binder, *out, &other, err));
    if (mirror)
        test->condition.op = mirrored(test->condition.op);
    if (!is_literal(*out))
        test->term = (Term){0};
    return OK;
}

static Status check_operator(const Expression *test, Error *err)
{
    const Type *type = &test->term.type;
    const Operator op = test->condition.op;
    const bool suits = op == OP_IS_NAN        ? value_kind_of(type) == VALUE_REAL
                       : op == OP_STARTS_WITH ? type->kind == TYPE_STRING
                                              : op == OP_IS_NULL || type->kind <= TYPE_BINARY;
    return suits ? OK : FAIL(err, ERR_INVALID, "it cannot test type %s", type_name(type).text);
}

static Status add_literal(const Binder *binder, const json_t *json, const char *data_type,
                          Expression *test, Error *err)
{
    Literal literal;
    Condition *condition = &test->condition;
    const Type *type = &test->term.type;
    TRY(literal_from_json(json, data_type, type, binder->arena, &literal, err));
    if (literal.fit == LITERAL_AMBIGUOUS) {
        test->kind = EXPRESSION_OPAQUE;
        return OK;
    }
    const bool wrong_size = literal.value.kind == VALUE_BYTES && !type_is_variable(type) &&
                            literal.value.bytes.size != type_width(type);
    if (condition->op == OP_IN && (literal.fit != LITERAL_EXACT || wrong_size))
        return OK;
    const bool is_less = condition->op == OP_LT || condition->op == OP_LT_EQ;
    if (literal.fit == LITERAL_ABOVE)
        condition->op = is_less ? OP_LT_EQ : OP_GT;
    else if (literal.fit == LITERAL_BELOW)
        condition->op = is_less ? OP_LT : OP_GT_EQ;
    VEC_PUSH(binder->arena, condition->literals, literal.value);
    return OK;
}

static Status add_literals(const Binder *binder, const json_t *json, Expression *test, Error *err)
{
    const char *data_type = NULL;
    if (has_type(json, "literals")) {
        TRY(json_need_string(json, "data-type", &data_type, err));
        json = json_member(json, "values");
    }
    if (!json_is_array(json))
        return FAIL(err, ERR_INVALID, "\"values\" must be an array");
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(add_literal(binder, json_array_get(json, i), data_type, test, err));
    condition_sort(&test->condition);
    return OK;
}

static Status bind_condition(const Binder *binder, const json_t *operand, Operands operands,
                             Expression *test, Error *err)
{
    TRY(check_operator(test, err));
    if (operands == OPERANDS_SET)
        return add_literals(binder, operand, test, err);
    return operands == OPERANDS_TWO ? add_literal(binder, operand, NULL, test, err) : OK;
}

static Bytes text_of(const json_t *json, bool negated, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    buffer_append_text(&text, negated ? "{\"type\":\"not\",\"child\":" : "");
    json_write(&text, json);
    buffer_append_text(&text, negated ? "}" : "");
    return arena_copy(arena, buffer_bytes(&text));
}

static Status bind_test(Binder *binder, const json_t *json, const Spelling *spelling, bool negated,
                        Expression *test, Error *err)
{
    *test = (Expression){.kind = EXPRESSION_TEST,
                         .condition = {.op = spelling->op},
                         .negated = negated != spelling->negated,
                         .text = text_of(json, negated, binder->arena)};
    const json_t *operand;
    TRY_WITH(bind_operands(binder, json, spelling->operands, test, &operand, err), err, "%s",
             spelling->name);
    if (test->term.field)
        TRY_WITH(bind_condition(binder, operand, spelling->operands, test, err), err,
                 "%s on %.200s", spelling->name, test->term.field->name);
    else
        test->kind = EXPRESSION_OPAQUE;
    if (test->kind == EXPRESSION_TEST)
        test->number = binder->test_count++;
    return OK;
}

static bool read_constant(const json_t *json, bool *out)
{
    const json_t *value = has_type(json, "literal") ? json_member(json, "value") : json;
    *out = json_is_true(value) || has_type(json, "true");
    return json_is_boolean(value) || has_type(json, "true") || has_type(json, "false");
}

static Status bind(Binder *binder, const json_t *json, bool negated, const Expression **out,
                   Error *err)
{
    if (has_type(json, "not"))
        return bind(binder, json_member(json, "child"), !negated, out, err);
    Expression *expression = ARENA_NEW(binder->arena, Expression);
    *out = expression;
    bool truth;
    if (read_constant(json, &truth)) {
        expression->kind = truth != negated ? EXPRESSION_TRUE : EXPRESSION_FALSE;
        return OK;
    }
    if (has_type(json, "and") || has_type(json, "or")) {
        expression->kind = has_type(json, "and") != negated ? EXPRESSION_AND : EXPRESSION_OR;
        TRY(bind(binder, json_member(json, "left"), negated, &expression->left, err));
        return bind(binder, json_member(json, "right"), negated, &expression->right, err);
    }
    const char *type = json_string_value(json_object_get(json, "type"));
    if (!type)
        return FAIL(err, ERR_INVALID, "a predicate must be true, false or an object with a type");
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (text_equal(type, spellings[i].name))
            return bind_test(binder, json, &spellings[i], negated, expression, err);
    }
    return FAIL(err, ERR_INVALID, "\"%.100s\" is not a type of predicate", type);
}

Status expression_bind(const json_t *json, const Type *columns, bool case_sensitive, Arena *arena,
                       const Expression **out, Error *err)
{
    Binder binder = {.columns = columns, .case_sensitive = case_sensitive, .arena = arena};
    return bind(&binder, json, false, out, err);
}
