#include "storage/iceberg/expression_prune.h"

#include "base/text.h"
#include "storage/column/calendar.h"

#include <assert.h>
#include <math.h>

// What is known of some values of one type.
typedef struct Extent {
    bool may_be_null, may_be_nan, may_be_other;
    Value lower, upper; // Of the others; null when unknown.
} Extent;

// What a condition may give for some rows. Each source of knowledge can only clear flags.
typedef struct Outcome {
    bool may_hold, may_fail;
    bool may_differ; // Between engines, as it meets null or NaN.
} Outcome;

// A test's condition, carried over to a partition field.
typedef struct Projection {
    size_t slot;
    Transform transform;
    const Type *type;
    bool is_source;             // The field is the source column itself.
    const Condition *inclusive; // If a row passes, so does its partition. Or NULL.
    const Condition *strict;    // If a partition passes, so do its rows. Or NULL.
} Projection;

typedef VEC(Projection) Projections;

struct Pruner {
    const Expression *expression;
    const PartitionSpec *spec;
    const Type *partition_type;
    VEC(Projections) tests; // By their number.
};

static const Extent anything = {.may_be_null = true, .may_be_nan = true, .may_be_other = true};

static bool is_nan(Value value)
{
    return value.kind == VALUE_REAL && isnan(value.real);
}

// Whether the transform orders this value as it does all others. At the ends of a type, whole
// numbers wrap around; and bounds may be cut inside a character.
static bool keeps_order(Transform transform, const Type *source, Value value)
{
    if (value.kind == VALUE_NULL || transform.kind == TRANSFORM_BUCKET)
        return false;
    if (transform.kind == TRANSFORM_HOUR &&
        (source->kind == TYPE_TIMESTAMP || source->kind == TYPE_TIMESTAMPTZ)) {
        const int64_t hours = floor_divide(value.integer, DAY_MICROS / 24);
        return hours == (int32_t)hours;
    }
    if (transform.kind != TRANSFORM_TRUNCATE)
        return true;
    if (source->kind == TYPE_STRING)
        return utf8_valid(value.bytes);
    return value_compare(transform_apply(transform, source, value), value) <= 0;
}

// The next value up or down, or the same where there is no such thing.
static Value step(const Type *type, Value value, int direction)
{
    const int64_t most = type_width(type) == 4 ? INT32_MAX : INT64_MAX;
    if (value.kind == VALUE_DECIMAL)
        value.decimal += direction;
    else if (value.kind == VALUE_INTEGER && value.integer != (direction > 0 ? most : -most - 1))
        value.integer += direction;
    return value;
}

static const Condition *project_bound(Operator op, Transform transform, const Type *source,
                                      Value bound, Arena *arena)
{
    if (!keeps_order(transform, source, bound))
        return NULL;
    Condition *projected = ARENA_NEW(arena, Condition);
    projected->op = op;
    VEC_PUSH(arena, projected->literals, transform_apply(transform, source, bound));
    return projected;
}

// The inequality divides the source's values between `below` and `above`.
static void project_inequality(const Expression *test, Arena *arena, Projection *out)
{
    const Type *source = &test->term.type;
    const Operator op = test->condition.op;
    const Value literal = test->condition.literals.items[0];
    const bool literal_is_above = op == OP_LT || op == OP_GT_EQ;
    const Value below = literal_is_above ? step(source, literal, -1) : literal;
    const Value above = literal_is_above ? literal : step(source, literal, 1);
    const bool less = op == OP_LT || op == OP_LT_EQ;
    out->inclusive = project_bound(less ? OP_LT_EQ : OP_GT_EQ, out->transform, source,
                                   less ? below : above, arena);
    out->strict =
        project_bound(less ? OP_LT : OP_GT, out->transform, source, less ? above : below, arena);
}

static const Condition *project_set(const Expression *test, Transform transform, Arena *arena)
{
    Condition *projected = ARENA_NEW(arena, Condition);
    projected->op = OP_IN;
    for (size_t i = 0; i < test->condition.literals.count; i++)
        VEC_PUSH(arena, projected->literals,
                 transform_apply(transform, &test->term.type, test->condition.literals.items[i]));
    condition_sort(projected);
    return projected;
}

