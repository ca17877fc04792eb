// A folder of Parquet files, whose subfolders may be named COLUMN=VALUE.
#include "storage/formats/source.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/formats/used_names.h"
#include "storage/parquet/reader.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define NULL_PARTITION "__HIVE_DEFAULT_PARTITION__"

typedef struct Folder {
    const SourceQuery *query;
    Arena *arena;
    SourceTable *source;
    Strings partition_by;
    Type *types; // One for each file.
} Folder;

// ---- Files and partitions ----

// Read as a plain folder, such a table would show rows that it has deleted.
static const char *format_betrayed_by(const char *relative)
{
    if (strstr(relative, "/_delta_log/"))
        return "a Delta table";
    if (strstr(relative, "/.hoodie/"))
        return "a Hudi table";
    if (strstr(relative, "/snapshot/snapshot-"))
        return "a Paimon table";
    if (strstr(relative, "/_spark_metadata/"))
        return "the output of a Spark stream";
    if (strstr(relative, "/delete_delta_") || text_ends_with(relative, "/_orc_acid_version"))
        return "a transactional Hive table";
    return strstr(relative, ".metadata.json") ? "an Iceberg table" : NULL;
}

static bool is_hidden(const char *relative)
{
    for (const char *slash = relative; slash; slash = strchr(slash + 1, '/')) {
        const size_t length = strcspn(slash + 1, "/");
        const bool is_partition = slash[1 + length] && memchr(slash + 1, '=', length);
        if (slash[1] == '.' || (slash[1] == '_' && !is_partition))
            return true;
    }
    return false;
}

// A percent sign that starts no escape stands for itself.
static Status unescape(Bytes text, Arena *arena, const char **out, Error *err)
{
    SCOPED(buffer_free) Buffer plain = {0};
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] == '%' && text.size - at > 2 &&
            hex_decode(bytes_at(text.data + at + 1, 2), &plain))
            at += 2;
        else
            buffer_append_byte(&plain, text.data[at]);
    }
    *out = arena_string(arena, buffer_bytes(&plain));
    if (strlen(*out) != plain.size || !utf8_valid(buffer_bytes(&plain)))
        return FAIL(err, ERR_UNSUPPORTED, "a folder's name is not text in UTF-8");
    return OK;
}

static void note_partition_column(Folder *folder, const char *name)
{
    for (size_t i = 0; i < folder->partition_by.count; i++)
        if (text_equal(folder->partition_by.items[i], name))
            return;
    VEC_PUSH(folder->arena, folder->partition_by, name);
}

static Status read_partition(Folder *folder, SourceFile *file, Error *err)
{
    const char *step = file->path + strlen(folder->query->location) + 1;
    for (const char *end; (end = strchr(step, '/')); step = end + 1) {
        const char *equals = memchr(step, '=', (size_t)(end - step)), *name, *value;
        if (!equals || equals == step)
            continue;
        TRY(unescape(bytes_at(step, (size_t)(equals - step)), folder->arena, &name, err));
        TRY(unescape(bytes_at(equals + 1, (size_t)(end - equals - 1)), folder->arena, &value, err));
        if (properties_get(&file->partition, name))
            return FAIL(err, ERR_UNSUPPORTED, "its folders give %.200s twice", name);
        note_partition_column(folder, name);
        if (!text_equal(value, NULL_PARTITION))
            VEC_PUSH(folder->arena, file->partition, (Property){name, value});
    }
    return OK;
}

static Status add_object(void *context, const ObjectInfo *object, Error *err)
{
    Folder *folder = context;
    const char *relative = object->location + strlen(folder->query->location);
    const char *format = format_betrayed_by(relative);
    if (format)
        return FAIL(err, ERR_INVALID, "%s shows that this is %s, and no plain folder",
                    object->location, format);
    if (!object->size || is_hidden(relative))
        return OK;
    if (!utf8_valid(bytes_of(relative)))
        return FAIL(err, ERR_UNSUPPORTED, "the name of %s is not in UTF-8", object->location);
    VEC_PUSH(folder->arena, folder->source->files,
             (SourceFile){.path = arena_strdup(folder->arena, object->location),
                          .size = object->size,
                          .modified_ms = object->modified_ms,
                          .end = SOURCE_LIVE});
    return OK;
}

// Numbers only where all are spelled as numbers print, so that 007 keeps its zeros.
static Type infer_partition_type(const SourceTable *source, const char *name)
{
    Type type = {.kind = TYPE_UNKNOWN};
    for (size_t i = 0; i < source->files.count; i++) {
        const char *text = properties_get(&source->files.items[i].partition, name);
        char printed[24];
        int64_t number;
        if (!text)
            continue;
        if (!text_to_int64(bytes_of(text), &number) ||
            snprintf(printed, sizeof printed, "%" PRId64, number) < 0 || !text_equal(printed, text))
            return (Type){.kind = TYPE_STRING};
        type.kind = MAX(type.kind, number == (int32_t)number ? TYPE_INT : TYPE_LONG);
    }
    return type.kind == TYPE_UNKNOWN ? (Type){.kind = TYPE_STRING} : type;
}

static Status partition_type(const Folder *folder, const char *name, Type *out, Error *err)
{
    const SourceQuery *query = folder->query;
    const char *asked = properties_get(&query->partition_types, name);
    if (asked)
        return type_parse(asked, out, err);
    *out = infer_partition_type(folder->source, name);
    const Field *had = query->table ? source_field(&query->table->schema->type, name) : NULL;
    if (had && (had->type.kind != TYPE_INT || out->kind != TYPE_LONG))
        *out = had->type;
    return OK;
}

