#include "storage/parquet/footer_schema.h"

#define ELEMENT_SIZE_MIN 3 // An empty name, and the struct's end.

static void read_decimal(ThriftReader *in, LogicalType *out)
{
    static const ThriftShape shape = {
        "DecimalType", THRIFT_ID(1) | THRIFT_ID(2), {[1] = THRIFT_I32, [2] = THRIFT_I32}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);)
        *(field.id == 1 ? &out->scale : &out->precision) = thrift_read_i32(in);
}

static void read_time(ThriftReader *in, LogicalType *out)
{
    static const ThriftShape shape = {
        "a time type", THRIFT_ID(1) | THRIFT_ID(2), {[1] = THRIFT_BOOL, [2] = THRIFT_STRUCT}};
    static const ThriftShape units = {"TimeUnit",
                                      0,
                                      {[UNIT_MILLIS] = THRIFT_STRUCT,
                                       [UNIT_MICROS] = THRIFT_STRUCT,
                                       [UNIT_NANOS] = THRIFT_STRUCT}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        if (field.id == 1)
            out->utc = field.truth;
        else
            out->unit = (TimeUnit)thrift_read_choice(in, &units);
    }
}

static void read_integer(ThriftReader *in, LogicalType *out)
{
    static const ThriftShape shape = {
        "IntType", THRIFT_ID(1) | THRIFT_ID(2), {[1] = THRIFT_I8, [2] = THRIFT_BOOL}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        if (field.id == 1)
            out->bit_width = thrift_read_i8(in);
        else
            out->is_signed = field.truth;
    }
}

static LogicalType read_logical_type(ThriftReader *in)
{
    ThriftShape shape = {.name = "LogicalType"};
    for (int kind = LOGICAL_STRING; kind <= LOGICAL_GEOGRAPHY; kind++)
        shape.types[kind] = THRIFT_STRUCT;

    LogicalType logical = {0};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        logical = (LogicalType){.kind = (LogicalKind)field.id};
        if (logical.kind == LOGICAL_DECIMAL)
            read_decimal(in, &logical);
        else if (logical.kind == LOGICAL_TIME || logical.kind == LOGICAL_TIMESTAMP)
            read_time(in, &logical);
        else if (logical.kind == LOGICAL_INTEGER)
            read_integer(in, &logical);
        else
            thrift_skip(in, THRIFT_STRUCT);
    }
    return logical;
}

static LogicalType logical_from_converted(const SchemaElement *element)
{
    static const LogicalType meanings[] = {
        [CONVERTED_UTF8] = {.kind = LOGICAL_STRING},
        [CONVERTED_MAP] = {.kind = LOGICAL_MAP},
        [CONVERTED_LIST] = {.kind = LOGICAL_LIST},
        [CONVERTED_ENUM] = {.kind = LOGICAL_ENUM},
        [CONVERTED_DATE] = {.kind = LOGICAL_DATE},
        [CONVERTED_TIME_MILLIS] = {.kind = LOGICAL_TIME, .unit = UNIT_MILLIS, .utc = true},
        [CONVERTED_TIME_MICROS] = {.kind = LOGICAL_TIME, .unit = UNIT_MICROS, .utc = true},
        [CONVERTED_TIMESTAMP_MILLIS] = {.kind = LOGICAL_TIMESTAMP,
                                        .unit = UNIT_MILLIS,
                                        .utc = true},
        [CONVERTED_TIMESTAMP_MICROS] = {.kind = LOGICAL_TIMESTAMP,
                                        .unit = UNIT_MICROS,
                                        .utc = true},
        [CONVERTED_UINT_8] = {.kind = LOGICAL_INTEGER, .bit_width = 8},
        [CONVERTED_UINT_16] = {.kind = LOGICAL_INTEGER, .bit_width = 16},
        [CONVERTED_UINT_32] = {.kind = LOGICAL_INTEGER, .bit_width = 32},
        [CONVERTED_UINT_64] = {.kind = LOGICAL_INTEGER, .bit_width = 64},
        [CONVERTED_INT_8] = {.kind = LOGICAL_INTEGER, .bit_width = 8, .is_signed = true},
        [CONVERTED_INT_16] = {.kind = LOGICAL_INTEGER, .bit_width = 16, .is_signed = true},
        [CONVERTED_INT_32] = {.kind = LOGICAL_INTEGER, .bit_width = 32, .is_signed = true},
        [CONVERTED_INT_64] = {.kind = LOGICAL_INTEGER, .bit_width = 64, .is_signed = true},
        [CONVERTED_JSON] = {.kind = LOGICAL_JSON},
        [CONVERTED_BSON] = {.kind = LOGICAL_BSON},
        [CONVERTED_INTERVAL] = {.kind = LOGICAL_INTERVAL},
    };
    if (element->converted == CONVERTED_DECIMAL)
        return (LogicalType){
            .kind = LOGICAL_DECIMAL, .precision = element->precision, .scale = element->scale};
    const size_t index = (size_t)element->converted;
    return index < COUNT_OF(meanings) ? meanings[index] : (LogicalType){0};
}

