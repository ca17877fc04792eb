#include "storage/formats/mirror_schema.h"

#include "storage/column/column_json.h"
#include "storage/column/value_text.h"
#include "storage/text/names.h"

#include "base/map.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>

#define UNMAPPED_FORBIDS " ,;{}()\n\t=" // Delta allows these in names only under column mapping.
#define FIRST_DAY (-719162)             // Of the years 1 to 9999, which every reader can parse.
#define LAST_DAY 2932896
#define DAY_MICROS INT64_C(86400000000)

// NULL for decimals, nested types and those that Delta lacks.
static const char *delta_name_of(TypeKind kind)
{
    static const char *const names[TYPE_MAP + 1] = {[TYPE_BOOLEAN] = "boolean",
                                                    [TYPE_INT] = "integer",
                                                    [TYPE_LONG] = "long",
                                                    [TYPE_FLOAT] = "float",
                                                    [TYPE_DOUBLE] = "double",
                                                    [TYPE_DATE] = "date",
                                                    [TYPE_TIMESTAMPTZ] = "timestamp",
                                                    [TYPE_TIMESTAMP] = "timestamp_ntz",
                                                    [TYPE_STRING] = "string",
                                                    [TYPE_FIXED] = "binary",
                                                    [TYPE_BINARY] = "binary"};
    return names[kind];
}

static Status check_names(const Type *type, unsigned *features, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer folded = {0};
    Map seen = {0};
    for (size_t i = 0; i < type->field_count; i++, folded.size = 0) {
        const char *name = type->fields[i].name;
        name_fold_case(bytes_of(name), &folded);
        const Bytes key = arena_copy(&scratch, buffer_bytes(&folded));
        const Field *twin = map_get(&seen, key);
        if (twin)
            return FAIL(err, ERR_UNSUPPORTED,
                        "Delta cannot tell the columns %.200s and %.200s apart", twin->name, name);
        map_put(&seen, key, &type->fields[i], &scratch);
        if (strpbrk(name, UNMAPPED_FORBIDS))
            *features |= FEATURE_MAPPING;
    }
    return OK;
}

static Status check_type(const Type *root, const Type *type, unsigned *features, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    if (type->kind == TYPE_STRUCT && !type->field_count)
        return FAIL(err, ERR_UNSUPPORTED, "Delta has no table or struct without columns");
    TRY(check_names(type, features, err));
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        const TypeKind kind = field->type.kind;
        if (type_is_nested(&field->type))
            TRY(check_type(root, &field->type, features, err));
        else if (kind != TYPE_DECIMAL && !delta_name_of(kind))
            return FAIL(err, ERR_UNSUPPORTED, "column %.200s is of type %s, which Delta lacks",
                        type_path(root, field->id, &scratch), type_name(&field->type).text);
        if (kind == TYPE_TIMESTAMP)
            *features |= FEATURE_NAIVE_TIMESTAMPS;
    }
    return OK;
}

Status mirror_schema_check(const Type *type, unsigned *features, Error *err)
{
    return check_type(type, type, features, err);
}

static void write_physical_name(Buffer *out, const MirrorSchema *schema, const Field *field)
{
    if (schema->is_mapped)
        buffer_printf(out, "\"col_%d_%.8s\"", field->id, schema->table_uuid);
    else
        json_write_string(out, bytes_of(field->name));
}

static const char *nullable(const Field *field)
{
    return field->required ? "false" : "true";
}

static void write_type(Buffer *out, const MirrorSchema *schema, const Type *type);

static void write_struct(Buffer *out, const MirrorSchema *schema, const Type *type)
{
    buffer_append_text(out, "{\"type\":\"struct\",\"fields\":[");
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        buffer_append_text(out, i ? ",{\"name\":" : "{\"name\":");
        json_write_string(out, bytes_of(field->name));
        buffer_append_text(out, ",\"type\":");
        write_type(out, schema, &field->type);
        buffer_printf(out, ",\"nullable\":%s,\"metadata\":{", nullable(field));
        if (schema->is_mapped) {
            buffer_printf(
                out,
                "\"delta.columnMapping.id\":%d,\"delta.columnMapping.physicalName\":", field->id);
            write_physical_name(out, schema, field);
        }
        buffer_append_text(out, "}}");
    }
    buffer_append_text(out, "]}");
}

