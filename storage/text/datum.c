#include "storage/text/datum.h"

#include "base/json.h"
#include "base/text.h"
#include "storage/column/column_json.h"
#include "storage/text/numeral.h"

#include <stdio.h>

#define SHOWN_SIZE_MAX 100

static void write_datum(Buffer *out, const Datum *datum);

static void write_members(Buffer *out, const Datum *parent)
{
    const bool named = parent->kind == DATUM_OBJECT;
    buffer_append_byte(out, named ? '{' : '[');
    for (const Datum *member = parent + 1;
         member < datum_end(parent) && out->size <= SHOWN_SIZE_MAX; member = datum_end(member)) {
        buffer_append_text(out, member > parent + 1 ? "," : "");
        if (named) {
            json_write_string(out, utf8_prefix(member->name, SHOWN_SIZE_MAX));
            buffer_append_byte(out, ':');
        }
        write_datum(out, member);
    }
    buffer_append_byte(out, named ? '}' : ']');
}

static void write_datum(Buffer *out, const Datum *datum)
{
    if (datum_is_nested(datum))
        write_members(out, datum);
    else if (datum_is_text(datum))
        json_write_string(out, utf8_prefix(datum->text, SHOWN_SIZE_MAX));
    else if (datum->kind == DATUM_STORED)
        column_write_json(out, datum->column, datum->slot);
    else
        buffer_append_bytes(out, datum->kind == DATUM_NULL ? bytes_of("null") : datum->text);
}

DatumShown datum_show(const Datum *datum)
{
    SCOPED(buffer_free) Buffer text = {0};
    write_datum(&text, datum);
    const char *whole = buffer_string(&text);
    size_t size = MIN(text.size, SHOWN_SIZE_MAX);
    while ((whole[size] & 0xc0) == 0x80)
        size--;
    DatumShown shown;
    snprintf(shown.text, sizeof shown.text, "%.*s%s", (int)size, whole,
             size < text.size ? "..." : "");
    return shown;
}

size_t datum_count(const Datum *parent)
{
    size_t count = 0;
    for (const Datum *member = parent + 1; member < datum_end(parent); member = datum_end(member))
        count++;
    return count;
}

const Datum *datum_find_named(const Datum *object, Bytes name)
{
    if (!object || object->kind != DATUM_OBJECT)
        return NULL;
    for (const Datum *member = object + 1; member < datum_end(object); member = datum_end(member)) {
        if (bytes_equal(member->name, name))
            return member;
    }
    return NULL;
}

bool datum_to_int64(const Datum *datum, int64_t *out)
{
    if (!datum || datum->kind != DATUM_STORED) {
        Numeral numeral;
        Value value;
        if (text_to_int64(datum_text(datum), out))
            return true;
        const bool is_whole = datum && datum->kind == DATUM_NUMBER &&
                              numeral_read(datum->text, '.', &numeral) &&
                              numeral_value(&numeral, &(Type){.kind = TYPE_LONG}, &value);
        *out = is_whole ? value.integer : 0;
        return is_whole;
    }
    const TypeKind kind = datum->column->type->kind;
    *out = kind == TYPE_LONG ? column_get(datum->column, datum->slot).integer : 0;
    return kind == TYPE_LONG;
}

// The members of an array of two, or of an object that has just these two names.
static bool split_pair(const Datum *pair, const char *first_name, const char *second_name,
                       const Datum **first, const Datum **second)
{
    if (datum_count(pair) != 2)
        return false;
    const Datum *left = pair + 1, *right = datum_end(left);
    const bool named = pair->kind == DATUM_OBJECT;
    const bool reversed = named && !text_is_word(left->name, first_name);
    *first = reversed ? right : left;
    *second = reversed ? left : right;
    return !named ||
           (text_is_word((*first)->name, first_name) && text_is_word((*second)->name, second_name));
}

