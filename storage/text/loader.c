#include "storage/text/loader.h"

#include "base/text.h"
#include "storage/text/json_rows.h"
#include "storage/text/lexer.h"
#include "storage/text/names.h"

#include <inttypes.h>

// A short row can ask for much memory: each {} in a list fills every field of its struct.
#define COLLECTION_SIZE_MAX ((size_t)128 << 20)
#define ELEMENTS_BETWEEN_CHECKS 256
#define PADDING_UNCHECKED 1024
#define PADDED_ROWS_SIZE_MAX ((size_t)512 << 20)

// A field, with the column that it fills.
typedef struct Binding {
    const Field *field;
    const struct Binding *parent;
    Column *column;
    size_t width;
    bool holds_key; // It is part of the key, or a struct around one.
    struct Binding *children;
    NameIndex names;       // Of a struct's fields.
    const Datum **members; // What the current row has for each of them.
    JsonParser *parser;
    ValueReader reader;
} Binding;

struct Loader {
    LoaderOptions options;
    Arena *arena;
    Field row_field;
    Binding root;
    LoadedRows loaded;
    int64_t line;
    const Datum *operation;
    Datum row_name;
    bool removes;   // The current row is -U or -D.
    size_t padding; // What the defaults and the `fixed` nulls of an empty row take.
    const char *stranger;
    Buffer map_keys, map_key_list;
};

static void append_path(Buffer *out, const Binding *binding)
{
    if (!binding->parent)
        return;
    append_path(out, binding->parent);
    buffer_printf(out, "%s%s", out->size ? "." : "", binding->field->name);
}

// Names the place of an error. `member` is the name, in the body, of a part of the binding.
static Status located(const Loader *loader, const Binding *binding, const Datum *member,
                      Status status, Error *err)
{
    SCOPED(buffer_free) Buffer path = {0};
    append_path(&path, binding);
    if (member)
        buffer_printf(&path, "%s%.*s", path.size ? "." : "", BYTES_SHOWN(member->name));
    error_prefix(err, "%s %" PRId64 ", column %.400s", loader->options.line_word, loader->line,
                 buffer_string(&path));
    return status;
}

#define REFUSE(loader, binding, member, err, ...)                                                  \
    (error_set((err), __VA_ARGS__), located((loader), (binding), (member), ERR_INVALID, (err)))

// `datum` is NULL when the row leaves the field out.
static Status load_null(Loader *loader, Binding *binding, const Datum *datum, bool sparse,
                        Error *err)
{
    if (binding->holds_key || (binding->field->required && !sparse)) {
        const char *what = binding->holds_key ? "the key" : "a required value";
        if (datum && datum->kind != DATUM_NULL)
            return REFUSE(loader, binding, NULL, err, "%s is null: %s", what,
                          datum_show(datum).text);
        return REFUSE(loader, binding, NULL, err, "%s is %s", what, datum ? "null" : "missing");
    }
    column_append_nulls(binding->column, 1);
    return OK;
}

// column_append(), without the calls that it makes for each value.
static inline void append_value(const Binding *binding, const Value *value)
{
    Column *column = binding->column;
    if (value->kind == VALUE_BYTES && !binding->width) {
        buffer_append_bytes(&column->values, value->bytes);
        buffer_append_le32(&column->offsets, (uint32_t)column->values.size);
    } else if (value->kind != VALUE_BYTES && binding->width == sizeof(int64_t)) {
        buffer_append(&column->values, &value->integer, sizeof(int64_t));
    } else {
        column_append(column, *value);
        return;
    }
    if (column->valid.size)
        buffer_append_byte(&column->valid, 1);
    column->count++;
}

static Status load_primitive(Loader *loader, Binding *binding, const Datum *datum, bool sparse,
                             Error *err)
{
    const LoaderOptions *options = &loader->options;
    ValueReader *reader = &binding->reader;
    Value value;
    Status status = spelling_read(reader, &binding->field->type, datum, &value, err);
    if (status != OK && reader->wants_habits) {
        TRY(options->find_habits(options->context, binding->field, &reader->habits, err));
        reader->knows_habits = true;
        reader->wants_habits = false;
        status = spelling_read(reader, &binding->field->type, datum, &value, err);
    }
    if (status != OK)
        return located(loader, binding, NULL, status, err);
    if (value.kind == VALUE_NULL)
        return load_null(loader, binding, datum, sparse, err);
    append_value(binding, &value);
    return OK;
}

static Status load(Loader *loader, Binding *binding, const Datum *datum, bool sparse, Error *err);