static void project_prefix(const Expression *test, Arena *arena, Projection *out)
{
    if (out->transform.kind != TRANSFORM_TRUNCATE)
        return;
    const Bytes prefix = test->condition.literals.items[0].bytes;
    if (utf8_prefix(prefix, (size_t)out->transform.parameter).size == prefix.size)
        out->inclusive = out->strict = &test->condition;
    else
        out->inclusive = project_set(test, out->transform, arena);
}

static void project(const Expression *test, Arena *arena, Projection *out)
{
    const Transform ours = test->term.transform, theirs = out->transform;
    const Operator op = test->condition.op;
    out->is_source = theirs.kind == TRANSFORM_IDENTITY;
    if (out->is_source || op == OP_IS_NULL ||
        (ours.kind == theirs.kind && ours.parameter == theirs.parameter))
        out->inclusive = out->strict = &test->condition;
    else if (ours.kind != TRANSFORM_IDENTITY)
        return;
    else if (op == OP_IN)
        out->inclusive = project_set(test, theirs, arena);
    else if (op == OP_STARTS_WITH)
        project_prefix(test, arena, out);
    else if (op != OP_IS_NAN)
        project_inequality(test, arena, out);
}

static bool derives_from(const PartitionField *field, const Type *type, const Field *source)
{
    const Transform transform = field->transform;
    if (field->source_id != source->id || transform.kind == TRANSFORM_VOID ||
        type->kind == TYPE_UNKNOWN || !transform_accepts(transform, &source->type))
        return false;
    // An older schema may have a date where the partition now has a timestamp.
    const Type result = transform_result_type(transform, &source->type);
    return value_kind_of(&result) == value_kind_of(type) &&
           (result.kind == TYPE_DATE) == (type->kind == TYPE_DATE);
}

static void project_tests(Pruner *pruner, const Expression *expression, Arena *arena)
{
    if (expression->left) {
        project_tests(pruner, expression->left, arena);
        project_tests(pruner, expression->right, arena);
    }
    if (expression->kind != EXPRESSION_TEST)
        return;
    Projections projections = {0};
    for (size_t slot = 0; slot < pruner->spec->fields.count; slot++) {
        const PartitionField *field = &pruner->spec->fields.items[slot];
        const Type *type = &pruner->partition_type->fields[slot].type;
        if (!derives_from(field, type, expression->term.field))
            continue;
        Projection projection = {.slot = slot, .transform = field->transform, .type = type};
        project(expression, arena, &projection);
        VEC_PUSH(arena, projections, projection);
    }
    VEC_PUSH(arena, pruner->tests, projections);
}

const Pruner *pruner_new(const Expression *expression, const PartitionSpec *spec,
                         const Type *partition_type, Arena *arena)
{
    Pruner *pruner = ARENA_NEW(arena, Pruner);
    *pruner = (Pruner){.expression = expression, .spec = spec, .partition_type = partition_type};
    project_tests(pruner, expression, arena);
    return pruner;
}

static Value read_bound(const Type *type, Bytes bytes)
{
    Value value;
    Error ignored;
    if (!bytes.data || type->kind > TYPE_BINARY || (type->kind == TYPE_DATE && bytes.size != 4) ||
        value_from_binary(type, bytes, &value, &ignored) != OK)
        return value_null();
    return value;
}

// A writer that let NaN into a bound, or that orders values otherwise, got neither bound right.
static void set_bounds(Extent *extent, const Type *type, Bytes lower_bytes, Bytes upper_bytes)
{
    const Value lower = read_bound(type, lower_bytes), upper = read_bound(type, upper_bytes);
    if (is_nan(lower) || is_nan(upper) ||
        (upper.kind != VALUE_NULL && literal_compare(lower, upper) > 0))
        return;
    extent->lower = lower;
    extent->upper = upper;
}

