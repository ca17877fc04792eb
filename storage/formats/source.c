#include "storage/formats/source.h"

#include "base/parallel.h"
#include "base/text.h"
#include "storage/column/evolution.h"
#include "storage/column/value_text.h"
#include "storage/store/location.h"

#define METADATA_SIZE_MAX ((size_t)1 << 30)
#define LANES 32

static bool has_zone(const char *time)
{
    const char *clock = strchr(time, 'T');
    return clock && strpbrk(clock, "Z+-");
}

Status source_partition_value(const Type *type, const char *text, Arena *arena, Value *out,
                              Error *err)
{
    *out = value_null();
    if (type->kind == TYPE_BINARY || type->kind == TYPE_FIXED || type_is_nested(type))
        return FAIL(err, ERR_UNSUPPORTED, "partitions by %s are not supported",
                    type_name(type).text);
    if (!text)
        return OK;
    char *spelled = arena_strdup(arena, text);
    if (type->kind >= TYPE_TIMESTAMP && type->kind <= TYPE_TIMESTAMPTZ_NS) {
        char *space = strchr(spelled, ' ');
        if (space)
            *space = 'T';
        const bool is_zoned = type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
        if (is_zoned && !has_zone(spelled))
            spelled = arena_printf(arena, "%s+00:00", spelled);
    }
    return value_parse(type, bytes_of(spelled), arena, out, err);
}

bool source_type_widens(const Type *from, const Type *to)
{
    return from->kind == TYPE_UNKNOWN || (from->kind == TYPE_INT && to->kind == TYPE_LONG) ||
           (from->kind == TYPE_FLOAT && to->kind == TYPE_DOUBLE) ||
           (from->kind == to->kind && from->scale == to->scale && from->length == to->length &&
            from->precision <= to->precision);
}

Status source_check_promotes(const Type *older, const Type *newer, Error *err)
{
    for (size_t i = 0; i < older->field_count; i++) {
        const Type one = {.kind = TYPE_STRUCT, .fields = &older->fields[i], .field_count = 1};
        if (!type_can_hold(newer, &one, false))
            return FAIL(err, ERR_UNSUPPORTED,
                        "column %.200s has changed its type in a way that Iceberg cannot",
                        older->fields[i].name);
    }
    return OK;
}

const char *source_folder(const char *location, Arena *arena)
{
    Bytes folder = bytes_of(location_canonical(location, arena));
    while (folder.size && folder.data[folder.size - 1] == '/')
        folder.size--;
    return arena_string(arena, folder);
}

Status source_get(Store *store, const char *location, Arena *arena, Bytes *out, Error *err)
{
    Arena *inner = ARENA_NEW(arena, Arena);
    *inner = arena_with_budget(METADATA_SIZE_MAX);
    arena_tie(inner, arena);
    return store_get(store, location, inner, out, err);
}

Status source_get_json(Store *store, const char *location, Arena *arena, json_t **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Bytes text;
    TRY(source_get(store, location, &scratch, &text, err));
    TRY_WITH(json_parse(text, arena, out, err), err, "%s", location);
    return OK;
}

Field *source_nest(TypeKind kind, size_t count, Arena *arena, Type *out)
{
    count = kind == TYPE_STRUCT ? count : kind == TYPE_MAP ? 2 : 1;
    Field *fields = ARENA_ARRAY(arena, Field, count);
    *out = (Type){.kind = kind, .fields = fields, .field_count = count};
    for (size_t i = 0; i < count; i++) {
        const bool is_key = kind == TYPE_MAP && !i;
        fields[i] = (Field){.id = SOURCE_NO_ID,
                            .name = is_key             ? "key"
                                    : kind == TYPE_MAP ? "value"
                                                       : "element",
                            .required = is_key};
    }
    return fields;
}

const Field *source_field(const Type *type, const char *name)
{
    for (size_t i = 0; i < type->field_count; i++)
        if (text_equal(type->fields[i].name, name))
            return &type->fields[i];
    return NULL;
}

// An arena for each lane, since one for each file would be mostly empty.
typedef struct Lanes {
    size_t count;
    SourceTask task;
    void *context;
    Arena *arenas;
} Lanes;

static Status run_lane(void *context, size_t lane, Error *err)
{
    const Lanes *lanes = context;
    for (size_t i = lane; i < lanes->count; i += LANES)
        TRY(lanes->task(lanes->context, i, &lanes->arenas[lane], err));
    return OK;
}

Status source_for_each(size_t count, SourceTask task, void *context, Arena *arena, Error *err)
{
    Lanes lanes = {count, task, context, ARENA_ARRAY(arena, Arena, LANES)};
    for (size_t i = 0; i < LANES; i++)
        arena_tie(&lanes.arenas[i], arena);
    return parallel_for_io(MIN(count, LANES), run_lane, &lanes, err);
}
