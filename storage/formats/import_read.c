// Decides which versions of a source can be taken, and reads the footers that they need.
#include "storage/formats/import.h"

#include "base/text.h"
#include "storage/formats/used_names.h"
#include "storage/parquet/summary.h"
#include "storage/puffin/puffin.h"

#include <inttypes.h>

#define CUT_BOUND_SIZE_MIN 12 // No writer cuts a bound shorter.

static const struct {
    const char *name;
    SourceReader *read;
} formats[] = {{"delta", delta_read},
               {"hive", hive_read},
               {"hudi", hudi_read},
               {"hudi-read-optimized", hudi_read_optimized},
               {"paimon", paimon_read}};

typedef struct Reading {
    Store *store;
    const TableView *view; // Or NULL.
    Import *import;
    NameMapping mapping;
    bool requires_more; // Than the table does, so the files that it has are checked again.
    bool *is_lost;      // For each file: only older versions have it, and it cannot be taken.
} Reading;

// ---- Is the table still the source's? ----

static Status read_known(const TableView *view, int64_t *out, Error *err)
{
    const char *text =
        view->snapshot ? properties_get(&view->snapshot->summary, IMPORT_VERSION_KEY) : NULL;
    if (text && text_to_int64(bytes_of(text), out))
        return OK;
    return FAIL(err, ERR_CONFLICT,
                "the table has been written to since its last import, which another would undo");
}

static Status check_same_source(Import *import, const TableView *view, int64_t known, Arena *arena,
                                Error *err)
{
    const SourceTable *source = &import->source;
    const char *identity = properties_get(&view->snapshot->summary, IMPORT_IDENTITY_KEY);
    const int64_t newest = source->versions.items[source->versions.count - 1].number;
    if (source->reuses_names)
        return used_names_check(source, view, known, identity, arena, &import->retired, err);
    if (!source->is_flat && !text_equal(source->identity, identity))
        return FAIL(err, ERR_CONFLICT, "another table has taken the source's place");
    if (!source->is_flat && newest < known)
        return FAIL(err, ERR_CONFLICT,
                    "the source ends at version %" PRId64 ", and the table has %" PRId64, newest,
                    known);
    return OK;
}

static bool is_unchanged(const SourceTable *source, const TableView *view)
{
    for (size_t i = 0; i < source->files.count; i++)
        if (!fileset_find(view->files, source->files.items[i].path))
            return false;
    return view->files->totals.data_files == (int64_t)source->files.count &&
           text_equal(source->identity,
                      properties_get(&view->snapshot->summary, IMPORT_IDENTITY_KEY));
}

// ---- Schemas ----

// What would otherwise fail only in the commit, with earlier versions written.
static Status check_partitioning(const SourceLayout *layout, Error *err)
{
    const Strings *names = &layout->partition_by;
    for (size_t i = 0; i < names->count; i++) {
        if (type_is_nested(&source_field(&layout->stored, names->items[i])->type))
            return FAIL(err, ERR_UNSUPPORTED, "partition column %.200s is nested", names->items[i]);
        for (size_t at = 0; at < i; at++)
            if (text_equal(names->items[at], names->items[i]))
                return FAIL(err, ERR_CORRUPT, "it is partitioned by %.200s twice", names->items[i]);
    }
    return OK;
}

static Status number_version(const Reading *reading, Numbering *numbering, Strings key,
                             size_t version, Error *err)
{
    Import *import = reading->import;
    const Metadata *table = reading->view ? reading->view->metadata : NULL;
    const SourceLayout *layout = import->source.versions.items[version].layout;
    const Numbered **schemas = import->schemas, *next = schemas[version + 1];
    if (next && next->layout == layout) {
        schemas[version] = next;
        return OK;
    }
    Numbered *numbered = ARENA_NEW(numbering->arena, Numbered);
    const Schema *keyed = next ? next->schema : table ? table->schema : NULL;
    TRY(numbering_apply(numbering, layout, keyed, next ? (Strings){0} : key, numbered, err));
    TRY(check_partitioning(layout, err));
    if (table)
        TRY(schema_check_version(numbered->schema, table->format_version, err));
    const Type *type = &numbered->schema->type;
    for (size_t i = version + 1; schemas[i]; i++)
        if (schemas[i] != schemas[i - 1])
            TRY(source_check_promotes(type, &schemas[i]->schema->type, err));
    for (size_t i = 0; table && i < table->schemas.count; i++)
        TRY(source_check_promotes(&table->schemas.items[i]->type, type, err));
    schemas[version] = numbered;
    return OK;
}

// From the newest back, so that its ids win. History starts after a version that does not fit.
static Status number_versions(Reading *reading, Strings key, Arena *arena, Error *err)
{
    Import *import = reading->import;
    const size_t count = import->source.versions.count;
    Numbering numbering;
    TRY(numbering_open(reading->view ? reading->view->metadata : NULL, arena, &numbering, err));
    import->schemas = ARENA_ARRAY(arena, const Numbered *, count + 1);
    for (size_t i = count; i-- > import->first;) {
        const Status status = number_version(reading, &numbering, key, i, err);
        if (status != OK && i + 1 == count)
            return status;
        if (status != OK)
            import->first = i + 1;
    }
    Buffer text = {0};
    json_write(&text, numbering.mapping);
    import->mapping = (const char *)buffer_move(&text, arena).data;
    return name_mapping_parse(import->mapping, arena, &reading->mapping, err);
}