// ---- One schema for all files ----

static Status merge_type(Type *all, const Type *one, Arena *arena, Error *err);

// The fields of `all` are changed in place: they are the first file's, or were made here.
static Status merge_fields(Type *all, const Type *one, Arena *arena, Error *err)
{
    Field *fields = (Field *)all->fields;
    size_t matched = 0;
    for (size_t i = 0; i < all->field_count; i++) {
        const bool is_in_place =
            i < one->field_count && text_equal(one->fields[i].name, fields[i].name);
        const Field *other = is_in_place ? &one->fields[i] : source_field(one, fields[i].name);
        fields[i].required &= other && other->required;
        if (!other)
            continue;
        matched++;
        if (fields[i].id == SOURCE_NO_ID)
            fields[i].id = other->id;
        TRY_WITH(merge_type(&fields[i].type, &other->type, arena, err), err, "column %.200s",
                 other->name);
    }
    for (size_t i = 0; i < one->field_count && matched < one->field_count; i++) {
        Field added = one->fields[i];
        added.required = false;
        if (!source_field(all, added.name))
            *all = type_with_fields(all, &added, 1, arena);
    }
    return OK;
}

static Status merge_type(Type *all, const Type *one, Arena *arena, Error *err)
{
    if (type_is_nested(all) && all->kind == one->kind)
        return merge_fields(all, one, arena, err);
    if (source_type_widens(all, one))
        *all = *one;
    else if (!source_type_widens(one, all))
        return FAIL(err, ERR_UNSUPPORTED, "it is %s here, and %s in another file",
                    type_name(one).text, type_name(all).text);
    return OK;
}

// A table's columns stay as wide as they were, and one in format v2 cannot have a type for nulls.
static void fit_to_table(Type *all, const Type *table, int32_t format_version)
{
    Field *fields = (Field *)all->fields;
    size_t kept = 0;
    for (size_t i = 0; i < all->field_count; i++) {
        Field field = fields[i];
        const Field *had = source_field(table, field.name);
        if (had && type_is_nested(&field.type))
            fit_to_table(&field.type, &had->type, format_version);
        else if (had && !type_is_nested(&had->type) && source_type_widens(&field.type, &had->type))
            field.type = had->type;
        if (field.type.kind != TYPE_UNKNOWN || all->kind != TYPE_STRUCT || format_version > 2)
            fields[kept++] = field;
    }
    all->field_count = kept;
}

static bool has_unknown(const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++)
        if (has_unknown(&type->fields[i].type))
            return true;
    return type->kind == TYPE_UNKNOWN;
}

static Status read_type(void *context, size_t index, Arena *arena, Error *err)
{
    const Folder *folder = context;
    const SourceFile *file = &folder->source->files.items[index];
    SCOPED(arena_release) Arena scratch = {0};
    const ParquetFile *parquet;
    TRY(parquet_open(folder->query->store, file->path, file->size, &scratch, &parquet, err));
    return parquet_stored_schema(parquet, arena, &folder->types[index], err);
}

static Status read_layout(Folder *folder, SourceLayout *out, Error *err)
{
    SourceTable *source = folder->source;
    const Metadata *table = folder->query->table;
    Arena *arena = folder->arena;
    folder->types = ARENA_ARRAY(arena, Type, source->files.count);
    TRY(source_for_each(source->files.count, read_type, folder, arena, err));
    for (size_t i = 0; i < source->files.count; i++) // PyIceberg reads such a file only in v3.
        source->needs_v3 |= has_unknown(&folder->types[i]);
    Type all = folder->types[0];
    for (size_t i = 1; i < source->files.count; i++)
        TRY_WITH(merge_fields(&all, &folder->types[i], arena, err), err, "%s",
                 source->files.items[i].path);
    if (table)
        fit_to_table(&all, &table->schema->type, table->format_version);
    const Properties *asked = &folder->query->partition_types;
    size_t used = 0;
    for (size_t i = 0; i < folder->partition_by.count; i++) {
        Field field = {.id = SOURCE_NO_ID, .name = folder->partition_by.items[i]};
        if (source_field(&all, field.name))
            continue;
        used += properties_get(asked, field.name) != NULL;
        TRY_WITH(partition_type(folder, field.name, &field.type, err), err, "column %.200s",
                 field.name);
        all = type_with_fields(&all, &field, 1, arena);
    }
    if (used < asked->count)
        return FAIL(err, ERR_INVALID,
                    "partition-types may name only columns that folders give and files lack");
    *out = (SourceLayout){all, all, folder->partition_by};
    return OK;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const SourceFile *)a)->path, ((const SourceFile *)b)->path);
}

Status hive_read(const SourceQuery *query, Arena *arena, SourceTable *out, Error *err)
{
    *out = (SourceTable){.is_flat = true, .reuses_names = true};
    Folder folder = {.query = query, .arena = arena, .source = out};
    TRY(store_list(query->store, query->location, add_object, &folder, err));
    if (!out->files.count)
        return FAIL(err, ERR_INVALID, "%s is no folder with data files", query->location);
    VEC_SORT(out->files, by_path);
    SourceLayout *layout = ARENA_NEW(arena, SourceLayout);
    SourceVersion version = {.number = query->known, .layout = layout};
    for (size_t i = 0; i < out->files.count; i++) {
        SourceFile *file = &out->files.items[i];
        TRY_WITH(read_partition(&folder, file, err), err, "%s", file->path);
        version.number = MAX(version.number, file->modified_ms);
    }
    VEC_PUSH(arena, out->versions, version);
    out->identity = used_names_digest(out, arena);
    return read_layout(&folder, layout, err);
}
