#include "storage/formats/delta_layout.h"

#include "base/text.h"

#define READER_VERSION_MAX 3

// Those for variants ask nothing of a table with no such column, and one with it is refused.
static const char *const known_features[] = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "typeWidening",
    "typeWidening-preview",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
    "variantShredding",
    "variantShredding-preview",
};

static const Property primitives[] = {
    {"boolean", "boolean"},
    {"byte", "int"},
    {"short", "int"},
    {"integer", "int"},
    {"long", "long"},
    {"float", "float"},
    {"double", "double"},
    {"string", "string"},
    {"binary", "binary"},
    {"date", "date"},
    {"timestamp", "timestamptz"},
    {"timestamp_ntz", "timestamp"},
};

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_member(object, key));
    return text ? text : "";
}

static Status check_protocol(const json_t *protocol, Error *err)
{
    int32_t version;
    json_t *features = NULL;
    TRY(json_need_int32(protocol, "minReaderVersion", &version, err));
    TRY(json_maybe_array(protocol, "readerFeatures", &features, err));
    if (version > READER_VERSION_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "Delta's reader version %d is not supported", version);
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *name = json_string_value(json_array_get(features, i));
        bool is_known = false;
        for (size_t at = 0; at < COUNT_OF(known_features); at++)
            is_known |= text_equal(name, known_features[at]);
        if (!is_known)
            return FAIL(err, ERR_UNSUPPORTED, "Delta's reader feature \"%.200s\" is not supported",
                        name ? name : "");
    }
    return OK;
}

static Status read_primitive(const char *name, Type *out, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if (text_equal(name, primitives[i].key))
            return type_parse(primitives[i].value, out, err);
    if (text_starts_with(name, "decimal("))
        return type_parse(name, out, err);
    return FAIL(err, ERR_UNSUPPORTED, "the type \"%.100s\" is not supported", name);
}

// Older files keep the narrower type, and Iceberg's readers widen fewer than Delta's do.
static Status check_widenings(const json_t *changes, Error *err)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        Type from, to;
        TRY(read_primitive(text_in(change, "fromType"), &from, err));
        TRY(read_primitive(text_in(change, "toType"), &to, err));
        if (!source_type_widens(&from, &to))
            return FAIL(err, ERR_UNSUPPORTED, "it was widened from %s to %s, which Iceberg cannot",
                        type_name(&from).text, type_name(&to).text);
    }
    return OK;
}

typedef struct Builder {
    Arena *arena;
    bool is_mapped;  // Columns have ids and physical names,
    bool for_stored; // and those names are wanted.
} Builder;

static Status read_type(const Builder *builder, const json_t *json, int depth, Type *out,
                        Error *err);

static Status read_member(const Builder *builder, const json_t *json, int depth, Field *out,
                          Error *err)
{
    const json_t *notes = json_member(json, "metadata");
    *out = (Field){.id = SOURCE_NO_ID,
                   .name = text_in(json, "name"),
                   .required = json_is_false(json_member(json, "nullable"))};
    if (builder->is_mapped)
        TRY(json_need_int32(notes, "delta.columnMapping.id", &out->id, err));
    if (builder->is_mapped && builder->for_stored)
        TRY(json_need_string(notes, "delta.columnMapping.physicalName", &out->name, err));
    TRY(check_widenings(json_member(notes, "delta.typeChanges"), err));
    return read_type(builder, json_member(json, "type"), depth, &out->type, err);
}

static Status read_struct(const Builder *builder, const json_t *json, int depth, Type *out,
                          Error *err)
{
    json_t *members;
    TRY(json_need_array(json, "fields", &members, err));
    Field *fields = ARENA_ARRAY(builder->arena, Field, json_array_size(members));
    *out = (Type){.kind = TYPE_STRUCT, .fields = fields};
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        if (!text_equal(text_in(member, "type"), "void")) // It has no values, and is in no file.
            TRY_WITH(read_member(builder, member, depth, &fields[out->field_count++], err), err,
                     "column %.200s", text_in(member, "name"));
    }
    return OK;
}

static Status read_type(const Builder *builder, const json_t *json, int depth, Type *out,
                        Error *err)
{
    if (json_is_string(json))
        return read_primitive(json_string_value(json), out, err);
    if (++depth > TYPE_DEPTH_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "it nests more than %d deep", TYPE_DEPTH_MAX);
    const char *kind = text_in(json, "type");
    if (text_equal(kind, "struct"))
        return read_struct(builder, json, depth, out, err);
    const bool is_map = text_equal(kind, "map");
    if (!is_map && !text_equal(kind, "array"))
        return FAIL(err, ERR_UNSUPPORTED, "the type \"%.100s\" is not supported", kind);
    Field *fields = source_nest(is_map ? TYPE_MAP : TYPE_LIST, 0, builder->arena, out),
          *last = fields + is_map;
    last->required =
        json_is_false(json_member(json, is_map ? "valueContainsNull" : "containsNull"));
    if (is_map)
        TRY(read_type(builder, json_member(json, "keyType"), depth, &fields->type, err));
    return read_type(builder, json_member(json, is_map ? "valueType" : "elementType"), depth,
                     &last->type, err);
}

Status delta_layout(const json_t *protocol, const json_t *metadata, Arena *arena, SourceLayout *out,
                    Error *err)
{
    *out = (SourceLayout){0};
    if (!protocol || !metadata)
        return FAIL(err, ERR_CORRUPT, "its log has no %s", protocol ? "metaData" : "protocol");
    TRY(check_protocol(protocol, err));
    const char *provider = text_in(json_member(metadata, "format"), "provider");
    if (!text_equal(provider, "parquet"))
        return FAIL(err, ERR_UNSUPPORTED, "its files are \"%.100s\", and not parquet", provider);
    const Bytes mode =
        bytes_of(text_in(json_member(metadata, "configuration"), "delta.columnMapping.mode"));
    Builder builder = {arena, text_is_word(mode, "name") || text_is_word(mode, "id"), false};
    if (mode.size && !builder.is_mapped && !text_is_word(mode, "none"))
        return FAIL(err, ERR_UNSUPPORTED, "the column mapping \"%.*s\" is not supported",
                    BYTES_SHOWN(mode));
    json_t *schema, *partition_by;
    TRY_WITH(json_parse(bytes_of(text_in(metadata, "schemaString")), arena, &schema, err), err,
             "schemaString");
    TRY(read_struct(&builder, schema, 1, &out->columns, err));
    builder.for_stored = true;
    TRY(read_struct(&builder, schema, 1, &out->stored, err));
    TRY(json_need_array(metadata, "partitionColumns", &partition_by, err));
    for (size_t i = 0; i < json_array_size(partition_by); i++) {
        const char *name = json_string_value(json_array_get(partition_by, i));
        const Field *field = source_field(&out->columns, name);
        if (!field)
            return FAIL(err, ERR_CORRUPT, "it is partitioned by \"%.200s\", which is no column",
                        name ? name : "");
        VEC_PUSH(arena, out->partition_by, out->stored.fields[field - out->columns.fields].name);
    }
    return OK;
}