static Status place_stranger(Loader *loader, Binding *binding, const Datum *member, size_t index,
                             Error *err)
{
    const NameRole role = binding->parent ? NAME_COLUMN : name_role(member->name);
    if (index == NAME_AMBIGUOUS)
        return REFUSE(loader, binding, member, err,
                      "the name of %s fits several columns that differ only in case",
                      datum_show(member).text);
    if (role == NAME_OPERATION && loader->operation)
        return REFUSE(loader, binding, member, err, "given twice, the second time as %s",
                      datum_show(member).text);
    if (role == NAME_OPERATION)
        loader->operation = member;
    if (role != NAME_COLUMN || loader->options.ignores_others)
        return OK;
    return REFUSE(loader, binding, member, err,
                  "the table has no such column for %s; evolve=true would add it",
                  datum_show(member).text);
}

static Status place_members(Loader *loader, Binding *binding, const Datum *object, Error *err)
{
    const size_t count = binding->field->type.field_count;
    memset(binding->members, 0, count * sizeof *binding->members);
    size_t position = 0;
    for (const Datum *member = object + 1; member < datum_end(object); member = datum_end(member)) {
        const size_t index = names_find(&binding->names, member->name, position++);
        if (index >= count)
            TRY(place_stranger(loader, binding, member, index, err));
        else if (binding->members[index])
            return REFUSE(loader, binding, member, err, "given twice, as %s and as %s",
                          datum_show(binding->members[index]).text, datum_show(member).text);
        else
            binding->members[index] = member;
    }
    return OK;
}

static Status load_members(Loader *loader, Binding *binding, bool sparse, Error *err)
{
    for (size_t i = 0; i < binding->field->type.field_count; i++) {
        Binding *child = &binding->children[i];
        if (binding->members[i] && binding->members[i]->kind == DATUM_UNCHANGED) {
            buffer_append_le32(&loader->loaded.unchanged->values, (uint32_t)i);
            TRY(load_null(loader, child, NULL, true, err));
        } else if (binding->members[i]) {
            TRY(load(loader, child, binding->members[i], sparse, err));
        } else if (child->field->write_default && !sparse && !child->holds_key) {
            column_append_range(child->column, child->field->write_default, 0, 1);
        } else {
            TRY(load_null(loader, child, NULL, sparse, err));
        }
    }
    column_end_slot(binding->column);
    return OK;
}

// A collection is written whole, even in a sparse row.
static Status load_element(Loader *loader, Binding *binding, const Datum *datum, Error *err)
{
    TRY(load(loader, binding, datum, false, err));
    if ((binding->column->count % ELEMENTS_BETWEEN_CHECKS &&
         loader->padding <= PADDING_UNCHECKED) ||
        column_size(binding->column) <= COLLECTION_SIZE_MAX)
        return OK;
    error_set(err, "the values take more than %zu MB", COLLECTION_SIZE_MAX >> 20);
    return located(loader, binding, NULL, ERR_TOO_LARGE, err);
}

static int compare_keys(const void *a, const void *b)
{
    return bytes_compare(*(const Bytes *)a, *(const Bytes *)b);
}

static bool has_repeated_key(Loader *loader, const Column *keys, size_t first)
{
    const size_t count = keys->count - first;
    loader->map_keys.size = 0;
    Bytes *list = (Bytes *)(void *)buffer_reserve(&loader->map_key_list, count * sizeof *list);
    for (size_t i = 0; i < count; i++) {
        const size_t start = loader->map_keys.size;
        column_append_key(&loader->map_keys, keys, first + i);
        list[i].size = loader->map_keys.size - start;
    }
    for (size_t i = 0, start = 0; i < count; start += list[i++].size)
        list[i].data = loader->map_keys.data + start;
    sort_items(list, count, sizeof *list, compare_keys);
    for (size_t i = 1; i < count; i++) {
        if (bytes_equal(list[i - 1], list[i]))
            return true;
    }
    return false;
}

static Status load_map(Loader *loader, Binding *binding, const Datum *datum, Error *err)
{
    DatumEntries entries;
    if (!datum_entries_open(datum, &entries))
        return REFUSE(loader, binding, NULL, err,
                      "%s is not of type map: expected an object, a list of pairs, or as many "
                      "\"keys\" as \"values\"",
                      datum_show(datum).text);
    const Column *keys = binding->children[0].column;
    const size_t first = keys->count;
    for (const Datum *key, *value; datum_entries_next(&entries, &key, &value);) {
        TRY(load_element(loader, &binding->children[0], key, err));
        TRY(load_element(loader, &binding->children[1], value, err));
    }
    if (has_repeated_key(loader, keys, first))
        return REFUSE(loader, binding, NULL, err, "%s has a key twice", datum_show(datum).text);
    column_end_slot(binding->column);
    return OK;
}

