#include "storage/index/key.h"

#include <assert.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A type's name, less what a promotion can change without changing a value.
static void append_normal_type(Buffer *out, const Type *type)
{
    if (type->kind == TYPE_DECIMAL)
        buffer_printf(out, "decimal(*,%d)", type->scale);
    else
        buffer_append_text(out, type->kind == TYPE_INT ? "long" : type_name(type).text);
}

static bool has_default(const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++)
        if (type->fields[i].initial_default || has_default(&type->fields[i].type))
            return true;
    return false;
}

// `value` is a default of the whole field, or NULL. The type may have only part of a struct.
static void append_default(Buffer *out, const Type *type, const Column *value)
{
    if (!value || column_is_null(value, 0)) {
        buffer_append_byte(out, '-');
    } else if (type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < type->field_count; i++) {
            buffer_append_byte(out, '.');
            append_default(out, &type->fields[i].type, column_find(value, type->fields[i].id));
        }
    } else {
        SCOPED(buffer_free) Buffer bytes = {0};
        value_append_key(&bytes, column_get(value, 0));
        for (size_t i = 0; i < bytes.size; i++)
            buffer_printf(out, "%02x", bytes.data[i]);
    }
}

// A file that lacks a field takes its value from these, and two catalog refs may each have given
// the same id to a field of their own.
static void append_defaults(Buffer *out, const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        buffer_printf(out, "(%d=", field->id);
        append_default(out, &field->type, field->initial_default);
        append_defaults(out, &field->type);
        buffer_append_byte(out, ')');
    }
}

static Status spec_of_fields(const Metadata *metadata, const Schema *schema, const int32_t *ids,
                             size_t count, bool nullable, Arena *arena, KeySpec *out, Error *err)
{
    *out = (KeySpec){.nullable = nullable,
                     .seed = XXH3_64bits(metadata->uuid, strlen(metadata->uuid))};
    SCOPED(buffer_free) Buffer signature = {0};
    for (size_t i = 0; i < count; i++) {
        const Field *field = type_find_in_structs(&schema->type, ids[i]);
        if (!field || value_kind_of(&field->type) == VALUE_NULL)
            return FAIL(err, ERR_INVALID, "field %d cannot be part of a key", ids[i]);
        VEC_PUSH(arena, out->fields, field);
        buffer_printf(&signature, "%s%d:", i ? " " : "", field->id);
        append_normal_type(&signature, &field->type);
    }
    out->type = type_select(&schema->type, ids, count, arena);
    buffer_append_text(&signature, nullable ? "?" : "");
    if (has_default(&out->type))
        append_defaults(&signature, &out->type);
    out->wide = nullable || out->fields.count > 1 ||
                value_kind_of(&out->fields.items[0]->type) != VALUE_INTEGER;
    out->signature = arena_string(arena, buffer_bytes(&signature));
    return OK;
}

Status key_spec_of(const Metadata *metadata, const Schema *schema, Arena *arena, KeySpec *out,
                   Error *err)
{
    if (!schema->key_ids.count)
        return FAIL(err, ERR_INVALID, "the table has no key: its schema has no identifier fields");
    return spec_of_fields(metadata, schema, schema->key_ids.items, schema->key_ids.count, false,
                          arena, out, err);
}

Status key_spec_of_view(const TableView *view, Arena *arena, KeySpec *out, Error *err)
{
    return view->indexed ? spec_of_fields(view->metadata, view->schema, &view->indexed->id, 1, true,
                                          arena, out, err)
                         : key_spec_of(view->metadata, view->schema, arena, out, err);
}

const Column *key_rows_present(const KeySpec *key, const Column *batch, Arena *arena,
                               const uint32_t **out_slots)
{
    uint32_t *slots = ARENA_ARRAY(arena, uint32_t, batch->count);
    size_t count = batch->count;
    for (uint32_t slot = 0; slot < count; slot++)
        slots[slot] = slot;
    for (size_t i = 0; !key->nullable && i < key->fields.count; i++) {
        const Column *part = column_find(batch, key->fields.items[i]->id);
        if (!part->null_count)
            continue;
        size_t kept = 0;
        for (size_t j = 0; j < count; j++) {
            if (!column_is_null(part, slots[j]))
                slots[kept++] = slots[j];
        }
        count = kept;
    }
    *out_slots = slots;
    if (count == batch->count)
        return batch;
    Column *present = column_in(arena, batch->type);
    column_append_slots(present, batch, slots, count);
    return present;
}

// Spreads neighbouring keys over the top bits. Every step can be undone, so no two keys collide.
static uint64_t scatter(uint64_t key)
{
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    return key ^ key >> 31;
}

void key_hash_rows(const KeySpec *key, const Column *batch, KeyHash *out)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Column **columns = ARENA_ARRAY(&scratch, const Column *, key->fields.count);
    for (size_t i = 0; i < key->fields.count; i++) {
        columns[i] = column_find(batch, key->fields.items[i]->id);
        assert(columns[i] && (key->nullable || !columns[i]->null_count));
    }
    SCOPED(buffer_free) Buffer parts = {0};
    for (size_t row = 0; row < batch->count; row++) {
        if (!key->wide) {
            const uint64_t integer = (uint64_t)column_get(columns[0], row).integer;
            out[row] = (KeyHash){.high = scatter(integer ^ key->seed)};
            continue;
        }
        if (column_is_null(columns[0], row)) { // Spread out, so that no lookup wades through them.
            out[row] = (KeyHash){.high = scatter(row ^ key->seed), .low = 1};
            continue;
        }
        // Stored segments depend on these bytes: if they change, so must SEGMENT_VERSION.
        parts.size = 0;
        for (size_t i = 0; i < key->fields.count; i++)
            value_append_key(&parts, column_get(columns[i], row));
        const XXH128_hash_t hash = XXH3_128bits_withSeed(parts.data, parts.size, key->seed);
        out[row] = (KeyHash){.high = hash.high64, .low = hash.low64};
    }
}