static void write_type(Buffer *out, const MirrorSchema *schema, const Type *type)
{
    if (type->kind == TYPE_STRUCT) {
        write_struct(out, schema, type);
    } else if (type->kind == TYPE_LIST) {
        buffer_append_text(out, "{\"type\":\"array\",\"elementType\":");
        write_type(out, schema, &type->fields[0].type);
        buffer_printf(out, ",\"containsNull\":%s}", nullable(&type->fields[0]));
    } else if (type->kind == TYPE_MAP) {
        buffer_append_text(out, "{\"type\":\"map\",\"keyType\":");
        write_type(out, schema, &type->fields[0].type);
        buffer_append_text(out, ",\"valueType\":");
        write_type(out, schema, &type->fields[1].type);
        buffer_printf(out, ",\"valueContainsNull\":%s}", nullable(&type->fields[1]));
    } else if (type->kind == TYPE_DECIMAL) {
        buffer_printf(out, "\"decimal(%d,%d)\"", type->precision, type->scale);
    } else {
        buffer_printf(out, "\"%s\"", delta_name_of(type->kind));
    }
}

const char *mirror_schema_text(const MirrorSchema *schema, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    write_struct(&text, schema, schema->type);
    return arena_string(arena, buffer_bytes(&text));
}

// ---- Statistics ----

typedef enum Statistic {
    STATISTIC_MIN,
    STATISTIC_MAX,
    STATISTIC_NULLS,
} Statistic;

// Iceberg's bounds leave NaN out, and Delta's readers take it for the greatest number.
static bool is_usable(const Type *type, const ColumnMetrics *metrics, Value bound)
{
    switch (type->kind) {
    case TYPE_INT:
    case TYPE_LONG:
    case TYPE_DECIMAL:
        return true;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return metrics->nan_count == 0 && isfinite(bound.real);
    case TYPE_DATE:
        return bound.integer >= FIRST_DAY && bound.integer <= LAST_DAY;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ: // Spark adds a millisecond to a maximum.
        return bound.integer >= FIRST_DAY * DAY_MICROS && bound.integer < LAST_DAY * DAY_MICROS;
    case TYPE_STRING:
        return utf8_valid(bound.bytes);
    default:
        return false;
    }
}

static bool write_statistic(Buffer *out, const Type *type, const ColumnMetrics *metrics,
                            Statistic which)
{
    if (which == STATISTIC_NULLS) {
        buffer_printf(out, "%" PRId64, metrics->null_count);
        return true;
    }
    const Bytes bytes = which == STATISTIC_MIN ? metrics->lower : metrics->upper;
    Value bound;
    Error unused;
    if (!bytes.data || value_from_binary(type, bytes, &bound, &unused) != OK ||
        !is_usable(type, metrics, bound))
        return false;
    // SQL takes the two zeros for equal, and delta-rs does not when it skips files.
    if ((type->kind == TYPE_FLOAT || type->kind == TYPE_DOUBLE) && bound.real == 0)
        bound.real = which == STATISTIC_MIN ? -0.0 : 0.0;
    (type->kind == TYPE_DECIMAL ? value_format : value_write_json)(out, type, bound);
    return true;
}

// Counts that leave out rows, such as those whose struct is null, would hide nulls. And delta-rs's
// pyarrow engine takes bounds without a count of nulls to mean that there are none.
static const ColumnMetrics *metrics_of(const ContentFile *file, const Field *field)
{
    const ColumnMetrics *metrics =
        type_is_nested(&field->type) ? NULL : content_file_metrics(file, field->id);
    return metrics && metrics->null_count >= 0 &&
                   (metrics->value_count < 0 || metrics->value_count == file->record_count)
               ? metrics
               : NULL;
}

// False if the object has no members.
static bool write_statistics(Buffer *out, const MirrorSchema *schema, const Type *type,
                             const ContentFile *file, Statistic which)
{
    buffer_append_byte(out, '{');
    const size_t start = out->size;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        const ColumnMetrics *metrics = metrics_of(file, field);
        const size_t before = out->size;
        buffer_append_text(out, before > start ? "," : "");
        write_physical_name(out, schema, field);
        buffer_append_byte(out, ':');
        if (field->type.kind == TYPE_STRUCT
                ? !write_statistics(out, schema, &field->type, file, which)
                : !metrics || !write_statistic(out, &field->type, metrics, which))
            out->size = before;
    }
    buffer_append_byte(out, '}');
    return out->size > start + 1;
}

const char *mirror_schema_stats(const MirrorSchema *schema, const ContentFile *file, Arena *arena)
{
    static const char *const members[] = {"minValues", "maxValues", "nullCount"};
    SCOPED(buffer_free) Buffer text = {0};
    // Iceberg promises no bound to be a value of the file.
    buffer_printf(&text, "{\"numRecords\":%" PRId64 ",\"tightBounds\":false", file->record_count);
    for (Statistic which = 0; which < COUNT_OF(members); which++) {
        buffer_printf(&text, ",\"%s\":", members[which]);
        write_statistics(&text, schema, schema->type, file, which);
    }
    buffer_append_byte(&text, '}');
    return arena_string(arena, buffer_bytes(&text));
}
