#include "storage/iceberg/function_metadata.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/iceberg/metadata_private.h"
#include "storage/iceberg/part.h"

#define FUNCTION_FORMAT_VERSION 1

static Status spell_type(const json_t *type, Buffer *out, Error *err);

static Status spell_struct(const json_t *type, Buffer *out, Error *err)
{
    json_t *fields;
    TRY(json_need_array(type, "fields", &fields, err));
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const char *name;
        TRY(json_need_string(json_array_get(fields, i), "name", &name, err));
        buffer_printf(out, "%s%s:", i ? "," : "", name);
        TRY(spell_type(json_member(json_array_get(fields, i), "type"), out, err));
    }
    return OK;
}

// Checks a type, and appends it as a definition's id has it.
static Status spell_type(const json_t *type, Buffer *out, Error *err)
{
    const char *name = json_string_value(type);
    if (name) {
        Type parsed;
        if (strpbrk(name, " \"'"))
            return FAIL(err, ERR_INVALID, "the type \"%.200s\" may hold no space or quote", name);
        buffer_append_text(out, name);
        return type_parse(name, &parsed, err);
    }
    if (!json_is_object(type))
        return FAIL(err, ERR_INVALID, "a type is missing, or is neither a string nor an object");
    TRY(json_need_string(type, "type", &name, err));
    buffer_printf(out, "%s<", name);
    if (text_equal(name, "list")) {
        TRY(spell_type(json_member(type, "element"), out, err));
    } else if (text_equal(name, "map")) {
        TRY(spell_type(json_member(type, "key"), out, err));
        buffer_append_byte(out, ',');
        TRY(spell_type(json_member(type, "value"), out, err));
    } else if (text_equal(name, "struct")) {
        TRY(spell_struct(type, out, err));
    } else {
        return FAIL(err, ERR_INVALID, "\"%.200s\" is not list, map or struct", name);
    }
    buffer_append_byte(out, '>');
    return OK;
}

static Status add_unique(Map *seen, const char *what, const char *text, Arena *arena, Error *err)
{
    if (map_has(seen, bytes_of(text)))
        return FAIL(err, ERR_INVALID, "the %s \"%.200s\" comes twice", what, text);
    map_put(seen, bytes_of(text), NULL, arena);
    return OK;
}

static Status check_choice(const char *key, const char *text, const char *one, const char *other,
                           Error *err)
{
    if (!text_equal(text, one) && !text_equal(text, other))
        return FAIL(err, ERR_INVALID, "\"%s\" must be \"%s\" or \"%s\"", key, one, other);
    return OK;
}

static Status check_representations(const json_t *version, Arena *arena, Error *err)
{
    json_t *representations;
    Map dialects = {0};
    TRY(json_need_array(version, "representations", &representations, err));
    for (size_t i = 0; i < json_array_size(representations); i++) {
        const json_t *representation = json_array_get(representations, i);
        const char *text;
        TRY(json_need_string(representation, "type", &text, err));
        if (!text_equal(text, "sql"))
            return FAIL(err, ERR_INVALID, "a representation's type must be \"sql\"");
        TRY(json_need_string(representation, "sql", &text, err));
        TRY(json_need_string(representation, "dialect", &text, err));
        TRY(add_unique(&dialects, "dialect", text, arena, err));
    }
    return OK;
}

static Status check_versions(const json_t *definition, Arena *arena, Error *err)
{
    json_t *versions;
    int32_t id;
    Map ids = {0};
    TRY(json_need_array(definition, "versions", &versions, err));
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *version = json_array_get(versions, i);
        const char *on_null = "call";
        int64_t time_ms;
        bool deterministic;
        TRY(json_need_int32(version, "version-id", &id, err));
        TRY(add_unique(&ids, "version-id", arena_printf(arena, "%d", id), arena, err));
        TRY(json_need_int64(version, "timestamp-ms", &time_ms, err));
        TRY(json_maybe_bool(version, "deterministic", &deterministic, err));
        TRY(json_maybe_string(version, "on-null-input", &on_null, err));
        TRY(check_choice("on-null-input", on_null, "return-null", "call", err));
        TRY(check_representations(version, arena, err));
    }
    TRY(json_need_int32(definition, "current-version-id", &id, err));
    if (!map_has(&ids, bytes_of(arena_printf(arena, "%d", id))))
        return FAIL(err, ERR_INVALID, "\"current-version-id\" is %d, which no version has", id);
    return OK;
}

static Status check_result(const json_t *definition, Error *err)
{
    SCOPED(buffer_free) Buffer type = {0};
    const char *kind;
    bool nullable;
    TRY(json_need_string(definition, "function-type", &kind, err));
    TRY(check_choice("function-type", kind, "udf", "udtf", err));
    TRY_WITH(spell_type(json_member(definition, "return-type"), &type, err), err, "return-type");
    if (text_equal(kind, "udtf") && !text_starts_with(buffer_string(&type), "struct<"))
        return FAIL(err, ERR_INVALID, "the return-type of a udtf must be a struct");
    return json_maybe_bool(definition, "return-nullable", &nullable, err);
}