// ---- Files ----

static const ParquetLeafMetrics *metrics_of(const ParquetSummary *summary, int32_t field_id)
{
    for (size_t i = 0; i < summary->leaves.count; i++)
        if (summary->leaves.items[i].field->id == field_id)
            return &summary->leaves.items[i];
    return NULL;
}

// Some readers take such a column from the file, and some from the partition.
static bool contradicts(const ParquetLeafMetrics *held, Value value)
{
    if (!held || !held->value_count)
        return false;
    if (value.kind == VALUE_NULL)
        return held->lower.kind != VALUE_NULL;
    if (held->null_count > 0 || held->lower.kind == VALUE_NULL)
        return held->null_count > 0;
    if (value.kind == VALUE_REAL) // A zero has been widened.
        return held->lower.real != value.real || held->upper.real != value.real;
    const Bytes lower = held->lower.bytes;
    const bool is_cut = value.kind == VALUE_BYTES && lower.size >= CUT_BOUND_SIZE_MIN &&
                        lower.size < value.bytes.size &&
                        !memcmp(lower.data, value.bytes.data, lower.size);
    return is_cut ? value_compare(held->upper, value) < 0
                  : value_compare(held->lower, value) || value_compare(held->upper, value);
}

static Status read_partition(const Numbered *numbered, const SourceFile *file, Arena *arena,
                             ImportedFile *out, Error *err)
{
    const Strings *names = &numbered->layout->partition_by;
    out->partition = ARENA_ARRAY(arena, Value, names->count);
    for (size_t i = 0; i < names->count; i++) {
        const Field *field = source_field(&numbered->stored, names->items[i]);
        const Field *column = type_find(&numbered->schema->type, field->id);
        Value *value = &out->partition[i];
        TRY_WITH(source_partition_value(&field->type, properties_get(&file->partition, field->name),
                                        arena, value, err),
                 err, "partition column %.200s", column->name);
        if (column->required && value->kind == VALUE_NULL)
            return FAIL(err, ERR_INVALID, "partition column %.200s is null", column->name);
        if (contradicts(metrics_of(&out->summary, field->id), *value))
            return FAIL(err, ERR_UNSUPPORTED, "column %.200s has other values than its partition",
                        column->name);
    }
    return OK;
}

static bool is_partition(const Numbered *numbered, int32_t field_id)
{
    const Strings *names = &numbered->layout->partition_by;
    for (size_t i = 0; i < names->count; i++)
        if (source_field(&numbered->stored, names->items[i])->id == field_id)
            return true;
    return false;
}

static Status check_key(const Numbered *numbered, const ParquetSummary *summary, Error *err)
{
    const Schema *schema = numbered->schema;
    for (size_t i = 0; summary->row_count && i < schema->key_ids.count; i++) {
        const int32_t id = schema->key_ids.items[i];
        const ParquetLeafMetrics *metrics = metrics_of(summary, id);
        if (!is_partition(numbered, id) && (!metrics || metrics->null_count))
            return FAIL(err, ERR_INVALID, "key column %.200s %s",
                        type_find(&schema->type, id)->name,
                        metrics && metrics->null_count < 0 ? "has no count of nulls" : "has nulls");
    }
    return OK;
}

// No reader takes a file that lacks a required value, even in a deleted row. Footers do not tell
// the nulls of a member from those of an optional struct, a list or a map around it.
static Status check_required(const Numbered *numbered, const Type *type,
                             const ParquetSummary *summary, Error *err)
{
    for (size_t i = 0; summary->row_count && i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->required && field->type.kind == TYPE_STRUCT)
            TRY(check_required(numbered, &field->type, summary, err));
        if (!field->required || type_is_nested(&field->type) || is_partition(numbered, field->id))
            continue;
        const ParquetLeafMetrics *metrics = metrics_of(summary, field->id);
        if (!metrics || metrics->null_count > 0)
            return FAIL(err, ERR_INVALID, "column %.200s is required, and has nulls", field->name);
    }
    return OK;
}

static Status read_footer(const Reading *reading, const SourceFile *file, Arena *arena,
                          ImportedFile *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Numbered *numbered = reading->import->schemas[MAX(file->first, reading->import->first)];
    const size_t last = MIN(file->end, reading->import->source.versions.count) - 1;
    const Projection projection = {.type = &numbered->relaxed, .mapping = &reading->mapping};
    const ParquetFile *parquet;
    TRY(parquet_open(reading->store, file->path, file->size, &scratch, &parquet, err));
    if (file->stored || parquet_has_field_ids(parquet))
        TRY(parquet_check_ids(parquet, &projection, file->stored ? file->stored : &numbered->stored,
                              err));
    else
        TRY(parquet_check_spelling(parquet, &reading->import->schemas[last]->stored, err));
    TRY(parquet_summarize(parquet, &projection, arena, &out->summary, err));
    if (!out->had)
        TRY_WITH(read_partition(numbered, file, arena, out, err), err, "%s", file->path);
    TRY_WITH(check_key(numbered, &out->summary, err), err, "%s", file->path);
    const Numbered *newest = reading->import->schemas[last];
    TRY_WITH(check_required(newest, &newest->schema->type, &out->summary, err), err, "%s",
             file->path);
    return OK;
}

