#include "storage/write/merge_rules.h"

#include "base/text.h"
#include "storage/text/log_position.h"

#include <math.h>

static Status find_column(const Type *type, const char *property, Bytes name, size_t *out,
                          Error *err)
{
    for (*out = 0; *out < type->field_count; ++*out) {
        if (bytes_equal(bytes_of(type->fields[*out].name), name))
            return OK;
    }
    return FAIL(err, ERR_INVALID, "property %s: the table has no top-level column \"%.*s\"",
                property, BYTES_SHOWN(name));
}

static bool is_comparable(const Type *type)
{
    return value_kind_of(type) != VALUE_NULL && type->kind < TYPE_GEOMETRY;
}

static Status read_order_by(MergeRules *rules, const char *names, Arena *arena, Error *err)
{
    const Strings parts = text_split(names, ',', arena);
    for (size_t i = 0; i < parts.count; i++) {
        size_t at;
        TRY(find_column(rules->type, ORDER_BY_PROPERTY, bytes_of(parts.items[i]), &at, err));
        const Field *field = &rules->type->fields[at];
        if (!is_comparable(&field->type))
            return FAIL(err, ERR_INVALID, "property %s: column %s, of type %s, has no order",
                        ORDER_BY_PROPERTY, field->name, type_name(&field->type).text);
        VEC_PUSH(arena, rules->order_by, field);
        rules->outlives_soft_delete[at] = true;
    }
    return OK;
}

static bool holds_key(const Schema *schema, const Field *field)
{
    for (size_t i = 0; i < schema->key_ids.count; i++) {
        if (field->id == schema->key_ids.items[i] ||
            type_find(&field->type, schema->key_ids.items[i]))
            return true;
    }
    return false;
}

static Status read_aggregate(MergeRules *rules, const Schema *schema, const Property *property,
                             Error *err)
{
    size_t at;
    TRY(find_column(rules->type, property->key, bytes_of(property->key + strlen(AGGREGATE_PREFIX)),
                    &at, err));
    const Field *field = &rules->type->fields[at];
    Aggregate aggregate;
    TRY(aggregate_parse(property->key, property->value, &aggregate, err));
    const bool is_number = field->type.kind >= TYPE_INT && field->type.kind <= TYPE_DECIMAL;
    if (aggregate != AGGREGATE_LAST_NON_NULL &&
        (holds_key(schema, field) ||
         !(aggregate == AGGREGATE_SUM ? is_number : is_comparable(&field->type))))
        return FAIL(err, ERR_INVALID, "property %s: %s does not apply to %s column %s",
                    property->key, property->value,
                    holds_key(schema, field) ? "key" : type_name(&field->type).text, field->name);
    if (rules->engine == MERGE_AGGREGATE)
        rules->aggregates[at] = aggregate;
    return OK;
}

static bool places_rows(const PartitionSpec *spec, const Field *field)
{
    for (size_t i = 0; i < spec->fields.count; i++) {
        const PartitionField *part = &spec->fields.items[i];
        if (part->transform.kind != TRANSFORM_VOID &&
            (field->id == part->source_id || type_find(&field->type, part->source_id)))
            return true;
    }
    return false;
}

Status merge_rules_of(const Metadata *metadata, Arena *arena, MergeRules *out, Error *err)
{
    Settings settings;
    TRY(settings_read(&metadata->properties, &settings, err));
    const Type *type = &metadata->schema->type;
    *out = (MergeRules){.type = type,
                        .engine = (MergeEngine)settings.merge_engine,
                        .aggregates = ARENA_ARRAY(arena, Aggregate, type->field_count),
                        .outlives_soft_delete = ARENA_ARRAY(arena, bool, type->field_count),
                        .tombstone_ms = settings.merge_tombstone_ms};
    for (size_t i = 0; i < type->field_count; i++)
        out->outlives_soft_delete[i] =
            type->fields[i].required || places_rows(metadata->spec, &type->fields[i]);
    for (size_t i = 0; i < metadata->properties.count; i++) {
        const Property *property = &metadata->properties.items[i];
        if (text_equal(property->key, ORDER_BY_PROPERTY))
            TRY(read_order_by(out, property->value, arena, err));
        else if (text_starts_with(property->key, AGGREGATE_PREFIX))
            TRY(read_aggregate(out, metadata->schema, property, err));
    }
    for (size_t i = 0; !out->order_by.count && i < type->field_count; i++) {
        out->by_log = text_equal(type->fields[i].name, LOG_POSITION_COLUMN) &&
                      type->fields[i].type.kind == TYPE_STRING;
        if (out->by_log)
            TRY(read_order_by(out, LOG_POSITION_COLUMN, arena, err));
    }
    return OK;
}

