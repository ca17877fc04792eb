#include "storage/formats/numbering.h"

#include "base/text.h"
#include "storage/column/evolution.h"
#include "storage/scan/view.h"

// Members of structs are numbered depth first, as Delta does if it is later given column mapping.
// Delta gives no ids to what lists and maps hold, so those are kept out of its way.
#define FIRST_INNER_ID 100001

static void take_id(Numbering *numbering, int32_t id)
{
    const Bytes key = arena_copy(numbering->arena, bytes_at(&id, sizeof id));
    map_put(&numbering->taken, key, NULL, numbering->arena);
}

static bool is_taken(const Numbering *numbering, int32_t id)
{
    return map_has(&numbering->taken, bytes_at(&id, sizeof id));
}

static void take_ids_of(Numbering *numbering, const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        take_id(numbering, type->fields[i].id);
        take_ids_of(numbering, &type->fields[i].type);
    }
}

static void take_mapped_ids(Numbering *numbering, const NameMapping *mapping)
{
    for (size_t i = 0; i < mapping->count; i++) {
        take_id(numbering, mapping->fields[i].field_id);
        take_mapped_ids(numbering, &mapping->fields[i].children);
    }
}

Status numbering_open(const Metadata *table, Arena *arena, Numbering *out, Error *err)
{
    *out = (Numbering){.arena = arena, .last_inner_id = FIRST_INNER_ID - 1};
    const char *text = table ? properties_get(&table->properties, NAME_MAPPING_PROPERTY) : "[]";
    NameMapping mapping;
    if (!text)
        return FAIL(err, ERR_INVALID, "the table has lost its " NAME_MAPPING_PROPERTY);
    TRY(name_mapping_parse(text, arena, &mapping, err));
    take_mapped_ids(out, &mapping);
    for (size_t i = 0; table && i < table->schemas.count; i++)
        take_ids_of(out, &table->schemas.items[i]->type);
    return json_parse(bytes_of(text), arena, &out->mapping, err);
}

static json_t *find_mapped(const json_t *level, const char *name)
{
    for (size_t i = 0; i < json_array_size(level); i++) {
        const json_t *names = json_member(json_array_get(level, i), "names");
        for (size_t at = 0; at < json_array_size(names); at++)
            if (text_equal(json_string_value(json_array_get(names, at)), name))
                return json_array_get(level, i);
    }
    return NULL;
}

// Adds the field to its level of the mapping, if it is new.
static Status map_field(Numbering *numbering, const Type *all, const Field *stored, bool is_member,
                        json_t *level, json_t **out, Error *err)
{
    int32_t id = stored->id;
    if ((*out = find_mapped(level, stored->name))) {
        TRY(json_need_int32(*out, "field-id", &id, err));
        return stored->id == SOURCE_NO_ID || stored->id == id
                   ? OK
                   : FAIL(err, ERR_UNSUPPORTED, "files now give it the id %d, and it had %d",
                          stored->id, id);
    }
    if (id != SOURCE_NO_ID && is_taken(numbering, id))
        return FAIL(err, ERR_UNSUPPORTED, "files give it the id %d, which another column has", id);
    int32_t *last = is_member ? &numbering->last_member_id : &numbering->last_inner_id;
    if (id == SOURCE_NO_ID) {
        do
            id = ++*last;
        while (is_taken(numbering, id) || type_find(all, id));
    }
    take_id(numbering, id);
    *out = json_pack("{sis[o]}", "field-id", id, "names", json_text(stored->name));
    if (!is_member && text_equal(stored->name, "element")) // DuckDB's name for it in two levels.
        json_array_append_new(json_member(*out, "names"), json_text("array"));
    json_array_append_new(level, *out);
    return OK;
}

typedef struct Writer {
    Numbering *numbering;
    const SourceLayout *layout;
    const Schema *keyed;
    Strings key;
    json_t *key_ids;
} Writer;

static bool is_key(const Writer *writer, const Type *parent, const Field *field, int32_t id)
{
    for (size_t i = 0; writer->keyed && i < writer->keyed->key_ids.count; i++)
        if (writer->keyed->key_ids.items[i] == id)
            return true;
    for (size_t i = 0; parent == &writer->layout->columns && i < writer->key.count; i++)
        if (text_equal(writer->key.items[i], field->name))
            return true;
    return false;
}

// Fills `json` for a nested type, and `numbered` as `stored` with ids.
static Status write_type(const Writer *writer, const Type *type, const Type *stored, json_t *level,
                         json_t *json, Type *numbered, Error *err)
{
    Arena *arena = writer->numbering->arena;
    const bool is_struct = type->kind == TYPE_STRUCT;
    Field *fields = ARENA_ARRAY(arena, Field, type->field_count);
    numbered->fields = fields;
    json_put_text(json, "type", type_name(type).text);
    if (is_struct)
        json_put(json, "fields", json_array());
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        json_t *mapped, *holder = is_struct ? json_object() : json;
        if (is_struct)
            json_array_append_new(json_member(json, "fields"), holder);
        fields[i] = stored->fields[i];
        TRY_WITH(map_field(writer->numbering, &writer->layout->stored, &fields[i], is_struct, level,
                           &mapped, err),
                 err, "column %.200s", field->name);
        const int32_t id = fields[i].id =
            (int32_t)json_integer_value(json_member(mapped, "field-id"));
        const bool in_key = is_key(writer, type, field, id);
        const char *prefix = is_struct ? "" : arena_printf(arena, "%s-", field->name);
        if (in_key)
            json_array_append_new(writer->key_ids, json_integer(id));
        json_put_int(holder, arena_printf(arena, "%sid", prefix), id);
        json_put_text(holder, "name", is_struct ? field->name : NULL);
        if (type->kind != TYPE_MAP || i)
            json_put(holder, arena_printf(arena, "%srequired", prefix),
                     json_boolean(field->required || in_key));
        const bool is_nested = type_is_nested(&field->type);
        json_t *inner = is_nested ? json_object() : json_text(type_name(&field->type).text);
        json_put(holder, is_struct ? "type" : field->name, inner);
        if (!is_nested)
            continue;
        if (!json_member(mapped, "fields"))
            json_put(mapped, "fields", json_array());
        TRY(write_type(writer, &field->type, &stored->fields[i].type, json_member(mapped, "fields"),
                       inner, &fields[i].type, err));
    }
    return OK;
}

Status numbering_apply(Numbering *numbering, const SourceLayout *layout, const Schema *keyed,
                       Strings key, Numbered *out, Error *err)
{
    Arena *arena = numbering->arena;
    const Writer writer = {numbering, layout, keyed, key, json_give(json_array(), arena)};
    *out = (Numbered){
        .layout = layout, .json = json_give(json_object(), arena), .stored = layout->stored};
    for (size_t i = 0; i < key.count; i++)
        if (!source_field(&layout->columns, key.items[i]))
            return FAIL(err, ERR_INVALID, "the key \"%.200s\" is not a column", key.items[i]);
    TRY(write_type(&writer, &layout->columns, &layout->stored, numbering->mapping, out->json,
                   &out->stored, err));
    if (keyed && json_array_size(writer.key_ids) < keyed->key_ids.count)
        return FAIL(err, ERR_UNSUPPORTED, "the source lacks a column of the table's key");
    json_put_int(out->json, "schema-id", 0);
    if (json_array_size(writer.key_ids))
        json_put(out->json, "identifier-field-ids", json_incref(writer.key_ids));
    TRY(schema_from_json(out->json, arena, &out->schema, err));
    out->relaxed = type_relaxed(&out->schema->type, arena);
    out->stored = type_relaxed(&out->stored, arena);
    return OK;
}