bool datum_entries_open(const Datum *map, DatumEntries *out)
{
    const Datum *keys, *values;
    *out =
        (DatumEntries){.next = map + 1, .end = datum_end(map), .named = map->kind == DATUM_OBJECT};
    if (out->named && split_pair(map, "keys", "values", &keys, &values) &&
        keys->kind == DATUM_ARRAY && values->kind == DATUM_ARRAY) {
        *out = (DatumEntries){.next = keys + 1, .end = datum_end(keys), .next_value = values + 1};
        return datum_count(keys) == datum_count(values);
    }
    for (const Datum *pair = out->next; !out->named && pair < out->end; pair = datum_end(pair)) {
        if (!split_pair(pair, "key", "value", &keys, &values))
            return false;
    }
    return datum_is_nested(map);
}

bool datum_entries_next(DatumEntries *entries, const Datum **key, const Datum **value)
{
    const Datum *member = entries->next;
    if (member == entries->end)
        return false;
    entries->next = datum_end(member);
    if (entries->named) {
        entries->name = (Datum){.kind = DATUM_STRING, .span = 1, .text = member->name};
        *key = &entries->name;
        *value = member;
        return true;
    }
    if (!entries->next_value)
        return split_pair(member, "key", "value", key, value);
    *key = member;
    *value = entries->next_value;
    entries->next_value = datum_end(*value);
    return true;
}

void datum_tree_free(DatumTree *tree)
{
    buffer_free(&tree->datums);
    arena_release(&tree->blocks);
    *tree = (DatumTree){0};
}

static void free_tree(void *tree)
{
    datum_tree_free(tree);
}

void datum_tree_tie(DatumTree *tree, Arena *arena)
{
    arena_defer(arena, free_tree, tree);
}

void datum_tree_grow(DatumTree *tree, size_t text_size)
{
    tree->block_size = MAX(2 * tree->block_size, text_size + 1024);
    tree->block = arena_alloc(&tree->blocks, tree->block_size, 1);
    tree->block_used = 0;
}

Status datum_tree_check(const DatumTree *tree, size_t size, Error *err)
{
    if (size > ROW_SIZE_MAX)
        return FAIL(err, ERR_TOO_LARGE, "a row is longer than %zu MB, or a quote is not closed",
                    ROW_SIZE_MAX >> 20);
    if (datum_tree_count(tree) > ROW_VALUES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "a row has more than %d values", ROW_VALUES_MAX);
    return OK;
}

static void add_elements(DatumTree *tree, const Column *column, size_t slot)
{
    const bool is_map = column->type->kind == TYPE_MAP;
    const uint32_t *offsets = column_offsets(column) + slot;
    for (size_t i = offsets[0]; i < offsets[1] && datum_tree_count(tree) <= ROW_VALUES_MAX; i++) {
        const size_t pair = datum_tree_count(tree);
        if (is_map)
            datum_tree_add(tree, DATUM_ARRAY, bytes_of(""));
        datum_tree_add_slot(tree, &column->children[0], i, bytes_of(""));
        if (is_map) {
            datum_tree_add_slot(tree, &column->children[1], i, bytes_of(""));
            datum_tree_end(tree, pair);
        }
    }
}

void datum_tree_add_slot(DatumTree *tree, const Column *column, size_t slot, Bytes name)
{
    const Type *type = column->type;
    const size_t index = datum_tree_count(tree);
    Datum *datum = datum_tree_add(tree, DATUM_NULL, name);
    if (type->kind == TYPE_UNKNOWN || column_is_null(column, slot))
        return;
    if (type_is_nested(type)) {
        datum->kind = type->kind == TYPE_STRUCT ? DATUM_OBJECT : DATUM_ARRAY;
        for (size_t i = 0; type->kind == TYPE_STRUCT && i < type->field_count; i++)
            datum_tree_add_slot(tree, &column->children[i], slot, bytes_of(type->fields[i].name));
        if (type->kind != TYPE_STRUCT)
            add_elements(tree, column, slot);
        datum_tree_end(tree, index);
        return;
    }
    const Value text = type->kind == TYPE_STRING ? column_get(column, slot) : value_null();
    if (text.kind == VALUE_BYTES && utf8_valid(text.bytes)) {
        datum->kind = DATUM_STRING;
        datum->text = text.bytes;
    } else {
        datum->kind = DATUM_STORED;
        datum->column = column;
        datum->slot = slot;
    }
}