static Status load_nested(Loader *loader, Binding *binding, const Datum *datum, bool sparse,
                          Error *err)
{
    const Type *type = &binding->field->type;
    const Status status =
        json_unwrap(&binding->parser, loader->options.spelling, loader->arena, &datum, err);
    if (status != OK)
        return located(loader, binding, NULL, status, err);
    if (datum->kind == DATUM_NULL)
        return load_null(loader, binding, datum, sparse, err);
    if (type->kind == TYPE_MAP)
        return load_map(loader, binding, datum, err);
    const bool is_struct = type->kind == TYPE_STRUCT;
    if (datum->kind != (is_struct ? DATUM_OBJECT : DATUM_ARRAY))
        return REFUSE(loader, binding, NULL, err, "%s is not of type %s: expected %s",
                      datum_show(datum).text, type_name(type).text,
                      is_struct ? "an object" : "an array");
    if (is_struct) {
        TRY(place_members(loader, binding, datum, err));
        const bool is_whole = loader->options.whole_structs && !loader->removes;
        return load_members(loader, binding, sparse && !is_whole, err);
    }
    for (const Datum *element = datum + 1; element < datum_end(datum); element = datum_end(element))
        TRY(load_element(loader, &binding->children[0], element, err));
    column_end_slot(binding->column);
    return OK;
}

static Status load(Loader *loader, Binding *binding, const Datum *datum, bool sparse, Error *err)
{
    return type_is_nested(&binding->field->type)
               ? load_nested(loader, binding, datum, sparse, err)
               : load_primitive(loader, binding, datum, sparse, err);
}

static Status read_operation(Loader *loader, uint8_t *out, bool *out_removes, Error *err)
{
    static const char *const names[] = {"+I", "-U", "+U", "-D"};
    const Datum *datum = loader->operation;
    if (!datum || datum->kind == DATUM_NULL || (datum_is_text(datum) && !datum->text.size))
        return OK;
    for (size_t i = 0; datum_is_text(datum) && i < COUNT_OF(names); i++) {
        if (text_is_word(lexer_trim(datum->text), names[i])) {
            *out = (uint8_t)(i + 1);
            *out_removes = names[i][0] == '-';
            return OK;
        }
    }
    return REFUSE(loader, &loader->root, datum, err, "%s is not +I, -U, +U or -D",
                  datum_show(datum).text);
}

static Status take_row(void *context, const Datum *row, int64_t line, Error *err)
{
    Loader *loader = context;
    loader->line = line;
    loader->row_name = (Datum){.kind = DATUM_STRING, .span = 1, .text = row->name};
    loader->operation = row->name.size ? &loader->row_name : NULL;
    loader->removes = false;
    uint8_t operation = 0;
    TRY(place_members(loader, &loader->root, row, err));
    TRY(read_operation(loader, &operation, &loader->removes, err));
    TRY(load_members(loader, &loader->root, loader->removes || loader->options.sparse, err));
    // One step of a reader can bring thousands of empty rows.
    if (loader->padding > PADDING_UNCHECKED &&
        column_size(loader->loaded.rows) > PADDED_ROWS_SIZE_MAX) {
        error_set(err, "nulls and defaults take more than %zu MB", PADDED_ROWS_SIZE_MAX >> 20);
        return located(loader, &loader->root, NULL, ERR_TOO_LARGE, err);
    }
    buffer_append_byte(&loader->loaded.ops, operation);
    buffer_append_le64(&loader->loaded.lines, (uint64_t)line);
    Column *unchanged = loader->loaded.unchanged;
    if (unchanged) {
        buffer_append_le32(&unchanged->offsets, (uint32_t)unchanged->values.size);
        column_add_slots(unchanged, NULL, 1);
    }
    return OK;
}

// Text that is valid as a whole is valid in each slot if none starts within a character.
static bool holds_utf8(const Column *column)
{
    const uint32_t *offsets = column_offsets(column);
    for (size_t i = 0; i < column->count; i++) {
        if (offsets[i] < column->values.size && (column->values.data[offsets[i]] & 0xc0) == 0x80)
            return false;
    }
    return utf8_valid(buffer_bytes(&column->values));
}

static bool fits_as_it_is(const Binding *binding, const Column *column)
{
    const Type *type = &binding->field->type;
    if (type_is_nested(type) || type->kind == TYPE_UNKNOWN || type->kind != column->type->kind ||
        !text_equal(type_name(type).text, type_name(column->type).text))
        return false;
    if (column->null_count && (binding->holds_key || binding->field->required))
        return false;
    return type->kind != TYPE_STRING || holds_utf8(column);
}

