#include "storage/formats/mirror_fit.h"

#include "base/text.h"
#include "storage/parquet/reader.h"
#include "storage/text/names.h"

#include <inttypes.h>

typedef struct Fitting {
    const TableView *view;
    const ContentFile *file;
    bool is_mapped;
    Arena *arena;
} Fitting;

static Status refuse(const Fitting *fitting, const Field *field, const char *why, Error *err)
{
    return FAIL(err, ERR_UNSUPPORTED, "column %.200s %s",
                type_path(&fitting->view->schema->type, field->id, fitting->arena), why);
}

static const NameMapping *mapping_below(const NameMapping *mapping, const Field *column)
{
    const MappedField *mapped = mapping ? name_mapping_find(mapping, column->name) : NULL;
    return mapped ? &mapped->children : NULL;
}

// The column that Iceberg reads for the field, or NULL. It is mostly at `guess`.
static const Field *column_for(const Field *field, const Type *stored, size_t guess,
                               const NameMapping *mapping)
{
    for (size_t i = 0; i < stored->field_count; i++) {
        const Field *column = &stored->fields[(guess + i) % stored->field_count];
        if (column->id == field->id)
            return column;
    }
    for (size_t i = 0; mapping && i < stored->field_count; i++) {
        const Field *column = &stored->fields[(guess + i) % stored->field_count];
        const MappedField *mapped =
            column->id < 0 ? name_mapping_find(mapping, column->name) : NULL;
        if (mapped && mapped->field_id == field->id)
            return column;
    }
    return NULL;
}

// Delta reads null for a field that the file lacks.
static Status fit_absent(const Fitting *fitting, const Field *field, Error *err)
{
    const ContentFile *file = fitting->file;
    const PartitionSpec *spec = metadata_spec(fitting->view->metadata, file->spec_id);
    for (size_t i = 0; spec && i < spec->fields.count; i++) {
        const PartitionField *part = &spec->fields.items[i];
        if (part->transform.kind == TRANSFORM_IDENTITY && file->partition[i].kind != VALUE_NULL &&
            (part->source_id == field->id || type_find(&field->type, part->source_id)))
            return refuse(fitting, field, "has its value only in the manifest's partition", err);
    }
    if (field->initial_default)
        return refuse(fitting, field, "is absent and has a default, which Delta lacks", err);
    return field->required ? refuse(fitting, field, "is absent and required", err) : OK;
}

static Status fit_field(const Fitting *fitting, const Field *field, const Field *column,
                        const NameMapping *mapping, Error *err);

// Spark matches names in any case.
static Status check_strays(const Fitting *fitting, const Type *type, const Type *stored,
                           const bool *is_read, Error *err)
{
    NameIndex names = {.arena = fitting->arena};
    for (size_t i = 0; i < stored->field_count; i++) {
        while (!is_read[i] && names.count < type->field_count)
            names_add(&names, bytes_of(type->fields[names.count].name));
        if (!is_read[i] &&
            names_search(&names, bytes_of(stored->fields[i].name), 0) != NAME_UNKNOWN)
            return FAIL(err, ERR_CONFLICT, "a column that was dropped has a name in use");
    }
    return OK;
}

static Status fit_struct(const Fitting *fitting, const Field *parent, const Type *type,
                         const Type *stored, const NameMapping *mapping, Error *err)
{
    bool *is_read = ARENA_ARRAY(fitting->arena, bool, stored->field_count), has_any = false;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i], *column = column_for(field, stored, i, mapping);
        if (!column) {
            TRY(fit_absent(fitting, field, err));
            continue;
        }
        has_any = is_read[column - stored->fields] = true;
        if (fitting->is_mapped && column->id != field->id)
            return refuse(fitting, field, "has no field id, which Delta's column mapping needs",
                          err);
        if (!fitting->is_mapped && !text_equal(column->name, field->name))
            return FAIL(err, ERR_CONFLICT, "a column has been renamed");
        TRY(fit_field(fitting, field, column, mapping, err));
    }
    if (parent && !has_any) // delta-rs fails on it, and Spark has read it as a null struct.
        return refuse(fitting, parent, "has none of its present fields", err);
    return fitting->is_mapped ? OK : check_strays(fitting, type, stored, is_read, err);
}

static Status fit_field(const Fitting *fitting, const Field *field, const Field *column,
                        const NameMapping *mapping, Error *err)
{
    const Type *type = &field->type, *stored = &column->type;
    const TypeName wanted = type_name(type), found = type_name(stored);
    if (!text_equal(wanted.text, found.text))
        return refuse(
            fitting, field,
            arena_printf(fitting->arena, "is stored as %s, and not as %s", found.text, wanted.text),
            err);
    const NameMapping *below = type_is_nested(type) ? mapping_below(mapping, column) : NULL;
    if (type->kind == TYPE_STRUCT)
        return fit_struct(fitting, field, type, stored, below, err);
    for (size_t i = 0; i < type->field_count; i++)
        TRY(fit_field(fitting, &type->fields[i], &stored->fields[i], below, err));
    return OK;
}

static Status fit_file(const Fitting *fitting, const ParquetFile *parquet, const Type *stored,
                       Error *err)
{
    const TableView *view = fitting->view;
    if (parquet_row_count(parquet) != fitting->file->record_count)
        return FAIL(err, ERR_UNSUPPORTED, "it has %" PRId64 " rows, and its manifest says %" PRId64,
                    parquet_row_count(parquet), fitting->file->record_count);
    const Projection projection = {.type = &view->schema->type, .mapping = view->mapping};
    bool has_ids = false;
    for (size_t i = 0; i < stored->field_count; i++)
        has_ids |= stored->fields[i].id >= 0;
    TRY(projection_check(&projection, has_ids, err));
    return fit_struct(fitting, NULL, projection.type, stored, view->mapping, err);
}

Status mirror_fit(const TableView *view, const ContentFile *file, bool is_mapped, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    if (file->format != FORMAT_PARQUET || file->key_metadata.size)
        return FAIL(err, ERR_UNSUPPORTED, "%s: it is %s", file->path,
                    file->key_metadata.size ? "encrypted" : "not a Parquet file");
    const ParquetFile *parquet;
    Type stored;
    TRY(parquet_open(view->storage.store, file->path, file->size, &scratch, &parquet, err));
    TRY(parquet_stored_schema(parquet, &scratch, &stored, err));
    TRY_WITH(fit_file(&(Fitting){view, file, is_mapped, &scratch}, parquet, &stored, err), err,
             "%s", file->path);
    return OK;
}
