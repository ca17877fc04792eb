#include "storage/iceberg/expression_rows.h"

#include <math.h>

static bool is_pair(const Expression *expression)
{
    return expression->kind == EXPRESSION_AND || expression->kind == EXPRESSION_OR;
}

bool expression_is_decidable(const Expression *expression)
{
    return is_pair(expression) ? expression_is_decidable(expression->left) &&
                                     expression_is_decidable(expression->right)
                               : expression->kind != EXPRESSION_OPAQUE;
}

void expression_add_fields(const Expression *expression, Arena *arena, FieldIds *out)
{
    if (is_pair(expression)) {
        expression_add_fields(expression->left, arena, out);
        expression_add_fields(expression->right, arena, out);
    } else if (expression->kind == EXPRESSION_TEST) {
        VEC_PUSH(arena, *out, expression->term.field->id);
    }
}

static bool is_among(const Condition *condition, Value value)
{
    for (size_t low = 0, high = condition->literals.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const int order = literal_compare(value, condition->literals.items[middle]);
        if (!order)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static bool meets(const Condition *condition, Value value)
{
    const bool is_nan = value.kind == VALUE_REAL && isnan(value.real);
    if (condition->op == OP_IS_NAN || is_nan)
        return condition->op == OP_IS_NAN && is_nan;
    if (condition->op == OP_IN)
        return is_among(condition, value);
    const Value literal = condition->literals.items[0];
    if (condition->op == OP_STARTS_WITH)
        return value.bytes.size >= literal.bytes.size &&
               bytes_equal(bytes_at(value.bytes.data, literal.bytes.size), literal.bytes);
    const int order = literal_compare(value, literal);
    return condition->op == OP_LT      ? order < 0
           : condition->op == OP_LT_EQ ? order <= 0
           : condition->op == OP_GT    ? order > 0
                                       : order >= 0;
}

static bool passes(const Expression *test, const Column *batch, size_t row)
{
    const Term *term = &test->term;
    const Column *column = column_find(batch, term->field->id);
    if (test->condition.op == OP_IS_NULL || column_is_null(column, row))
        return test->condition.op == OP_IS_NULL && column_is_null(column, row);
    return meets(&test->condition,
                 transform_apply(term->transform, &term->field->type, column_get(column, row)));
}

bool expression_holds(const Expression *expression, const Column *batch, size_t row)
{
    if (expression->kind == EXPRESSION_AND)
        return expression_holds(expression->left, batch, row) &&
               expression_holds(expression->right, batch, row);
    if (expression->kind == EXPRESSION_OR)
        return expression_holds(expression->left, batch, row) ||
               expression_holds(expression->right, batch, row);
    return expression->kind == EXPRESSION_TEST
               ? passes(expression, batch, row) != expression->negated
               : expression->kind == EXPRESSION_TRUE;
}