static Extent extent_of_metrics(const ContentFile *file, const Field *field, bool nested)
{
    const bool real = value_kind_of(&field->type) == VALUE_REAL;
    const ColumnMetrics *metrics = content_file_metrics(file, field->id);
    Extent extent = anything;
    extent.may_be_nan = real;
    if (!metrics || type_is_nested(&field->type))
        return extent;
    // Counts that do not come from a Parquet footer can miss the rows where a parent is null.
    extent.may_be_null =
        metrics->null_count || (nested && (real || file->format != FORMAT_PARQUET));
    const int64_t not_null = metrics->value_count - MAX(metrics->null_count, 0);
    if (metrics->value_count > 0) {
        extent.may_be_nan &= not_null != 0;
        extent.may_be_other = not_null != (real ? MAX(metrics->nan_count, 0) : 0);
    }
    extent.may_be_nan &= metrics->nan_count != 0;
    set_bounds(&extent, &field->type, metrics->lower, metrics->upper);
    return extent;
}

static Extent extent_of_value(Value value)
{
    return (Extent){.may_be_null = value.kind == VALUE_NULL,
                    .may_be_nan = is_nan(value),
                    .may_be_other = value.kind != VALUE_NULL && !is_nan(value),
                    .lower = value,
                    .upper = value};
}

static Extent extent_of_summary(const PartitionSummary *summary, const Type *type)
{
    Extent extent = {.may_be_null = summary->contains_null,
                     .may_be_nan = value_kind_of(type) == VALUE_REAL && summary->contains_nan};
    extent.may_be_other = summary->lower.data || summary->upper.data ||
                          (!summary->contains_null && summary->contains_nan != 1);
    // Java orders UUIDs as signed numbers.
    if (type->kind != TYPE_UUID ||
        (summary->lower.data && summary->upper.data && bytes_equal(summary->lower, summary->upper)))
        set_bounds(&extent, type, summary->lower, summary->upper);
    return extent;
}

// From the values of a column to those of a term.
static Extent extent_of_term(Extent extent, const Term *term)
{
    const Type *source = &term->field->type;
    extent.may_be_null &= !term->required;
    if (term->transform.kind == TRANSFORM_IDENTITY)
        return extent;
    const bool known = value_compare(extent.lower, extent.upper) == 0 ||
                       (keeps_order(term->transform, source, extent.lower) &&
                        keeps_order(term->transform, source, extent.upper));
    extent.lower = known ? transform_apply(term->transform, source, extent.lower) : value_null();
    extent.upper = known ? transform_apply(term->transform, source, extent.upper) : value_null();
    return extent;
}

// How a bound compares with a literal; `unknown` if there is no bound.
static int compare_bound(Value bound, Value literal, int unknown)
{
    return bound.kind == VALUE_NULL ? unknown : literal_compare(bound, literal);
}

static Outcome judge_set(const Condition *condition, const Extent *extent)
{
    const Value *literals = condition->literals.items;
    size_t first = 0; // Of those that are not below the extent.
    for (size_t end = condition->literals.count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (compare_bound(extent->lower, literals[middle], -1) > 0)
            first = middle + 1;
        else
            end = middle;
    }
    if (first == condition->literals.count)
        return (Outcome){.may_fail = true};
    const int upper = compare_bound(extent->upper, literals[first], 1);
    return (Outcome){.may_hold = upper >= 0,
                     .may_fail = upper || compare_bound(extent->lower, literals[first], -1)};
}

static Value cut_to(Value bound, size_t size)
{
    if (bound.kind == VALUE_BYTES)
        bound.bytes.size = MIN(bound.bytes.size, size);
    return bound;
}