static bool take_batch(void *context, const Column *batch, int64_t line)
{
    Loader *loader = context;
    Binding *root = &loader->root;
    const size_t count = root->field->type.field_count;
    if (batch->type->field_count != count || loader->loaded.unchanged ||
        loader->options.spelling->null_text)
        return false;
    SCOPED(arena_release) Arena scratch = {0};
    const Column **given = ARENA_ARRAY(&scratch, const Column *, count);
    for (size_t i = 0; i < count; i++) {
        const size_t index = names_find(&root->names, bytes_of(batch->type->fields[i].name), i);
        if (index >= count || given[index] ||
            !fits_as_it_is(&root->children[index], &batch->children[i]))
            return false;
        given[index] = &batch->children[i];
    }
    for (size_t i = 0; i < count; i++)
        column_append_range(root->children[i].column, given[i], 0, batch->count);
    column_add_slots(root->column, NULL, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        loader->line = line + (int64_t)i;
        buffer_append_byte(&loader->loaded.ops, 0);
        buffer_append_le64(&loader->loaded.lines, (uint64_t)loader->line);
    }
    return true;
}

static Status take_columns(void *context, const Type *columns, Error *err)
{
    (void)err;
    Loader *loader = context;
    for (size_t i = 0; i < columns->field_count && !loader->stranger; i++) {
        const Bytes name = bytes_of(columns->fields[i].name);
        if (!loader->options.ignores_others && name_role(name) == NAME_COLUMN &&
            names_find(&loader->root.names, name, i) == NAME_UNKNOWN)
            loader->stranger = arena_string(loader->arena, name);
    }
    return OK;
}

static void free_scratch(void *buffer)
{
    buffer_free(buffer);
}

static void attach(Loader *loader, Binding *binding)
{
    Arena *arena = loader->arena;
    const Type *type = &binding->field->type;
    binding->width = type_width(type);
    const Column *given = binding->field->write_default;
    loader->padding += given ? column_size(given) : type->kind == TYPE_FIXED ? binding->width : 0;
    binding->reader.spelling = loader->options.spelling;
    arena_defer(arena, free_scratch, &binding->reader.scratch);
    for (size_t i = 0; binding->parent && i < loader->options.key_count; i++)
        binding->holds_key |= loader->options.key_ids[i] == binding->field->id;
    if (!type_is_nested(type))
        return;

    binding->names.arena = arena;
    binding->children = ARENA_ARRAY(arena, Binding, type->field_count);
    binding->members = ARENA_ARRAY(arena, const Datum *, type->field_count);
    for (size_t i = 0; i < type->field_count; i++) {
        Binding *child = &binding->children[i];
        *child = (Binding){
            .field = &type->fields[i], .parent = binding, .column = &binding->column->children[i]};
        names_add(&binding->names, bytes_of(child->field->name));
        attach(loader, child);
        binding->holds_key |= child->holds_key;
    }
}

static void loader_close(void *handle)
{
    Loader *loader = handle;
    buffer_free(&loader->loaded.ops);
    buffer_free(&loader->loaded.lines);
    buffer_free(&loader->map_keys);
    buffer_free(&loader->map_key_list);
}

// Freeing a column reads its type, and the caller's may be gone by then.
static Type copy_type(const Type *type, Arena *arena)
{
    Type copy = *type;
    Field *fields = type->field_count ? ARENA_ARRAY(arena, Field, type->field_count) : NULL;
    for (size_t i = 0; i < type->field_count; i++) {
        fields[i] = type->fields[i];
        fields[i].type = copy_type(&type->fields[i].type, arena);
    }
    copy.fields = fields;
    return copy;
}

Loader *loader_open(const LoaderOptions *options, Arena *arena)
{
    Loader *loader = ARENA_NEW(arena, Loader);
    Type *batch_type = ARENA_NEW(arena, Type);
    *batch_type = copy_type(options->type, arena);
    *loader = (Loader){.options = *options,
                       .arena = arena,
                       .row_field = {.type = *options->type},
                       .loaded.rows = column_in(arena, batch_type)};
    loader->root = (Binding){.field = &loader->row_field, .column = loader->loaded.rows};
    static const Type binary = {.kind = TYPE_BINARY};
    if (options->notes_unchanged)
        loader->loaded.unchanged = column_in(arena, &binary);
    attach(loader, &loader->root);
    arena_defer(arena, loader_close, loader);
    return loader;
}

RowSink loader_sink(Loader *loader)
{
    return (RowSink){
        .take = take_row, .declare = take_columns, .take_batch = take_batch, .context = loader};
}

const LoadedRows *loader_rows(const Loader *loader)
{
    return &loader->loaded;
}

const char *loader_idle_stranger(const Loader *loader)
{
    return loader->line ? NULL : loader->stranger;
}

void loader_clear(Loader *loader)
{
    column_clear(loader->loaded.rows);
    if (loader->loaded.unchanged)
        column_clear(loader->loaded.unchanged);
    loader->loaded.ops.size = loader->loaded.lines.size = 0;
}
