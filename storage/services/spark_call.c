#include "storage/services/spark_call.h"

#include "base/text.h"
#include "storage/column/calendar.h"
#include "storage/column/value_text.h"

#include <ctype.h>

#define HOUR_MICROS (DAY_MICROS / 24)
#define LAST_YEAR 9998 // So that a range's end still has four digits.

// The text is UTF-8.
static void append_string(Buffer *out, Bytes text)
{
    buffer_append_byte(out, '\'');
    for (size_t at = 0; at < text.size;) {
        uint32_t code = 0xfffd;
        const size_t size = utf8_decode(bytes_at(text.data + at, text.size - at), &code);
        const bool starts_comment = code == '-' && at && text.data[at - 1] == '-';
        at += size + !size;
        if (code && code < 0x80 && !starts_comment &&
            (isalnum((int)code) || strchr(" _.,()=<>+-:`", (int)code)))
            buffer_append_byte(out, (uint8_t)code);
        else if (code < 0x10000)
            buffer_printf(out, "\\u%04x", code);
        else
            buffer_printf(out, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    }
    buffer_append_byte(out, '\'');
}

static void append_name(Buffer *out, const char *name)
{
    buffer_append_byte(out, '`');
    for (; *name; name++)
        buffer_append(out, *name == '`' ? "``" : name, *name == '`' ? 2 : 1);
    buffer_append_byte(out, '`');
}

static void append_column(Buffer *out, const Type *type, int32_t field_id)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->id != field_id && !type_find_in_structs(&field->type, field_id))
            continue;
        append_name(out, field->name);
        if (field->id != field_id) {
            buffer_append_byte(out, '.');
            append_column(out, &field->type, field_id);
        }
    }
}

static bool is_usual_day(int64_t days)
{
    return days >= calendar_days((CivilDate){1, 1, 1}) &&
           days <= calendar_days((CivilDate){LAST_YEAR + 1, 1, 1});
}

// False for a value that Spark has no exact literal for.
static bool append_literal(Buffer *out, const Type *type, Value value)
{
    const char *word = "", *suffix = "";
    switch (type->kind) {
    case TYPE_STRING:
        append_string(out, value.bytes);
        return utf8_valid(value.bytes);
    case TYPE_BOOLEAN:
    case TYPE_INT:
        break;
    case TYPE_LONG:
    case TYPE_DECIMAL:
        suffix = type->kind == TYPE_LONG ? "L" : "BD";
        break;
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        if (!is_usual_day(floor_divide(value.integer, type->kind == TYPE_DATE ? 1 : DAY_MICROS)))
            return false;
        word = type->kind == TYPE_DATE        ? "DATE '"
               : type->kind == TYPE_TIMESTAMP ? "TIMESTAMP_NTZ '"
                                              : "TIMESTAMP '";
        suffix = "'";
        break;
    default:
        return false;
    }
    buffer_append_text(out, word);
    value_format(out, type, value);
    buffer_append_text(out, suffix);
    return true;
}

// The first moment of a year, month, day or hour, as a value of the source. `number` has 32 bits.
static bool append_start(Buffer *out, TransformKind kind, const Type *source, int64_t number)
{
    const int64_t months = kind == TRANSFORM_YEAR ? number * 12 : number;
    const int64_t days = kind == TRANSFORM_HOUR ? floor_divide(number, 24)
                         : kind == TRANSFORM_DAY
                             ? number
                             : calendar_days((CivilDate){1970 + floor_divide(months, 12),
                                                         (int)floor_modulo(months, 12) + 1, 1});
    if (!is_usual_day(days))
        return false;
    const int64_t micros = kind == TRANSFORM_HOUR ? number * HOUR_MICROS : days * DAY_MICROS;
    return append_literal(out, source, value_integer(source->kind == TYPE_DATE ? days : micros));
}