// For the values that are neither null nor NaN.
static Outcome judge_others(const Condition *condition, const Extent *extent)
{
    if (condition->op == OP_IS_NULL || condition->op == OP_IS_NAN)
        return (Outcome){.may_fail = true};
    if (condition->op == OP_IN)
        return judge_set(condition, extent);
    const Value literal = condition->literals.items[0];
    const size_t size = condition->op == OP_STARTS_WITH ? literal.bytes.size : SIZE_MAX;
    const int lower = compare_bound(cut_to(extent->lower, size), literal, -1);
    const int upper = compare_bound(cut_to(extent->upper, size), literal, 1);
    switch (condition->op) {
    case OP_LT:
        return (Outcome){.may_hold = lower < 0, .may_fail = upper >= 0};
    case OP_LT_EQ:
        return (Outcome){.may_hold = lower <= 0, .may_fail = upper > 0};
    case OP_GT:
        return (Outcome){.may_hold = upper > 0, .may_fail = lower <= 0};
    case OP_GT_EQ:
        return (Outcome){.may_hold = upper >= 0, .may_fail = lower < 0};
    default:
        return (Outcome){.may_hold = lower <= 0 && upper >= 0, .may_fail = lower || upper};
    }
}

static Outcome judge(const Condition *condition, const Extent *extent)
{
    const Operator op = condition->op;
    Outcome outcome = extent->may_be_other ? judge_others(condition, extent) : (Outcome){0};
    *(op == OP_IS_NULL ? &outcome.may_hold : &outcome.may_fail) |= extent->may_be_null;
    *(op == OP_IS_NAN ? &outcome.may_hold : &outcome.may_fail) |= extent->may_be_nan;
    outcome.may_differ =
        op != OP_IS_NULL && (extent->may_be_null || (op != OP_IS_NAN && extent->may_be_nan));
    return outcome;
}

// Whether the extent holds what truncating the least int or long wraps around to.
static bool may_have_wrapped(Transform transform, const Extent *extent)
{
    static const Type types[] = {{.kind = TYPE_INT}, {.kind = TYPE_LONG}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const Value least = value_integer(i ? INT64_MIN : INT32_MIN);
        const Value wrapped = transform_apply(transform, &types[i], least);
        if (wrapped.integer > 0 && compare_bound(extent->lower, wrapped, -1) <= 0 &&
            compare_bound(extent->upper, wrapped, 1) >= 0)
            return true;
    }
    return false;
}

// A file, or else a manifest.
typedef struct Candidate {
    const ContentFile *file;
    const ManifestFile *manifest;
} Candidate;

static Extent extent_of_partition(Candidate candidate, const Projection *projection)
{
    const ContentFile *file = candidate.file;
    assert(file || candidate.manifest);
    Extent extent = file
                        ? extent_of_value(file->partition[projection->slot])
                        : extent_of_summary(&candidate.manifest->partitions.items[projection->slot],
                                            projection->type);
    const TransformKind kind = projection->transform.kind;
    if (kind == TRANSFORM_TRUNCATE && value_kind_of(projection->type) == VALUE_INTEGER &&
        may_have_wrapped(projection->transform, &extent))
        extent.lower = extent.upper = value_null();
    // Before format v2 existed, Java put times before 1970 one period too late. Deletes, which are
    // newer, take on the partition of their data file.
    const bool may_be_late =
        file ? !file->sequence_number
             : !candidate.manifest->min_sequence_number || candidate.manifest->holds_deletes;
    if (may_be_late && kind >= TRANSFORM_YEAR && kind <= TRANSFORM_HOUR &&
        extent.lower.kind == VALUE_INTEGER && extent.lower.integer <= 0)
        extent.lower.integer--;
    return extent;
}

static Outcome judge_test(const Pruner *pruner, const Expression *test, Candidate candidate)
{
    const Term *term = &test->term;
    const Extent column = extent_of_term(
        candidate.file ? extent_of_metrics(candidate.file, term->field, term->nested) : anything,
        term);
    Outcome outcome = judge(&test->condition, &column);
    const Projections *projections = &pruner->tests.items[test->number];
    for (size_t i = 0; i < projections->count; i++) {
        const Projection *projection = &projections->items[i];
        Extent extent = extent_of_partition(candidate, projection);
        if (projection->is_source)
            extent = extent_of_term(extent, term);
        if (projection->inclusive) {
            const Outcome inclusive = judge(projection->inclusive, &extent);
            outcome.may_hold &= inclusive.may_hold;
            outcome.may_differ &= inclusive.may_differ;
        }
        if (projection->strict)
            outcome.may_fail &= judge(projection->strict, &extent).may_fail;
    }
    return outcome;
}

