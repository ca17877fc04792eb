#include "storage/parquet/writer_schema.h"

#include "storage/parquet/footer.h"

#define INT32_DIGITS 9
#define INT64_DIGITS 18

// A depth-first walk, with the way from the root to where it stands.
typedef struct Walk {
    WriterSchema *schema;
    Arena *arena;
    LeafStep steps[TYPE_DEPTH_MAX];
    size_t step_count;
    const SchemaElement *elements[PARQUET_DEPTH_MAX];
    size_t element_count;
} Walk;

static void annotate(SchemaElement *element, PhysicalType physical, LogicalKind logical,
                     ConvertedType converted)
{
    element->physical = physical;
    element->logical.kind = logical;
    element->converted = converted;
}

void writer_schema_describe_decimal(SchemaElement *element, const Type *type)
{
    const PhysicalType physical = type->precision <= INT32_DIGITS   ? PHYSICAL_INT32
                                  : type->precision <= INT64_DIGITS ? PHYSICAL_INT64
                                                                    : PHYSICAL_FIXED;
    annotate(element, physical, LOGICAL_DECIMAL, CONVERTED_DECIMAL);
    element->precision = element->logical.precision = type->precision;
    element->scale = element->logical.scale = type->scale;
    if (physical == PHYSICAL_FIXED)
        element->type_length = (int32_t)decimal_size(type->precision);
}

static void describe_timestamp(SchemaElement *element, TypeKind kind)
{
    const bool nanos = kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS;
    annotate(element, PHYSICAL_INT64, LOGICAL_TIMESTAMP,
             nanos ? CONVERTED_NONE : CONVERTED_TIMESTAMP_MICROS);
    element->logical.unit = nanos ? UNIT_NANOS : UNIT_MICROS;
    element->logical.utc = kind == TYPE_TIMESTAMPTZ || kind == TYPE_TIMESTAMPTZ_NS;
}

// False for a type that frazil does not store.
static bool describe(SchemaElement *element, const Type *type)
{
    switch (type->kind) {
    case TYPE_BOOLEAN:
        element->physical = PHYSICAL_BOOLEAN;
        return true;
    case TYPE_INT:
        element->physical = PHYSICAL_INT32;
        return true;
    case TYPE_LONG:
        element->physical = PHYSICAL_INT64;
        return true;
    case TYPE_FLOAT:
        element->physical = PHYSICAL_FLOAT;
        return true;
    case TYPE_DOUBLE:
        element->physical = PHYSICAL_DOUBLE;
        return true;
    case TYPE_DECIMAL:
        writer_schema_describe_decimal(element, type);
        return true;
    case TYPE_DATE:
        annotate(element, PHYSICAL_INT32, LOGICAL_DATE, CONVERTED_DATE);
        return true;
    case TYPE_TIME:
        annotate(element, PHYSICAL_INT64, LOGICAL_TIME, CONVERTED_TIME_MICROS);
        element->logical.unit = UNIT_MICROS;
        return true;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        describe_timestamp(element, type->kind);
        return true;
    case TYPE_STRING:
        annotate(element, PHYSICAL_BYTE_ARRAY, LOGICAL_STRING, CONVERTED_UTF8);
        return true;
    case TYPE_UUID:
        annotate(element, PHYSICAL_FIXED, LOGICAL_UUID, CONVERTED_NONE);
        element->type_length = (int32_t)type_width(type);
        return true;
    case TYPE_FIXED:
        element->physical = PHYSICAL_FIXED;
        element->type_length = type->length;
        return type->length > 0;
    case TYPE_BINARY:
        element->physical = PHYSICAL_BYTE_ARRAY;
        return true;
    case TYPE_STRUCT:
        return true;
    case TYPE_LIST:
        annotate(element, PHYSICAL_NONE, LOGICAL_LIST, CONVERTED_LIST);
        return true;
    case TYPE_MAP:
        annotate(element, PHYSICAL_NONE, LOGICAL_MAP, CONVERTED_MAP);
        return true;
    case TYPE_UNKNOWN:
    case TYPE_GEOMETRY:
    case TYPE_GEOGRAPHY:
    case TYPE_VARIANT:
        break;
    }
    return false;
}

static size_t plain_width(const SchemaElement *element)
{
    switch (element->physical) {
    case PHYSICAL_BOOLEAN:
        return 1;
    case PHYSICAL_INT32:
    case PHYSICAL_FLOAT:
        return 4;
    case PHYSICAL_INT64:
    case PHYSICAL_DOUBLE:
        return 8;
    default:
        return (size_t)element->type_length;
    }
}