static Status read_vector(const Reading *reading, const SourceFile *file, Arena *arena,
                          ImportedFile *out, Error *err)
{
    const SourceVector *vector = &file->vector;
    RowSet *rows = NULL;
    if (vector->file)
        TRY(puffin_read_vector(reading->store, vector->file, vector->offset, vector->size, arena,
                               &rows, err));
    const RowSet *deleted = rows ? rows : vector->rows;
    const int64_t row_count = out->had ? out->had->record_count : out->summary.row_count;
    if (rowset_count(deleted) != vector->count ||
        rowset_count_below(deleted, row_count) != vector->count)
        return FAIL(err, ERR_CORRUPT,
                    "the deletion vector of %s does not have %" PRId64 " of its rows", file->path,
                    vector->count);
    out->deleted = vector->count ? deleted : NULL;
    return OK;
}

static Status read_file(void *context, size_t index, Arena *arena, Error *err)
{
    const Reading *reading = context;
    const Import *import = reading->import;
    const SourceFile *file = &import->source.files.items[index];
    ImportedFile *out = &import->files[index];
    if (file->end <= MAX(file->first, import->first))
        return OK;
    out->had = reading->view ? fileset_find(reading->view->files, file->path) : NULL;
    Status status =
        out->had && !reading->requires_more ? OK : read_footer(reading, file, arena, out, err);
    if (status == OK)
        status = read_vector(reading, file, arena, out, err);
    // The source has vacuumed it, most likely.
    reading->is_lost[index] =
        file->end != SOURCE_LIVE &&
        (status == ERR_NOT_FOUND || status == ERR_UNSUPPORTED || status == ERR_INVALID);
    return reading->is_lost[index] ? OK : status;
}

static Status read_files(Reading *reading, Arena *arena, Error *err)
{
    Import *import = reading->import;
    const size_t count = import->source.files.count;
    import->files = ARENA_ARRAY(arena, ImportedFile, count);
    reading->is_lost = ARENA_ARRAY(arena, bool, count);
    TRY(source_for_each(count, read_file, reading, arena, err));
    const size_t first = import->first;
    for (size_t i = 0; i < count; i++)
        if (reading->is_lost[i])
            import->first = MAX(import->first, import->source.files.items[i].end);
    // A file is read in the layout of the version that will add it, which may now be another.
    return import->schemas[first] == import->schemas[import->first]
               ? OK
               : read_files(reading, arena, err);
}

static bool requires_more(const Type *type, const Type *old)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i], *was = type_find(old, field->id);
        if (field->required && (!was || !was->required || requires_more(&field->type, old)))
            return true;
    }
    return false;
}

static Status read_with_key(Reading *reading, Strings key, Arena *arena, Error *err)
{
    TRY(number_versions(reading, key, arena, err));
    const Numbered *newest = reading->import->schemas[reading->import->source.versions.count - 1];
    reading->requires_more =
        reading->view && requires_more(&newest->schema->type, &reading->view->schema->type);
    return read_files(reading, arena, err);
}

Status import_read(Store *store, const ImportRequest *request, const TableView *view, Arena *arena,
                   Import *out, Error *err)
{
    *out = (Import){0};
    size_t format = 0;
    while (format < COUNT_OF(formats) && !text_equal(formats[format].name, request->format))
        format++;
    if (format == COUNT_OF(formats))
        return FAIL(
            err, ERR_INVALID,
            "format must be delta, hive, hudi, hudi-read-optimized or paimon, not \"%.100s\"",
            request->format);
    if (request->partition_types.count && formats[format].read != hive_read)
        return FAIL(err, ERR_INVALID, "partition-types is only for the format hive");
    SourceQuery query = {store, request->location, view ? view->metadata : NULL, -1,
                         request->partition_types};
    if (view)
        TRY(read_known(view, &query.known, err));
    const SourceTable *source = &out->source;
    TRY(formats[format].read(&query, arena, &out->source, err));
    if (view)
        TRY_WITH(check_same_source(out, view, query.known, arena, err), err,
                 "Import it under another name");
    const bool has_first = view && source->versions.items[0].number == query.known &&
                           (!source->is_flat || is_unchanged(source, view));
    out->first = MAX(source->oldest, (size_t)has_first);
    if (out->first == source->versions.count)
        return OK;
    Reading reading = {.store = store, .view = view, .import = out};
    const bool tries_key = !view && !request->key.count && source->key.count;
    const Status status =
        read_with_key(&reading, tries_key ? source->key : request->key, arena, err);
    TRY(tries_key && status == ERR_INVALID ? read_with_key(&reading, request->key, arena, err)
                                           : status);
    out->continues = has_first && out->first == 1;
    return OK;
}
