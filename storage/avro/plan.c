#include "storage/avro/plan.h"

#include "base/text.h"
#include "storage/column/calendar.h"

typedef struct Planner {
    const Projection *projection;
    Arena *arena;
    const char *path; // Of the field being planned, for errors.
} Planner;

static const struct {
    const char *name;
    TypeKind kind;
    int64_t unit_nanos;
} time_types[] = {
    {"date", TYPE_DATE, DAY_MICROS * 1000},
    {"time-millis", TYPE_TIME, 1000000},
    {"time-micros", TYPE_TIME, 1000},
    {"timestamp-millis", TYPE_TIMESTAMP, 1000000},
    {"timestamp-micros", TYPE_TIMESTAMP, 1000},
    {"timestamp-nanos", TYPE_TIMESTAMP, 1},
    {"local-timestamp-millis", TYPE_TIMESTAMP, 1000000},
    {"local-timestamp-micros", TYPE_TIMESTAMP, 1000},
    {"local-timestamp-nanos", TYPE_TIMESTAMP, 1},
};

static bool plan_time(const AvroType *from, TypeKind to, AvroNode *node)
{
    size_t i = 0;
    while (i < COUNT_OF(time_types) && !text_equal(from->logical_type, time_types[i].name))
        i++;
    if (i == COUNT_OF(time_types))
        return false;
    const TypeKind kind = time_types[i].kind;
    const int64_t wanted_nanos = to == TYPE_DATE           ? DAY_MICROS * 1000
                                 : to >= TYPE_TIMESTAMP_NS ? 1
                                                           : 1000;
    node->multiplier = time_types[i].unit_nanos / wanted_nanos;
    const bool suits = kind == to || (kind == TYPE_TIMESTAMP && to >= TYPE_TIMESTAMP) ||
                       (kind == TYPE_DATE && (to == TYPE_TIMESTAMP || to == TYPE_TIMESTAMP_NS));
    return suits && node->multiplier;
}

static bool plan_bytes(const AvroType *from, const Type *to, AvroNode *node)
{
    const bool is_text = from->kind == AVRO_STRING || from->kind == AVRO_ENUM;
    const bool is_decimal = text_equal(from->logical_type, "decimal");
    if (to->kind == TYPE_DECIMAL || is_decimal) {
        node->conversion = AVRO_DECIMAL;
        return to->kind == TYPE_DECIMAL && is_decimal && !is_text && from->scale == to->scale;
    }
    if (to->kind == TYPE_UUID && is_text)
        node->conversion = AVRO_UUID_TEXT;
    else if (to->kind != TYPE_BINARY && (to->kind != TYPE_STRING || !is_text))
        node->conversion = AVRO_CHECKED_BYTES;
    // A UUID's bytes are not its text.
    return value_kind_of(to) == VALUE_BYTES &&
           (to->kind != TYPE_STRING || is_text || !text_equal(from->logical_type, "uuid"));
}

static bool plan_primitive(const AvroType *from, const Type *to, AvroNode *node)
{
    switch (from->kind) {
    case AVRO_BOOLEAN:
        return to->kind == TYPE_BOOLEAN;
    case AVRO_INT:
    case AVRO_LONG:
        node->conversion = AVRO_SCALED;
        node->multiplier = 1;
        if (to->kind >= TYPE_DATE && to->kind <= TYPE_TIMESTAMPTZ_NS)
            return plan_time(from, to->kind, node);
        return to->kind == TYPE_INT || to->kind == TYPE_LONG;
    case AVRO_FLOAT:
        return to->kind == TYPE_FLOAT || to->kind == TYPE_DOUBLE;
    case AVRO_DOUBLE:
        return to->kind == TYPE_DOUBLE;
    case AVRO_BYTES:
    case AVRO_STRING:
    case AVRO_FIXED:
    case AVRO_ENUM:
        return plan_bytes(from, to, node);
    default:
        return false;
    }
}

static const NameMapping *mapping_below(const NameMapping *mapping, const char *name)
{
    const MappedField *mapped = mapping ? name_mapping_find(mapping, name) : NULL;
    return mapped ? &mapped->children : NULL;
}

static AvroNode *start_child(Planner *planner, const AvroNode *parent, size_t index)
{
    const Field *field = &parent->field->type.fields[index];
    planner->path = parent->path ? arena_printf(planner->arena, "%s.%s", parent->path, field->name)
                                 : field->name;
    parent->children[index] = (AvroNode){.field = field, .path = planner->path};
    return &parent->children[index];
}

// In what follows, `mapping` is for the node's children, or NULL.
static Status plan_node(Planner *planner, const AvroType *written, const NameMapping *mapping,
                        AvroNode *node, Error *err);

