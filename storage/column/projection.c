#include "storage/column/projection.h"

static const Field *find_opaque(const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        const TypeKind kind = field->type.kind;
        if (kind != TYPE_VARIANT && kind != TYPE_GEOMETRY && kind != TYPE_GEOGRAPHY)
            field = find_opaque(&field->type);
        if (field)
            return field;
    }
    return NULL;
}

Status projection_check(const Projection *projection, bool file_has_ids, Error *err)
{
    if (!file_has_ids && !projection->mapping && !projection->by_name)
        return FAIL(err, ERR_UNSUPPORTED,
                    "the file has no field ids, and there is no name mapping");
    SCOPED(arena_release) Arena scratch = {0};
    const Field *opaque = find_opaque(projection->type);
    if (opaque)
        return FAIL(err, ERR_UNSUPPORTED, "column %s: %s is not supported",
                    type_path(projection->type, opaque->id, &scratch),
                    type_name(&opaque->type).text);
    return OK;
}

const FieldConstant *projection_constant(const Projection *projection, int32_t field_id)
{
    for (size_t i = 0; i < projection->constant_count; i++)
        if (projection->constants[i].field_id == field_id)
            return &projection->constants[i];
    return NULL;
}

static bool holds_constant(const Projection *projection, const Type *type)
{
    for (size_t i = 0; i < projection->constant_count; i++) {
        const FieldConstant *constant = &projection->constants[i];
        if (constant->value.kind != VALUE_NULL && type_find_in_structs(type, constant->field_id))
            return true;
    }
    return false;
}

static Status append_absent(const Projection *projection, const Field *field,
                            const Column *fallback, Column *out, Error *err);

// The default is of the whole struct, of which the projection may have only some fields.
static Status append_absent_struct(const Projection *projection, const Type *type,
                                   const Column *fallback, Column *out, Error *err)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        const Column *given = fallback ? column_find(fallback, field->id) : NULL;
        TRY(append_absent(projection, field,
                          given && !column_is_null(given, 0) ? given : field->initial_default,
                          &out->children[i], err));
        if (field->required && column_is_null(&out->children[i], 0))
            return FAIL(err, ERR_UNSUPPORTED, "its required field %s has no value", field->name);
    }
    column_end_slot(out);
    return OK;
}

// `fallback` is the field's default, or NULL.
static Status append_absent(const Projection *projection, const Field *field,
                            const Column *fallback, Column *out, Error *err)
{
    const FieldConstant *constant = projection_constant(projection, field->id);
    if (fallback && column_is_null(fallback, 0))
        fallback = NULL;
    if (constant)
        column_append(out, constant->value);
    else if (field->type.kind == TYPE_STRUCT &&
             (fallback || holds_constant(projection, &field->type)))
        return append_absent_struct(projection, &field->type, fallback, out, err);
    else if (!fallback)
        column_append_nulls(out, 1);
    else if (type_is_nested(&field->type))
        column_append_range(out, fallback, 0, 1);
    else
        column_append(out, column_get(fallback, 0));
    return OK;
}

Status projection_append_absent(const Projection *projection, const Field *field, Column *out,
                                Error *err)
{
    return append_absent(projection, field, field->initial_default, out, err);
}
