#include "storage/text/survey.h"

#include "storage/text/infer.h"
#include "storage/text/lexer.h"

#include <inttypes.h>

#define NAME_SIZE_MAX 1000

static Shape *add_shape(Survey *survey, Shape *parent, Bytes name, const Field *field)
{
    Arena *arena = survey->arena;
    Shape *shape = ARENA_NEW(arena, Shape);
    *shape = (Shape){.name = arena_string(arena, name),
                     .field = field,
                     .names = {.arena = arena},
                     .reader = {.spelling = survey->spelling}};
    shape->path = shape->name;
    VEC_PUSH(arena, survey->shapes, shape);
    if (parent) {
        if (parent->depth)
            shape->path = arena_printf(arena, "%.300s.%s", parent->path, shape->name);
        shape->depth = parent->depth + 1;
        VEC_PUSH(arena, parent->children, shape);
        names_add(&parent->names, name);
    }
    return shape;
}

static void add_table_fields(Survey *survey, Shape *shape, const Type *type)
{
    shape->form = type_is_nested(type) ? type->kind : TYPE_UNKNOWN;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        add_table_fields(survey, add_shape(survey, shape, bytes_of(field->name), field),
                         &field->type);
    }
}

static Status add_new(Survey *survey, Shape *parent, Bytes name, Shape **out, Error *err)
{
    const Datum shown = {.kind = DATUM_STRING, .text = name};
    if (!name.size || name.size > NAME_SIZE_MAX || memchr(name.data, 0, name.size))
        return FAIL(err, ERR_INVALID, "%s cannot be a column's name", datum_show(&shown).text);
    if (parent == survey->root && name_is_reserved(name))
        return FAIL(
            err, ERR_INVALID,
            "%s is reserved for one of Iceberg's metadata columns, and Spark could not read "
            "the table; rename it",
            datum_show(&shown).text);
    if (parent->depth >= TYPE_DEPTH_MAX)
        return FAIL(err, ERR_TOO_LARGE, "columns nest more than %d deep", TYPE_DEPTH_MAX);
    if (++survey->added_count > SURVEY_COLUMNS_MAX)
        return FAIL(err, ERR_TOO_LARGE,
                    "%s makes more than %d new columns; an object whose names vary belongs in a "
                    "map column",
                    datum_show(&shown).text, SURVEY_COLUMNS_MAX);
    *out = add_shape(survey, parent, name, NULL);
    return OK;
}

// *out is NULL for a member that is no column, or is of no interest.
static Status find_member(Survey *survey, Shape *parent, Bytes name, size_t position, Shape **out,
                          Error *err)
{
    const size_t index = names_find(&parent->names, name, position);
    *out = index < parent->children.count ? parent->children.items[index] : NULL;
    const bool may_add = survey->adds_columns || (parent == survey->root && survey->always_adds &&
                                                  bytes_equal(name, bytes_of(survey->always_adds)));
    if (index != NAME_UNKNOWN || !may_add ||
        (parent == survey->root && name_role(name) != NAME_COLUMN))
        return OK;
    return add_new(survey, parent, lexer_trim(name), out, err);
}

static Status set_form(Survey *survey, Shape *shape, TypeKind form, Error *err)
{
    Shape *child;
    shape->form = form;
    if (form == TYPE_LIST)
        TRY(add_new(survey, shape, bytes_of("element"), &child, err));
    if (form == TYPE_MAP) {
        TRY(add_new(survey, shape, bytes_of("key"), &child, err));
        TRY(add_new(survey, shape, bytes_of("value"), &child, err));
    }
    return OK;
}

static Status declare(Survey *survey, Shape *shape, const Type *type, Error *err)
{
    if (!type_is_nested(type)) {
        shape->declared = *type;
        return OK;
    }
    if (!shape->field && !shape->form)
        TRY(set_form(survey, shape, type->kind, err));
    // Polars saves a map as a list of keys and values.
    if (shape->form == TYPE_MAP && type->kind == TYPE_LIST && type->fields[0].type.field_count == 2)
        type = &type->fields[0].type;
    else if (shape->form != type->kind)
        return OK;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        Shape *child = shape->form == TYPE_LIST ? shape->children.items[0] : NULL;
        if (shape->form == TYPE_MAP)
            child = shape->children.items[i];
        if (shape->form == TYPE_STRUCT)
            TRY(find_member(survey, shape, bytes_of(field->name), i, &child, err));
        if (child)
            TRY(declare(survey, child, &field->type, err));
    }
    return OK;
}

static Status visit(Survey *survey, Shape *shape, const Datum *datum, Error *err);

static Status located(const Survey *survey, const Shape *shape, Status status, Error *err)
{
    if (status != OK)
        error_prefix(err, "%s %" PRId64 "%s%s", survey->line_word, survey->line,
                     shape->depth ? ", column " : "", shape->path);
    return status;
}

