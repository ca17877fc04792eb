#include "storage/column/column_json.h"

#include "base/json.h"
#include "storage/column/value_text.h"

#include <math.h>

void value_write_json(Buffer *out, const Type *type, Value value)
{
    if (type->kind == TYPE_STRING) {
        json_write_string(out, value.bytes);
        return;
    }
    const bool bare = type->kind == TYPE_BOOLEAN || type->kind == TYPE_INT ||
                      type->kind == TYPE_LONG || (value.kind == VALUE_REAL && isfinite(value.real));
    buffer_append_text(out, bare ? "" : "\"");
    value_format(out, type, value);
    buffer_append_text(out, bare ? "" : "\"");
}

static void write_elements(Buffer *out, const Column *parent, size_t child, size_t slot)
{
    const uint32_t *offsets = column_offsets(parent) + slot;
    buffer_append_byte(out, '[');
    for (size_t i = offsets[0]; i < offsets[1]; i++) {
        buffer_append_text(out, i > offsets[0] ? "," : "");
        column_write_json(out, &parent->children[child], i);
    }
    buffer_append_byte(out, ']');
}

static void write_struct(Buffer *out, const Column *column, size_t slot)
{
    buffer_append_byte(out, '{');
    for (size_t i = 0; i < column->type->field_count; i++) {
        buffer_append_text(out, i ? "," : "");
        json_write_string(out, bytes_of(column->type->fields[i].name));
        buffer_append_byte(out, ':');
        column_write_json(out, &column->children[i], slot);
    }
    buffer_append_byte(out, '}');
}

void column_write_json(Buffer *out, const Column *column, size_t slot)
{
    const TypeKind kind = column->type->kind;
    if (kind == TYPE_UNKNOWN || column_is_null(column, slot)) {
        buffer_append_text(out, "null");
    } else if (kind == TYPE_STRUCT) {
        write_struct(out, column, slot);
    } else if (kind == TYPE_LIST) {
        write_elements(out, column, 0, slot);
    } else if (kind == TYPE_MAP) {
        buffer_append_text(out, "{\"keys\":");
        write_elements(out, column, 0, slot);
        buffer_append_text(out, ",\"values\":");
        write_elements(out, column, 1, slot);
        buffer_append_byte(out, '}');
    } else {
        value_write_json(out, column->type, column_get(column, slot));
    }
}