static SchemaElement read_element(ThriftReader *in, Arena *arena)
{
    static const ThriftShape shape = {"SchemaElement",
                                      THRIFT_ID(4),
                                      {[1] = THRIFT_I32,
                                       [2] = THRIFT_I32,
                                       [3] = THRIFT_I32,
                                       [4] = THRIFT_BINARY,
                                       [5] = THRIFT_I32,
                                       [6] = THRIFT_I32,
                                       [7] = THRIFT_I32,
                                       [8] = THRIFT_I32,
                                       [9] = THRIFT_I32,
                                       [10] = THRIFT_STRUCT}};
    SchemaElement out = {.physical = PHYSICAL_NONE, .converted = CONVERTED_NONE};
    Bytes name = {0};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            out.physical = (PhysicalType)thrift_read_i32(in);
            break;
        case 2:
            out.type_length = thrift_read_i32(in);
            break;
        case 3:
            out.repetition = (Repetition)thrift_read_i32(in);
            break;
        case 4:
            name = thrift_read_binary(in);
            break;
        case 5:
            out.child_count = thrift_read_i32(in);
            break;
        case 6:
            out.converted = (ConvertedType)thrift_read_i32(in);
            break;
        case 7:
            out.scale = thrift_read_i32(in);
            break;
        case 8:
            out.precision = thrift_read_i32(in);
            break;
        case 9:
            out.field_id = thrift_read_i32(in);
            out.has_field_id = out.field_id >= 0; // Some writers spell "none" as -1.
            break;
        default:
            out.logical = read_logical_type(in);
        }
    }
    out.name = arena_string(arena, name);
    if (out.child_count > 0) // Some writers give groups a type too.
        out.physical = PHYSICAL_NONE;
    if (out.logical.kind == LOGICAL_NONE)
        out.logical = logical_from_converted(&out);
    return out;
}

typedef struct SchemaParser {
    ThriftReader *in;
    size_t unclaimed; // Elements that no group has yet counted among its children.
    Arena *arena;
    ParquetFile *file;
} SchemaParser;

static void check_element(SchemaParser *parser, const SchemaElement *element, int depth)
{
    ThriftReader *in = parser->in;
    const char *name = element->name;
    if (element->child_count < 0 || (size_t)element->child_count > parser->unclaimed)
        THRIFT_FAIL(in, ERR_CORRUPT, "the schema lacks children that \"%s\" claims", name);
    if (element->physical < PHYSICAL_NONE || element->physical > PHYSICAL_FIXED)
        THRIFT_FAIL(in, ERR_CORRUPT, "column \"%s\" has an unknown physical type", name);
    if (element->physical == PHYSICAL_FIXED && element->type_length <= 0)
        THRIFT_FAIL(in, ERR_CORRUPT, "column \"%s\" has no length", name);
    if ((unsigned)element->repetition > REPETITION_REPEATED)
        THRIFT_FAIL(in, ERR_CORRUPT, "column \"%s\" has an unknown repetition", name);
    if (depth > PARQUET_DEPTH_MAX)
        THRIFT_FAIL(in, ERR_UNSUPPORTED, "the schema nests more than %d deep", PARQUET_DEPTH_MAX);
    if (in->status == OK)
        in->status =
            arena_check(parser->arena, (size_t)element->child_count, sizeof(SchemaNode), in->err);
}

static void read_node(SchemaParser *parser, const SchemaNode *parent, int depth, SchemaNode *node)
{
    ParquetFile *file = parser->file;
    const SchemaElement element = read_element(parser->in, parser->arena);
    check_element(parser, &element, depth);
    if (parser->in->status != OK)
        return;

    *node = (SchemaNode){.element = element, .parent = parent, .first_leaf = file->leaves.count};
    if (parent) {
        node->max_definition =
            (uint8_t)(parent->max_definition + (element.repetition != REPETITION_REQUIRED));
        node->max_repetition =
            (uint8_t)(parent->max_repetition + (element.repetition == REPETITION_REPEATED));
        file->has_field_ids |= element.has_field_id;
    } else {
        node->element.physical = PHYSICAL_NONE;
    }
    if (schema_node_is_leaf(node))
        VEC_PUSH(parser->arena, file->leaves, node);

    const size_t count = (size_t)element.child_count;
    SchemaNode *children = count ? ARENA_ARRAY(parser->arena, SchemaNode, count) : NULL;
    parser->unclaimed -= count;
    for (size_t i = 0; i < count && parser->in->status == OK; i++)
        read_node(parser, node, depth + 1, &children[i]);
    node->children = children;
    node->leaf_count = file->leaves.count - node->first_leaf;
}

void footer_read_schema(ThriftReader *in, Arena *arena, ParquetFile *file)
{
    const size_t count = thrift_read_list(in, THRIFT_STRUCT, ELEMENT_SIZE_MIN);
    if (!count || file->root.element.name) {
        THRIFT_FAIL(in, ERR_CORRUPT, "the schema is empty or given twice");
        return;
    }
    SchemaParser parser = {.in = in, .unclaimed = count - 1, .arena = arena, .file = file};
    read_node(&parser, NULL, 0, &file->root);
    if (parser.unclaimed)
        THRIFT_FAIL(in, ERR_CORRUPT, "the schema has elements outside its root");
}

const char *schema_node_path(const SchemaNode *node, Arena *arena)
{
    if (!node->parent || !node->parent->parent)
        return node->element.name;
    return arena_printf(arena, "%s.%s", schema_node_path(node->parent, arena), node->element.name);
}