static SchemaElement *add_element(Walk *walk, const char *name, Repetition repetition)
{
    SchemaElement *element = ARENA_NEW(walk->arena, SchemaElement);
    element->name = name;
    element->repetition = repetition;
    annotate(element, PHYSICAL_NONE, LOGICAL_NONE, CONVERTED_NONE);
    VEC_PUSH(walk->arena, walk->schema->elements, element);
    return element;
}

static SchemaElement *enter(Walk *walk, SchemaElement *parent, const char *name,
                            Repetition repetition)
{
    SchemaElement *element = add_element(walk, name, repetition);
    parent->child_count++;
    walk->elements[walk->element_count++] = element;
    return element;
}

static const char *path_to(const Walk *walk, const Field *field)
{
    if (!walk->step_count)
        return field->name;
    return arena_printf(walk->arena, "%s.%s", walk->steps[walk->step_count - 1].path, field->name);
}

static void add_leaf(Walk *walk, const Field *field, const SchemaElement *element)
{
    LeafStep *steps = ARENA_ARRAY(walk->arena, LeafStep, walk->step_count);
    memcpy(steps, walk->steps, walk->step_count * sizeof *steps);
    const SchemaElement **elements =
        ARENA_ARRAY(walk->arena, const SchemaElement *, walk->element_count);
    WriterLeaf leaf = {
        .path = steps[walk->step_count - 1].path,
        .field = field,
        .element = element,
        .width = plain_width(element),
        .steps = steps,
        .step_count = walk->step_count,
        .elements = elements,
        .element_count = walk->element_count,
    };
    for (size_t i = 0; i < walk->element_count; i++) {
        elements[i] = walk->elements[i];
        if (elements[i]->repetition != REPETITION_REQUIRED)
            leaf.max_definition++;
        if (elements[i]->repetition == REPETITION_REPEATED)
            leaf.max_repetition++;
    }
    VEC_PUSH(walk->arena, walk->schema->leaves, leaf);
}

static Status add_fields(Walk *walk, const Type *type, SchemaElement *parent, Error *err);

// Adds the field that the walk's last step names.
static Status add_field(Walk *walk, SchemaElement *parent, Error *err)
{
    const LeafStep *step = &walk->steps[walk->step_count - 1];
    const Type *type = &step->field->type;
    SchemaElement *element = enter(walk, parent, step->field->name,
                                   step->optional ? REPETITION_OPTIONAL : REPETITION_REQUIRED);
    element->has_field_id = true;
    element->field_id = step->field->id;
    if (!describe(element, type))
        return FAIL(err, ERR_UNSUPPORTED, "cannot store field %s of type %s", step->path,
                    type_name(type).text);
    if (!type_is_nested(type)) {
        add_leaf(walk, step->field, element);
        return OK;
    }
    if (type->kind != TYPE_STRUCT)
        element = enter(walk, element, type->kind == TYPE_LIST ? "list" : "key_value",
                        REPETITION_REPEATED);
    TRY(add_fields(walk, type, element, err));
    if (!element->child_count)
        return FAIL(err, ERR_UNSUPPORTED, "cannot store field %s, an empty struct", step->path);
    return OK;
}

static Status add_fields(Walk *walk, const Type *type, SchemaElement *parent, Error *err)
{
    if (walk->step_count == TYPE_DEPTH_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "fields nest more than %d deep", TYPE_DEPTH_MAX);
    const size_t element_count = walk->element_count;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->type.kind == TYPE_UNKNOWN && type->kind == TYPE_STRUCT)
            continue;
        const bool is_key = type->kind == TYPE_MAP && i == 0;
        const LeafStep step = {field, path_to(walk, field), i, !field->required && !is_key};
        walk->steps[walk->step_count++] = step;
        TRY(add_field(walk, parent, err));
        walk->step_count--;
        walk->element_count = element_count;
    }
    return OK;
}

Status writer_schema_build(const Type *type, Arena *arena, WriterSchema *out, Error *err)
{
    *out = (WriterSchema){0};
    Walk walk = {.schema = out, .arena = arena};
    TRY(add_fields(&walk, type, add_element(&walk, "table", REPETITION_REQUIRED), err));
    if (!out->leaves.count)
        return FAIL(err, ERR_UNSUPPORTED, "cannot store an empty struct");
    return OK;
}