static bool append_condition(Buffer *out, const SparkCall *call, const PartitionField *field,
                             Value value)
{
    const Type *columns = &call->metadata->schema->type;
    const Field *source = type_find_in_structs(columns, field->source_id);
    const TransformKind kind = field->transform.kind;
    if (!source || kind == TRANSFORM_UNKNOWN)
        return false;
    const bool calls =
        value.kind != VALUE_NULL && (kind == TRANSFORM_BUCKET || kind == TRANSFORM_TRUNCATE);
    if (calls) {
        append_name(out, call->name.items[0]);
        buffer_printf(out, ".system.%s(%d, ", kind == TRANSFORM_BUCKET ? "bucket" : "truncate",
                      field->transform.parameter);
    }
    append_column(out, columns, source->id);
    if (value.kind == VALUE_NULL) {
        buffer_append_text(out, " IS NULL");
        return true;
    }
    if (calls || kind == TRANSFORM_IDENTITY) {
        const Type result = transform_result_type(field->transform, &source->type);
        buffer_append_text(out, calls ? ") = " : " = ");
        return append_literal(out, &result, value);
    }
    buffer_append_text(out, " >= ");
    if (value.integer != (int32_t)value.integer ||
        !append_start(out, kind, &source->type, value.integer))
        return false;
    buffer_append_text(out, " AND ");
    append_column(out, columns, source->id);
    buffer_append_text(out, " < ");
    return append_start(out, kind, &source->type, value.integer + 1);
}

static bool append_filter(Buffer *out, const SparkCall *call)
{
    const PartitionSpec *spec = call->metadata->spec;
    for (size_t i = 0; i < spec->fields.count; i++) {
        if (spec->fields.items[i].transform.kind == TRANSFORM_VOID)
            continue;
        buffer_append_text(out, out->size ? " AND " : "");
        if (!append_condition(out, call, &spec->fields.items[i], call->member->partition[i]))
            return false;
    }
    return true;
}

// One that is not the table's own sort order has plain columns only.
static void append_order(Buffer *out, const SparkCall *call)
{
    const Ordering *ordering = call->ordering;
    buffer_append_text(out, ordering->is_zorder ? "zorder(" : "");
    for (size_t i = 0; i < ordering->placement.parts.count; i++) {
        const PlacementPart *part = &ordering->placement.parts.items[i];
        buffer_append_text(out, i ? ", " : "");
        append_column(out, &call->metadata->schema->type, part->source->id);
        if (!ordering->is_zorder)
            buffer_printf(out, " %s NULLS %s", part->descending ? "DESC" : "ASC",
                          part->nulls_first ? "FIRST" : "LAST");
    }
    buffer_append_text(out, ordering->is_zorder ? ")" : "");
}

static void append_argument(Buffer *out, const char *name, const Buffer *text)
{
    if (!text->size)
        return;
    buffer_printf(out, "%s => ", name);
    append_string(out, buffer_bytes(text));
    buffer_append_text(out, ", ");
}

const char *spark_call_sql(const SparkCall *call, Arena *arena)
{
    SCOPED(buffer_free) Buffer sql = {0}, table = {0}, filter = {0}, order = {0};
    if (!append_filter(&filter, call))
        return NULL;
    for (size_t i = 0; i < call->name.count; i++) {
        buffer_append_text(&table, i ? "." : "");
        append_name(&table, call->name.items[i]);
    }
    if (call->ordering && call->ordering->placement.sort_order_id < 0)
        append_order(&order, call);

    buffer_append_text(&sql, "CALL ");
    append_name(&sql, call->name.items[0]);
    buffer_append_text(&sql, ".system.rewrite_data_files(");
    append_argument(&sql, "table", &table);
    append_argument(&sql, "where", &filter);
    append_argument(&sql, "sort_order", &order);
    buffer_printf(&sql, "strategy => '%s', options => map('rewrite-all', 'true'))",
                  call->ordering ? "sort" : "binpack");
    return arena_string(arena, buffer_bytes(&sql));
}