// *out is the index of the field's column, or SIZE_MAX.
static Status match_column(const Planner *planner, const AvroType *record,
                           const NameMapping *mapping, const Field *field, size_t *out, Error *err)
{
    const Projection *projection = planner->projection;
    *out = SIZE_MAX;
    for (int by_mapping = 0; by_mapping <= 1 && *out == SIZE_MAX; by_mapping++) {
        if (by_mapping && projection_constant(projection, field->id))
            break;
        for (size_t i = 0; i < record->fields.count; i++) {
            const AvroField *column = &record->fields.items[i];
            if (by_mapping != (column->id == AVRO_NO_ID))
                continue;
            // Reading such a column as null would lose it for good in a rewrite.
            if (by_mapping && !projection->mapping && text_equal(column->name, field->name))
                return FAIL(err, ERR_UNSUPPORTED,
                            "it has no field id, and there is no name mapping");
            const MappedField *mapped =
                by_mapping && mapping ? name_mapping_find(mapping, column->name) : NULL;
            if ((mapped ? mapped->field_id : column->id) != field->id)
                continue;
            if (*out != SIZE_MAX)
                return FAIL(err, ERR_UNSUPPORTED, "more than one of the file's columns matches it");
            *out = i;
        }
    }
    return OK;
}

static Status plan_absent(const Planner *planner, AvroNode *node, Error *err)
{
    Column *value = column_in(planner->arena, &node->field->type);
    TRY(projection_append_absent(planner->projection, node->field, value, err));
    node->filler = value;
    node->filler_size = column_size(value);
    return OK;
}

static Status plan_record(Planner *planner, const AvroType *record, const NameMapping *mapping,
                          AvroNode *node, Error *err)
{
    node->targets = ARENA_ARRAY(planner->arena, const AvroNode *, record->fields.count);
    for (size_t i = 0; i < node->field->type.field_count; i++) {
        AvroNode *child = start_child(planner, node, i);
        size_t index;
        TRY(match_column(planner, record, mapping, child->field, &index, err));
        if (index == SIZE_MAX) {
            TRY(plan_absent(planner, child, err));
            continue;
        }
        if (node->targets[index])
            return FAIL(err, ERR_UNSUPPORTED, "its column is asked for twice");
        const AvroField *column = &record->fields.items[index];
        node->targets[index] = child;
        TRY(plan_node(planner, column->type, mapping_below(mapping, column->name), child, err));
    }
    return OK;
}

// Keys and values cannot be added, dropped or moved, so their places identify them.
static Status plan_entries(Planner *planner, const AvroType *key, const AvroType *value,
                           const NameMapping *mapping, AvroNode *node, Error *err)
{
    for (size_t i = 0; i < 2; i++) {
        AvroNode *child = start_child(planner, node, i);
        TRY(plan_node(planner, i ? value : key, mapping_below(mapping, i ? "value" : "key"), child,
                      err));
    }
    return OK;
}

static Status plan_node(Planner *planner, const AvroType *written, const NameMapping *mapping,
                        AvroNode *node, Error *err)
{
    static const AvroType text_key = {.kind = AVRO_STRING};
    const Type *to = &node->field->type;
    const AvroType *from = avro_without_null(written);
    Column *null = column_in(planner->arena, to);
    column_append_nulls(null, 1);
    node->written = written;
    node->filler = null;
    node->filler_size = column_size(null);
    node->children = ARENA_ARRAY(planner->arena, AvroNode, to->field_count);

    if (from->kind == AVRO_RECORD && to->kind == TYPE_STRUCT)
        return plan_record(planner, from, mapping, node, err);
    if (from->kind == AVRO_ARRAY && to->kind == TYPE_LIST)
        return plan_node(planner, from->item, mapping_below(mapping, "element"),
                         start_child(planner, node, 0), err);
    if (from->kind == AVRO_MAP && to->kind == TYPE_MAP)
        return plan_entries(planner, &text_key, from->item, mapping, node, err);
    if (from->kind == AVRO_ARRAY && to->kind == TYPE_MAP && from->item->fields.count == 2)
        return plan_entries(planner, from->item->fields.items[0].type,
                            from->item->fields.items[1].type, mapping, node, err);
    if (from->kind == AVRO_NULL || plan_primitive(from, to, node))
        return OK;
    return FAIL(err, ERR_UNSUPPORTED, "Avro's %.100s cannot be read as %s",
                from->logical_type ? from->logical_type : avro_kind_name(from->kind),
                type_name(to).text);
}

Status avro_plan(const AvroType *schema, const Projection *projection, Arena *arena,
                 const AvroNode **out, Error *err)
{
    if (schema->kind != AVRO_RECORD)
        return FAIL(err, ERR_UNSUPPORTED, "its rows are not records");
    bool has_ids = false;
    for (size_t i = 0; i < schema->fields.count; i++)
        has_ids |= schema->fields.items[i].id != AVRO_NO_ID;
    TRY(projection_check(projection, has_ids, err));

    Field *whole = ARENA_NEW(arena, Field);
    *whole = (Field){.required = true, .type = *projection->type};
    AvroNode *root = ARENA_NEW(arena, AvroNode);
    root->field = whole;
    Planner planner = {projection, arena, ""};
    TRY_WITH(plan_node(&planner, schema, projection->mapping, root, err), err, "column %s",
             planner.path);
    *out = root;
    return OK;
}