static Status visit_members(Survey *survey, Shape *shape, const Datum *parent, Error *err)
{
    size_t position = 0;
    for (const Datum *member = parent + 1; member < datum_end(parent); member = datum_end(member)) {
        Shape *child = NULL;
        if (shape->form == TYPE_LIST)
            child = shape->children.items[0];
        else
            TRY(located(survey, shape,
                        find_member(survey, shape, member->name, position++, &child, err), err));
        if (child)
            TRY(visit(survey, child, member, err));
    }
    return OK;
}

static Status visit_nested(Survey *survey, Shape *shape, const Datum *datum, Error *err)
{
    if (shape->form != TYPE_MAP) {
        const DatumKind kind = shape->form == TYPE_LIST ? DATUM_ARRAY : DATUM_OBJECT;
        return datum->kind == kind ? visit_members(survey, shape, datum, err) : OK;
    }
    DatumEntries entries;
    const Datum *key, *value;
    for (bool is_map = datum_entries_open(datum, &entries);
         is_map && datum_entries_next(&entries, &key, &value);) {
        TRY(visit(survey, shape->children.items[0], key, err));
        TRY(visit(survey, shape->children.items[1], value, err));
    }
    return OK;
}

static Status visit_known(Survey *survey, Shape *shape, const Datum *datum, Error *err)
{
    if (!shape->form) {
        if (!datum_is_nested(datum))
            infer_note(survey, shape, datum);
        return OK;
    }
    TRY(located(survey, shape,
                json_unwrap(&shape->parser, survey->spelling, survey->arena, &datum, err), err));
    return visit_nested(survey, shape, datum, err);
}

static Status visit_new(Survey *survey, Shape *shape, const Datum *datum, Error *err)
{
    const TypeKind form = datum->kind == DATUM_OBJECT  ? TYPE_STRUCT
                          : datum->kind == DATUM_ARRAY ? TYPE_LIST
                                                       : TYPE_UNKNOWN;
    if (form && !shape->form && !shape->has_primitives)
        TRY(located(survey, shape, set_form(survey, shape, form, err), err));
    if (form != shape->form && shape->form != TYPE_MAP) {
        error_set(err, "%s has no type in common with the %s before it", datum_show(datum).text,
                  shape->form == TYPE_STRUCT ? "objects"
                  : shape->form == TYPE_LIST ? "arrays"
                                             : "plain values");
        return located(survey, shape, ERR_INVALID, err);
    }
    if (form)
        return visit_nested(survey, shape, datum, err);
    if (infer_is_total(shape, datum)) {
        error_set(err, "%s looks like the start of a row of totals; remove it",
                  datum_show(datum).text);
        return located(survey, shape, ERR_INVALID, err);
    }
    shape->has_primitives = true;
    infer_note(survey, shape, datum);
    return OK;
}

static Status visit(Survey *survey, Shape *shape, const Datum *datum, Error *err)
{
    if (datum->kind == DATUM_NULL || datum->kind == DATUM_UNCHANGED)
        return OK;
    return (shape->field ? visit_known : visit_new)(survey, shape, datum, err);
}

static Status take_row(void *context, const Datum *row, int64_t line, Error *err)
{
    Survey *survey = context;
    survey->line = line;
    if (!survey->first_line && !bytes_equal(row->name, bytes_of("-D")) &&
        !bytes_equal(row->name, bytes_of("-U")))
        survey->first_line = line;
    return visit_members(survey, survey->root, row, err);
}

static Status take_columns(void *context, const Type *columns, Error *err)
{
    Survey *survey = context;
    return declare(survey, survey->root, columns, err);
}

static void survey_close(void *handle)
{
    Survey *survey = handle;
    for (size_t i = 0; i < survey->shapes.count; i++)
        buffer_free(&survey->shapes.items[i]->reader.scratch);
    buffer_free(&survey->scratch);
}

Survey *survey_open(const Type *table, const Spelling *spelling, const char *line_word,
                    bool adds_columns, Arena *arena)
{
    Survey *survey = ARENA_NEW(arena, Survey);
    *survey = (Survey){
        .arena = arena, .spelling = spelling, .line_word = line_word, .adds_columns = adds_columns};
    survey->root = add_shape(survey, NULL, bytes_of(""), NULL);
    add_table_fields(survey, survey->root, table);
    arena_defer(arena, survey_close, survey);
    return survey;
}

RowSink survey_sink(Survey *survey)
{
    return (RowSink){.take = take_row, .declare = take_columns, .context = survey};
}

bool survey_end_pass(Survey *survey)
{
    bool again = false;
    for (size_t i = 0; i < survey->shapes.count; i++)
        again |= survey->shapes.items[i]->reader.wants_habits;
    for (size_t i = 0; again && i < survey->shapes.count; i++) {
        Shape *shape = survey->shapes.items[i];
        shape->reader.knows_habits = true;
        shape->reader.wants_habits = false;
        shape->facts = (Facts){0};
    }
    return again;
}

unsigned survey_habits(const Survey *survey, const Field *field)
{
    for (size_t i = 0; i < survey->shapes.count; i++) {
        if (survey->shapes.items[i]->field == field)
            return survey->shapes.items[i]->reader.habits;
    }
    return 0;
}
