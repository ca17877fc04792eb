#include "storage/column/name_mapping.h"

#include "base/json.h"

static Status read_level(const json_t *array, Arena *arena, NameMapping *out, Error *err)
{
    MappedField *fields = ARENA_ARRAY(arena, MappedField, json_array_size(array));
    *out = (NameMapping){.fields = fields, .count = json_array_size(array)};
    for (size_t i = 0; i < out->count; i++) {
        const json_t *json = json_array_get(array, i);
        json_t *names, *children = NULL;
        fields[i].field_id = -1;
        TRY(json_need_array(json, "names", &names, err));
        TRY(json_maybe_int32(json, "field-id", &fields[i].field_id, err));
        TRY(json_maybe_array(json, "fields", &children, err));
        for (size_t j = 0; j < json_array_size(names); j++) {
            const char *name = json_string_value(json_array_get(names, j));
            if (!name)
                return FAIL(err, ERR_INVALID, "\"names\" must hold strings");
            VEC_PUSH(arena, fields[i].names, arena_strdup(arena, name));
        }
        TRY(read_level(children, arena, &fields[i].children, err));
    }
    return OK;
}

Status name_mapping_parse(const char *json, Arena *arena, NameMapping *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *root;
    TRY(json_parse(bytes_of(json), &scratch, &root, err));
    if (!json_is_array(root))
        return FAIL(err, ERR_INVALID, "a name mapping must be a JSON array");
    return read_level(root, arena, out, err);
}

const MappedField *name_mapping_find(const NameMapping *mapping, const char *name)
{
    for (size_t i = 0; mapping && i < mapping->count; i++) {
        const MappedField *field = &mapping->fields[i];
        for (size_t j = 0; j < field->names.count; j++) {
            if (strcmp(field->names.items[j], name) == 0)
                return field;
        }
    }
    return NULL;
}