static Status signature_of(const json_t *definition, Arena *arena, const char **out, Error *err)
{
    SCOPED(buffer_free) Buffer types = {0};
    json_t *parameters;
    TRY(json_need_array(definition, "parameters", &parameters, err));
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = json_array_get(parameters, i);
        const char *name, *doc;
        TRY(json_need_string(parameter, "name", &name, err));
        TRY(json_maybe_string(parameter, "doc", &doc, err));
        buffer_append_text(&types, i ? "," : "");
        TRY_WITH(spell_type(json_member(parameter, "type"), &types, err), err, "parameter %.200s",
                 name);
    }
    *out = arena_string(arena, buffer_bytes(&types));
    return OK;
}

typedef struct Taken {
    Map signatures, specific_names;
} Taken;

static Status complete_definition(json_t *definition, Taken *taken, Arena *arena, Error *err)
{
    const char *signature, *id = NULL, *name = NULL, *doc;
    TRY(signature_of(definition, arena, &signature, err));
    TRY(add_unique(&taken->signatures, "signature", signature, arena, err));
    TRY(json_maybe_string(definition, "definition-id", &id, err));
    if (id && !text_equal(id, signature))
        return FAIL(err, ERR_INVALID, "its parameters make the definition-id \"%.200s\"",
                    signature);
    json_put_text(definition, "definition-id", signature);
    TRY(json_maybe_string(definition, "specific-name", &name, err));
    if (name)
        TRY(add_unique(&taken->specific_names, "specific-name", name, arena, err));
    TRY(json_maybe_string(definition, "doc", &doc, err));
    TRY(check_result(definition, err));
    return check_versions(definition, arena, err);
}

static json_t *first_log(const json_t *definitions, int64_t now_ms)
{
    json_t *current = json_array();
    for (size_t i = 0; i < json_array_size(definitions); i++) {
        const json_t *definition = json_array_get(definitions, i);
        json_array_append_new(
            current, json_pack("{sOsO}", "definition-id", json_member(definition, "definition-id"),
                               "version-id", json_member(definition, "current-version-id")));
    }
    return json_pack("[{sIso}]", "timestamp-ms", (json_int_t)now_ms, "definition-versions",
                     current);
}

static Status check_log(const json_t *function, Error *err)
{
    json_t *log, *versions;
    TRY(json_need_array(function, "definition-log", &log, err));
    for (size_t i = 0; i < json_array_size(log); i++) {
        int64_t time_ms;
        TRY(json_need_int64(json_array_get(log, i), "timestamp-ms", &time_ms, err));
        TRY(json_need_array(json_array_get(log, i), "definition-versions", &versions, err));
        for (size_t at = 0; at < json_array_size(versions); at++) {
            const char *definition;
            int32_t id;
            TRY(json_need_string(json_array_get(versions, at), "definition-id", &definition, err));
            TRY(json_need_int32(json_array_get(versions, at), "version-id", &id, err));
        }
    }
    return OK;
}

static Status complete_identity(json_t *function, const char *uuid, const char *location,
                                Arena *arena, Error *err)
{
    int32_t version = FUNCTION_FORMAT_VERSION;
    TRY(json_maybe_int32(function, "format-version", &version, err));
    if (version != FUNCTION_FORMAT_VERSION)
        return FAIL(err, ERR_INVALID, "Unsupported format version: %d (functions have only v%d)",
                    version, FUNCTION_FORMAT_VERSION);
    TRY(json_maybe_string(function, "function-uuid", &uuid, err));
    TRY(uuid_from_text(uuid, arena, &uuid, err));
    if (json_member(function, "location"))
        TRY(table_location_from_json(function, arena, &location, err));
    json_put_int(function, "format-version", version);
    json_put_text(function, "function-uuid", uuid);
    json_put_text(function, "location", location);
    return OK;
}

Status function_metadata_create(const json_t *draft, const char *uuid, const char *location,
                                int64_t now_ms, Arena *arena, const json_t **out, Error *err)
{
    json_t *function = part_copy(draft, arena), *definitions;
    const char *doc;
    bool secure;
    Properties properties;
    Taken taken = {0};
    TRY(json_need_array(function, "definitions", &definitions, err));
    TRY(complete_identity(function, uuid, location, arena, err));
    TRY(json_maybe_string(function, "doc", &doc, err));
    TRY(json_maybe_bool(function, "secure", &secure, err));
    TRY(properties_from_json(json_member(function, "properties"), arena, &properties, err));
    if (!json_array_size(definitions))
        return FAIL(err, ERR_INVALID, "a function needs at least one definition");
    for (size_t i = 0; i < json_array_size(definitions); i++)
        TRY_WITH(complete_definition(json_array_get(definitions, i), &taken, arena, err), err,
                 "definition %zu", i + 1);
    if (!json_member(function, "definition-log"))
        json_put(function, "definition-log", first_log(definitions, now_ms));
    TRY_WITH(check_log(function, err), err, "definition-log");
    *out = function;
    return OK;
}
