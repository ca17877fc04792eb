#include "storage/formats/hudi_columns.h"

#include "base/text.h"
#include "storage/avro/schema.h"

#define FIELDS_MAX 100000 // A schema can name one record many times over.

static const char *const meta_columns[] = {"_hoodie_commit_time", "_hoodie_commit_seqno",
                                           "_hoodie_record_key", "_hoodie_partition_path",
                                           "_hoodie_file_name"};

static const Property logical_types[] = {
    {"date", "date"},
    {"time-millis", "time"},
    {"time-micros", "time"},
    {"timestamp-millis", "timestamptz"},
    {"timestamp-micros", "timestamptz"},
    {"local-timestamp-millis", "timestamp"},
    {"local-timestamp-micros", "timestamp"},
    {"uuid", "string"},
};

typedef struct Builder {
    Arena *arena;
    size_t fields;
} Builder;

static Status read_primitive(const AvroType *avro, Arena *arena, Type *out, Error *err)
{
    const char *name = avro->logical_type;
    for (size_t i = 0; i < COUNT_OF(logical_types); i++)
        if (text_equal(name, logical_types[i].key))
            return type_parse(logical_types[i].value, out, err);
    if (text_equal(name, "decimal"))
        name = arena_printf(arena, "decimal(%d, %d)", avro->precision, avro->scale);
    else if (!name && avro->kind == AVRO_FIXED)
        name = arena_printf(arena, "fixed[%zu]", avro->size);
    else if (!name)
        name = avro->kind == AVRO_BYTES  ? "binary"
               : avro->kind == AVRO_ENUM ? "string"
                                         : avro_kind_name(avro->kind);
    if (type_parse(name, out, err) != OK || out->kind > TYPE_BINARY)
        return FAIL(err, ERR_UNSUPPORTED, "the type \"%.100s\" is not supported", name);
    return OK;
}

static Status read_field(Builder *builder, const char *name, const AvroType *declared, int depth,
                         Field *out, Error *err)
{
    const AvroType *avro = avro_without_null(declared);
    *out = (Field){.id = SOURCE_NO_ID, .name = name, .required = avro == declared};
    if (depth > TYPE_DEPTH_MAX || ++builder->fields > FIELDS_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "it is too large, or nests too deep");
    const bool is_record = avro->kind == AVRO_RECORD, is_map = avro->kind == AVRO_MAP;
    if (!is_record && !is_map && avro->kind != AVRO_ARRAY)
        return read_primitive(avro, builder->arena, &out->type, err);
    if (avro->logical_type)
        return FAIL(err, ERR_UNSUPPORTED, "the type \"%.100s\" is not supported",
                    avro->logical_type);
    Field *fields = source_nest(is_record ? TYPE_STRUCT
                                : is_map  ? TYPE_MAP
                                          : TYPE_LIST,
                                avro->fields.count, builder->arena, &out->type);
    if (is_map)
        fields++->type.kind = TYPE_STRING;
    if (!is_record)
        return read_field(builder, fields->name, avro->item, depth + 1, fields, err);
    for (size_t i = 0; i < avro->fields.count; i++) {
        const AvroField *member = &avro->fields.items[i];
        TRY_WITH(read_field(builder, member->name, member->type, depth + 1, &fields[i], err), err,
                 "column %.200s", member->name);
    }
    return OK;
}

Status hudi_columns(const char *schema, bool has_meta, Arena *arena, Type *out, Error *err)
{
    const AvroType *avro;
    Field root;
    TRY(avro_schema_parse(bytes_of(schema), arena, &avro, err));
    if (avro->kind != AVRO_RECORD)
        return FAIL(err, ERR_CORRUPT, "its schema is not a record");
    TRY(read_field(&(Builder){arena, 0}, "", avro, 0, &root, err));
    *out = (Type){.kind = TYPE_STRUCT};
    for (size_t i = 0; has_meta && i < COUNT_OF(meta_columns); i++) {
        const Field meta = {.id = SOURCE_NO_ID, .name = meta_columns[i], .type.kind = TYPE_STRING};
        if (!source_field(&root.type, meta.name))
            *out = type_with_fields(out, &meta, 1, arena);
    }
    *out = type_with_fields(out, root.type.fields, root.type.field_count, arena);
    return OK;
}
