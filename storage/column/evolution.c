#include "storage/column/evolution.h"

Type type_relaxed(const Type *type, Arena *arena)
{
    Type relaxed = *type;
    Field *fields = ARENA_ARRAY(arena, Field, type->field_count);
    for (size_t i = 0; i < type->field_count; i++) {
        fields[i] = type->fields[i];
        fields[i].required &= type->kind == TYPE_MAP && i == 0;
        fields[i].type = type_relaxed(&fields[i].type, arena);
    }
    relaxed.fields = fields;
    return relaxed;
}

static bool widens_to(const Type *old, const Type *new)
{
    if (old->kind == new->kind)
        return old->scale == new->scale && old->precision <= new->precision &&
               old->length == new->length;
    return old->kind == TYPE_UNKNOWN || (old->kind == TYPE_INT && new->kind == TYPE_LONG) ||
           (old->kind == TYPE_FLOAT && new->kind == TYPE_DOUBLE) ||
           (old->kind == TYPE_DATE &&
            (new->kind == TYPE_TIMESTAMP || new->kind == TYPE_TIMESTAMP_NS));
}

bool type_can_hold(const Type *schema, const Type *old, bool wholly)
{
    for (size_t i = 0; i < old->field_count; i++) {
        const Field *field = &old->fields[i], *same = type_find(schema, field->id);
        if (!same && wholly)
            return false;
        if (same &&
            !(widens_to(&field->type, &same->type) && type_can_hold(schema, &field->type, wholly)))
            return false;
    }
    return true;
}

bool type_has_required(const Type *old, const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (type_find(old, field->id) ? !type_has_required(old, &field->type)
                                      : field->required && !field->initial_default)
            return false;
    }
    return true;
}
