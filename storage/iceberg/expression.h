// Iceberg predicates, bound to a schema. A bound expression is immutable, and threads may share it.
//
// 1. Logic has two values, as in the expressions specification: a comparison is false for null and
//    for NaN, and its negation is true. Floats compare as in IEEE 754, so -0 equals 0.
// 2. Negation sits on the tests; there is none above them.
// 3. A literal is of its term's type. One that the type cannot hold is replaced by a neighbour,
//    with the operator that gives the same answers.
#pragma once
#include "base/json.h"
#include "storage/iceberg/transform.h"

typedef enum Operator {
    OP_IS_NULL,
    OP_IS_NAN,
    OP_LT,
    OP_LT_EQ,
    OP_GT,
    OP_GT_EQ,
    OP_IN, // Also stands for equality.
    OP_STARTS_WITH,
} Operator;

// What is asked of one value.
typedef struct Condition {
    Operator op;
    VEC(Value) literals; // None, one, or for OP_IN any number, ascending. Never null or NaN.
} Condition;

typedef struct Term {
    const Field *field;  // Only structs enclose it.
    Transform transform; // A known one, and not void.
    Type type;           // Of the transform's result.
    bool nested;
    bool required; // With all the structs around it.
} Term;

typedef enum ExpressionKind {
    EXPRESSION_TRUE,
    EXPRESSION_FALSE,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_TEST,
    // Valid, but only the engine can tell: it calls a function, compares two columns, or has a
    // literal that engines convert in different ways.
    EXPRESSION_OPAQUE,
} ExpressionKind;

typedef struct Expression {
    ExpressionKind kind;
    const struct Expression *left, *right; // For AND and OR.

    Term term; // For a test.
    Condition condition;
    bool negated;
    size_t number; // Tests are numbered from 0, left to right.
    Bytes text;    // A test or an opaque predicate as JSON, in the form that it came in.
} Expression;

// Reads both the form with terms and the one with value expressions. `columns` is a schema's
// struct. *out lives in `arena`, and borrows from `columns` alone. Fails with ERR_INVALID.
MUST_USE Status expression_bind(const json_t *json, const Type *columns, bool case_sensitive,
                                Arena *arena, const Expression **out, Error *err);

// The field with a full name such as "address.zip" or "tags.element". Fails with ERR_INVALID.
MUST_USE Status expression_find_field(const Type *columns, const char *name, bool case_sensitive,
                                      const Field **out, Error *err);
// Whether the name is that of a metadata column, such as "_row_id", or of a part of one.
bool expression_is_metadata_column(const char *name);

int literal_compare(Value a, Value b);     // As value_compare(), but -0 equals 0.
void condition_sort(Condition *condition); // Orders the literals.