static Match match(const Pruner *pruner, const Expression *expression, Candidate candidate)
{
    switch (expression->kind) {
    case EXPRESSION_TRUE:
        return MATCH_ALL;
    case EXPRESSION_FALSE:
        return MATCH_NONE;
    case EXPRESSION_OPAQUE:
        return MATCH_SOME;
    case EXPRESSION_TEST: {
        const Outcome outcome = judge_test(pruner, expression, candidate);
        const bool passes = expression->negated ? outcome.may_fail : outcome.may_hold;
        const bool fails = expression->negated ? outcome.may_hold : outcome.may_fail;
        return !passes ? MATCH_NONE : fails || outcome.may_differ ? MATCH_SOME : MATCH_ALL;
    }
    default: {
        const bool is_and = expression->kind == EXPRESSION_AND;
        const Match left = match(pruner, expression->left, candidate);
        if (left == (is_and ? MATCH_NONE : MATCH_ALL))
            return left;
        const Match right = match(pruner, expression->right, candidate);
        return is_and ? MIN(left, right) : MAX(left, right);
    }
    }
}

Match pruner_match_manifest(const Pruner *pruner, const ManifestFile *manifest)
{
    if (manifest->partitions.count != pruner->spec->fields.count)
        return MATCH_SOME;
    return match(pruner, pruner->expression, (Candidate){.manifest = manifest});
}

Match pruner_match_file(const Pruner *pruner, const ContentFile *file)
{
    if (file->record_count == 0)
        return MATCH_NONE;
    return match(pruner, pruner->expression, (Candidate){.file = file});
}

// Appends nothing unless the result is MATCH_SOME.
static Match write_rest(const Pruner *pruner, const Expression *expression, const ContentFile *file,
                        Buffer *out)
{
    if (expression->kind != EXPRESSION_AND && expression->kind != EXPRESSION_OR) {
        const Match leaf = match(pruner, expression, (Candidate){.file = file});
        if (leaf == MATCH_SOME)
            buffer_append_bytes(out, expression->text);
        return leaf;
    }
    const bool is_and = expression->kind == EXPRESSION_AND;
    SCOPED(buffer_free) Buffer left_text = {0}, right_text = {0};
    const Match left = write_rest(pruner, expression->left, file, &left_text);
    const Match right = write_rest(pruner, expression->right, file, &right_text);
    const Match both = is_and ? MIN(left, right) : MAX(left, right);
    if (left == MATCH_SOME && right == MATCH_SOME)
        buffer_printf(out, "{\"type\":\"%s\",\"left\":%s,\"right\":%s}", is_and ? "and" : "or",
                      buffer_string(&left_text), buffer_string(&right_text));
    else if (both == MATCH_SOME)
        buffer_append_bytes(out, buffer_bytes(left == MATCH_SOME ? &left_text : &right_text));
    return both;
}

void pruner_write_residual(const Pruner *pruner, const ContentFile *file, Buffer *out)
{
    const Match whole = write_rest(pruner, pruner->expression, file, out);
    if (whole != MATCH_SOME)
        buffer_append_text(out, whole == MATCH_ALL ? "true" : "false");
}

static bool lies_below(const Extent *a, const Extent *b)
{
    return b->lower.kind != VALUE_NULL && compare_bound(a->upper, b->lower, 1) < 0;
}

bool files_may_share_value(const ContentFile *a, const ContentFile *b, const Field *field)
{
    const Extent x = extent_of_metrics(a, field, true), y = extent_of_metrics(b, field, true);
    return (x.may_be_null && y.may_be_null) || (x.may_be_nan && y.may_be_nan) ||
           (x.may_be_other && y.may_be_other && !lies_below(&x, &y) && !lies_below(&y, &x));
}
