#include "storage/iceberg/properties.h"

static Property *find(const Properties *properties, const char *key)
{
    for (size_t i = 0; i < properties->count; i++)
        if (strcmp(properties->items[i].key, key) == 0)
            return &properties->items[i];
    return NULL;
}

static Property property_copy(const char *key, const char *value, Arena *arena)
{
    return (Property){arena_strdup(arena, key), arena_strdup(arena, value)};
}

static Properties with_room(size_t count, Arena *arena)
{
    return (Properties){.items = ARENA_ARRAY(arena, Property, count), .capacity = count};
}

const char *properties_get(const Properties *properties, const char *key)
{
    const Property *found = find(properties, key);
    return found ? found->value : NULL;
}

void properties_set(Properties *properties, const char *key, const char *value, Arena *arena)
{
    Property *found = find(properties, key);
    if (found)
        found->value = arena_strdup(arena, value);
    else
        VEC_PUSH(arena, *properties, property_copy(key, value, arena));
}

Properties properties_copy(const Properties *properties, Arena *arena)
{
    Properties copy = with_room(properties->count, arena);
    for (size_t i = 0; i < properties->count; i++) {
        const Property *property = &properties->items[i];
        VEC_PUSH(arena, copy, property_copy(property->key, property->value, arena));
    }
    return copy;
}

Status properties_from_json(const json_t *object, Arena *arena, Properties *out, Error *err)
{
    if (object && !json_is_object(object))
        return FAIL(err, ERR_INVALID, "properties must be a JSON object");
    *out = with_room(json_object_size(object), arena);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value)
    {
        if (!json_is_string(value))
            return FAIL(err, ERR_INVALID, "the value of \"%.200s\" must be a string", key);
        VEC_PUSH(arena, *out, property_copy(key, json_string_value(value), arena));
    }
    return OK;
}

json_t *properties_to_json(const Properties *properties)
{
    json_t *object = json_object();
    for (size_t i = 0; i < properties->count; i++)
        json_put_text(object, properties->items[i].key, properties->items[i].value);
    return object;
}
