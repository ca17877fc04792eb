#include "storage/iceberg/manifest_schema.h"

#include "base/json.h"
#include "base/map.h"
#include "base/text.h"
#include "storage/avro/schema.h"

typedef struct SchemaWriter {
    Buffer json;
    int32_t format_version;
    const Type *partition;
    Arena *arena;
} SchemaWriter;

static void append_record(SchemaWriter *writer, const char *name, const ManifestRecord *record);

static void begin_field(Buffer *json, const char *name, int32_t id, bool optional)
{
    if (json->data[json->size - 1] != '[')
        buffer_append_byte(json, ',');
    buffer_printf(json, "{\"name\":\"%s\",\"field-id\":%d,\"type\":%s", name, id,
                  optional ? "[\"null\"," : "");
}

static void end_field(Buffer *json, bool optional)
{
    buffer_append_text(json, optional ? "],\"default\":null" : "");
}

static void append_timestamp(Buffer *json, const char *unit, bool has_zone)
{
    buffer_printf(json, "{\"type\":\"long\",\"logicalType\":\"timestamp-%s\",\"adjust-to-utc\":%s}",
                  unit, has_zone ? "true" : "false");
}

// A name may be defined only once, so each field's fixed type is named after the field.
static void append_fixed(Buffer *json, const Field *field)
{
    const Type *type = &field->type;
    const size_t size =
        type->kind == TYPE_DECIMAL ? decimal_size(type->precision) : type_width(type);
    buffer_printf(json, "{\"type\":\"fixed\",\"name\":\"fixed_%u\",\"size\":%zu",
                  (unsigned)field->id, size);
    if (type->kind == TYPE_DECIMAL)
        buffer_printf(json, ",\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d",
                      type->precision, type->scale);
    buffer_append_text(json, type->kind == TYPE_UUID ? ",\"logicalType\":\"uuid\"}" : "}");
}

static void append_partition_type(Buffer *json, const Field *field)
{
    const TypeKind kind = field->type.kind;
    switch (kind) {
    case TYPE_BOOLEAN:
    case TYPE_INT:
    case TYPE_LONG:
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
    case TYPE_STRING:
        buffer_printf(json, "\"%s\"", type_name(&field->type).text);
        break;
    case TYPE_BINARY:
        buffer_append_text(json, "\"bytes\"");
        break;
    case TYPE_DATE:
        buffer_append_text(json, "{\"type\":\"int\",\"logicalType\":\"date\"}");
        break;
    case TYPE_TIME:
        buffer_append_text(json, "{\"type\":\"long\",\"logicalType\":\"time-micros\"}");
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        append_timestamp(json, "micros", kind == TYPE_TIMESTAMPTZ);
        break;
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        append_timestamp(json, "nanos", kind == TYPE_TIMESTAMPTZ_NS);
        break;
    case TYPE_DECIMAL:
    case TYPE_UUID:
    case TYPE_FIXED:
        append_fixed(json, field);
        break;
    default: // Always null, and every reader knows an int.
        buffer_append_text(json, "\"int\"");
    }
}

static const char *distinct_name(const char *wanted, Map *taken, Arena *arena)
{
    const char *legal = avro_legal_name(wanted, arena), *name = legal;
    for (int number = 2; map_has(taken, bytes_of(name)); number++)
        name = arena_printf(arena, "%s_%d", legal, number);
    map_put(taken, bytes_of(name), name, arena);
    return name;
}

static void append_partition(SchemaWriter *writer)
{
    Buffer *json = &writer->json;
    Map taken = {0};
    buffer_append_text(json, "{\"type\":\"record\",\"name\":\"r102\",\"fields\":[");
    for (size_t i = 0; i < writer->partition->field_count; i++) {
        const Field *field = &writer->partition->fields[i];
        const char *name = distinct_name(field->name, &taken, writer->arena);
        begin_field(json, name, field->id, true);
        append_partition_type(json, field);
        end_field(json, true);
        if (!text_equal(name, field->name)) { // Where Java looks for the real name.
            buffer_append_text(json, ",\"iceberg-field-name\":");
            json_write_string(json, bytes_of(field->name));
        }
        buffer_append_byte(json, '}');
    }
    buffer_append_text(json, "]}");
}

static void append_map(Buffer *json, int32_t key_id, const char *value_type)
{
    buffer_printf(json,
                  "{\"type\":\"array\",\"logicalType\":\"map\",\"items\":{\"type\":\"record\","
                  "\"name\":\"k%d_v%d\",\"fields\":["
                  "{\"name\":\"key\",\"type\":\"int\",\"field-id\":%d},"
                  "{\"name\":\"value\",\"type\":\"%s\",\"field-id\":%d}]}}",
                  key_id, key_id + 1, key_id, value_type, key_id + 1);
}

static void append_type(SchemaWriter *writer, const ManifestField *field)
{
    static const char *const names[] = {
        [SHAPE_BOOLEAN] = "boolean", [SHAPE_INT] = "int",      [SHAPE_LONG] = "long",
        [SHAPE_STRING] = "string",   [SHAPE_BYTES] = "bytes",  [SHAPE_COUNT_MAP] = "long",
        [SHAPE_BOUND_MAP] = "bytes", [SHAPE_INT_LIST] = "int", [SHAPE_LONG_LIST] = "long",
    };
    Buffer *json = &writer->json;
    if (field->shape < SHAPE_RECORD) {
        buffer_printf(json, "\"%s\"", names[field->shape]);
    } else if (field->id == ID_PARTITION) {
        append_partition(writer);
    } else if (field->id == ID_DATA_FILE) {
        append_record(writer, "r2", &data_file_record);
    } else if (field->shape == SHAPE_COUNT_MAP || field->shape == SHAPE_BOUND_MAP) {
        append_map(json, field->inner_id, names[field->shape]);
    } else {
        buffer_printf(json, "{\"type\":\"array\",\"element-id\":%d,\"items\":", field->inner_id);
        if (field->shape == SHAPE_SUMMARY_LIST)
            append_record(writer, "r508", &field_summary_record);
        else
            buffer_printf(json, "\"%s\"", names[field->shape]);
        buffer_append_byte(json, '}');
    }
}

// Records have Java's names, by which its older readers choose their classes.
static void append_record(SchemaWriter *writer, const char *name, const ManifestRecord *record)
{
    Buffer *json = &writer->json;
    buffer_printf(json, "{\"type\":\"record\",\"name\":\"%s\",\"fields\":[", name);
    for (size_t i = 0; i < record->count; i++) {
        const ManifestField *field = &record->fields[i];
        const char presence = field->presence[writer->format_version - 1];
        if (presence == '-')
            continue;
        begin_field(json, field->name, (int32_t)field->id, presence == 'o');
        append_type(writer, field);
        end_field(json, presence == 'o');
        buffer_append_byte(json, '}');
    }
    buffer_append_text(json, "]}");
}

Bytes manifest_schema(int32_t format_version, const Type *partition, Arena *arena)
{
    SchemaWriter writer = {
        .format_version = format_version, .partition = partition, .arena = arena};
    append_record(&writer, "manifest_entry", &manifest_entry_record);
    return buffer_move(&writer.json, arena);
}

Bytes manifest_list_schema(int32_t format_version, Arena *arena)
{
    static const Type unused = {.kind = TYPE_STRUCT};
    SchemaWriter writer = {.format_version = format_version, .partition = &unused, .arena = arena};
    append_record(&writer, "manifest_file", &manifest_file_record);
    return buffer_move(&writer.json, arena);
}