Status merge_rules_check(const Metadata *before, const Metadata *after, Error *err)
{
    for (size_t i = 0; i < after->properties.count; i++) {
        const Property *property = &after->properties.items[i];
        if (text_starts_with(property->key, "frazil.merge.") &&
            (!before ||
             !text_equal(properties_get(&before->properties, property->key), property->value))) {
            SCOPED(arena_release) Arena scratch = {0};
            MergeRules rules;
            return merge_rules_of(after, &scratch, &rules, err);
        }
    }
    return OK;
}

bool merge_rules_combine(const MergeRules *rules)
{
    return rules->engine == MERGE_PARTIAL_UPDATE || rules->engine == MERGE_AGGREGATE;
}

static bool add_values(const Type *type, Value a, Value b, Value *out)
{
    *out = a;
    if (a.kind == VALUE_REAL) {
        out->real = type->kind == TYPE_FLOAT ? (float)a.real + (float)b.real : a.real + b.real;
        return !isinf(out->real) || isinf(a.real) || isinf(b.real);
    }
    if (a.kind == VALUE_INTEGER)
        return !__builtin_add_overflow(a.integer, b.integer, &out->integer) &&
               (type->kind == TYPE_LONG || out->integer == (int32_t)out->integer);
    const Int128 limit = decimal_limit(type->precision);
    return !__builtin_add_overflow(a.decimal, b.decimal, &out->decimal) && out->decimal < limit &&
           out->decimal > -limit;
}

static bool has_value(RowRef row, size_t field)
{
    return row.batch && !column_is_null(&row.batch->children[field], row.slot);
}

static void take(Column *out, size_t field, RowRef row)
{
    column_append_range(&out->children[field], &row.batch->children[field], row.slot, 1);
}

static Status aggregate_field(const MergeRules *rules, size_t at, RowRef old, RowRef update,
                              Column *out, Error *err)
{
    const Field *field = &rules->type->fields[at];
    const Value before = column_get(&old.batch->children[at], old.slot);
    const Value given = column_get(&update.batch->children[at], update.slot);
    Value result = (value_compare(given, before) < 0) == (rules->aggregates[at] == AGGREGATE_MIN)
                       ? given
                       : before;
    if (rules->aggregates[at] == AGGREGATE_SUM && !add_values(&field->type, before, given, &result))
        return FAIL(err, ERR_INVALID, "column %s: the sum overflows type %s", field->name,
                    type_name(&field->type).text);
    column_append(&out->children[at], result);
    return OK;
}

Status merge_rules_apply(const MergeRules *rules, RowRef old, RowRef update, Column *out,
                         Error *err)
{
    for (size_t i = 0; i < rules->type->field_count; i++) {
        const Field *field = &rules->type->fields[i];
        if (has_value(update, i) && has_value(old, i) &&
            rules->aggregates[i] != AGGREGATE_LAST_NON_NULL)
            TRY(aggregate_field(rules, i, old, update, out, err));
        else if (has_value(update, i))
            take(out, i, update);
        else if (old.batch)
            take(out, i, old);
        else if (field->write_default)
            column_append_range(&out->children[i], field->write_default, 0, 1);
        else if (!field->required)
            column_append_nulls(&out->children[i], 1);
        else
            return FAIL(err, ERR_INVALID,
                        "column %s: null or missing, but it is required and the key has no row yet",
                        field->name);
    }
    column_end_slot(out);
    return OK;
}

void merge_rules_soft_delete(const MergeRules *rules, RowRef old, RowRef update, Column *out)
{
    for (size_t i = 0; i < rules->type->field_count; i++) {
        bool orders = false;
        for (size_t j = 0; j < rules->order_by.count; j++)
            orders |= rules->order_by.items[j] == &rules->type->fields[i];
        if (rules->outlives_soft_delete[i])
            take(out, i, orders && has_value(update, i) ? update : old);
        else
            column_append_nulls(&out->children[i], 1);
    }
    column_end_slot(out);
}
