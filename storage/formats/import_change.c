// What one version of a source does to the table.
#include "storage/formats/import.h"

#include "base/text.h"
#include "storage/write/delete_writer.h"

#include <inttypes.h>

bool import_needs_version_3(const Import *import)
{
    for (size_t i = import->first; i < import->source.versions.count; i++)
        if (schema_check_version(import->schemas[i]->schema, 2, &(Error){0}) != OK)
            return true;
    return import->source.needs_v3;
}

static const Field *partition_column(const Numbered *numbered, size_t index)
{
    const Field *stored =
        source_field(&numbered->stored, numbered->layout->partition_by.items[index]);
    return type_find(&numbered->schema->type, stored->id);
}

json_t *import_spec(const Import *import, size_t version, Arena *arena)
{
    const Numbered *numbered = import->schemas[version];
    json_t *fields = json_array();
    for (size_t i = 0; i < numbered->layout->partition_by.count; i++) {
        const Field *column = partition_column(numbered, i);
        json_array_append_new(fields, json_pack("{sisoss}", "source-id", column->id, "name",
                                                json_text(column->name), "transform", "identity"));
    }
    return json_give(json_pack("{siso}", "spec-id", 0, "fields", fields), arena);
}

static bool has_spec(const Numbered *numbered, const PartitionSpec *spec)
{
    if (spec->fields.count != numbered->layout->partition_by.count)
        return false;
    for (size_t i = 0; i < spec->fields.count; i++)
        if (spec->fields.items[i].source_id != partition_column(numbered, i)->id ||
            !text_equal(spec->fields.items[i].name, partition_column(numbered, i)->name) ||
            spec->fields.items[i].transform.kind != TRANSFORM_IDENTITY)
            return false;
    return true;
}

// A column that was partitioned by before has its partition field id again.
static json_t *next_spec(const Import *import, size_t version, const Metadata *metadata,
                         Arena *arena)
{
    json_t *spec = import_spec(import, version, arena), *fields = json_member(spec, "fields");
    int32_t last_id = metadata->last_partition_id;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const int32_t source_id = partition_column(import->schemas[version], i)->id;
        int32_t id = -1;
        for (size_t at = 0; at < metadata->specs.count; at++) {
            const PartitionSpec *old = metadata->specs.items[at];
            for (size_t n = 0; n < old->fields.count; n++)
                if (old->fields.items[n].source_id == source_id &&
                    old->fields.items[n].transform.kind == TRANSFORM_IDENTITY)
                    id = old->fields.items[n].field_id;
        }
        json_put_int(json_array_get(fields, i), "field-id", id < 0 ? ++last_id : id);
    }
    return spec;
}

json_t *import_updates(const Import *import, size_t version, const Metadata *metadata, Arena *arena)
{
    const Numbered *numbered = import->schemas[version];
    json_t *updates = json_give(json_array(), arena);
    json_t *properties = json_object();
    json_put_text(properties, NAME_MAPPING_PROPERTY, import->mapping);
    json_put_text(properties, IMPORT_RETIRED_PROPERTY, import->retired);
    if (version == import->first)
        json_array_append_new(
            updates, json_pack("{sssO}", "action", "set-properties", "updates", properties));
    json_decref(properties);
    if (!bytes_equal(numbered->schema->shape, metadata->schema->shape)) {
        json_array_append_new(
            updates, json_pack("{sssO}", "action", "add-schema", "schema", numbered->json));
        json_array_append_new(updates,
                              json_pack("{sssi}", "action", "set-current-schema", "schema-id", -1));
    }
    if (!has_spec(numbered, metadata->spec)) {
        json_array_append_new(updates, json_pack("{sssO}", "action", "add-spec", "spec",
                                                 next_spec(import, version, metadata, arena)));
        json_array_append_new(updates,
                              json_pack("{sssi}", "action", "set-default-spec", "spec-id", -1));
    }
    return updates;
}

static ContentFile describe(const Output *output, const char *path, const ImportedFile *file,
                            Arena *arena)
{
    if (file->had) { // The source has taken it out, and put it back.
        ContentFile again = *file->had;
        again.status = ENTRY_ADDED;
        again.sequence_number = again.file_sequence_number = again.first_row_id = INHERITED;
        return again;
    }
    const PartitionSpec *spec = output->metadata->spec;
    const ContentFile beside = {.spec_id = spec->id,
                                .partition = file->partition,
                                .partition_key = partition_key_of(spec, file->partition, arena)};
    return output_describe(output, CONTENT_DATA, path, &beside, &file->summary, arena);
}

// Each delete file of an import is for one data file.
static size_t remove_deletes(const TableView *head, const ContentFile *data, Arena *arena,
                             Change *change)
{
    const FileList deletes = fileset_deletes_for(head->files, data, arena);
    for (size_t i = 0; i < deletes.count; i++)
        VEC_PUSH(arena, change->removed, deletes.items[i]);
    return deletes.count;
}

Status import_change(const Import *import, size_t version, const Output *output,
                     const TableView *head, Arena *arena, Change *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const SourceTable *source = &import->source;
    const bool is_next = version > import->first || import->continues;
    VEC(RowDeletion) deletions = {0};
    Map kept = {0};
    bool may_add_rows = false;
    *out = (Change){0};
    for (size_t i = 0; i < source->files.count; i++) {
        const SourceFile *file = &source->files.items[i];
        if (file->first > version || file->end <= version)
            continue;
        map_put(&kept, bytes_of(file->path), NULL, &scratch);
        if (is_next && file->first < version)
            continue;
        const ContentFile *data = fileset_find(head->files, file->path);
        if (data) {
            may_add_rows |= remove_deletes(head, data, arena, out) > 0;
        } else {
            ContentFile *added = ARENA_NEW(&scratch, ContentFile);
            *added = describe(output, file->path, &import->files[i], arena);
            VEC_PUSH(arena, out->added, *added);
            data = added;
            may_add_rows = true;
        }
        if (import->files[i].deleted)
            VEC_PUSH(&scratch, deletions, (RowDeletion){data, import->files[i].deleted});
    }
    const FileList live = fileset_data_files(head->files, &scratch);
    for (size_t i = 0; i < live.count; i++) {
        if (map_has(&kept, bytes_of(live.items[i]->path)))
            continue;
        VEC_PUSH(arena, out->removed, live.items[i]);
        remove_deletes(head, live.items[i], arena, out);
    }
    // The vectors are whole, so there is nothing earlier for them to take in.
    TableView empty;
    TRY(view_open_near(head, NULL, &scratch, &empty, err));
    TRY(deletions_write(output, &empty, deletions.items, deletions.count, arena, out, err));

    const SourceVersion *taken = &source->versions.items[version];
    out->operation = !out->removed.count && !deletions.count ? "append"
                     : is_next && taken->keeps_rows          ? "replace"
                     : may_add_rows                          ? "overwrite"
                                                             : "delete";
    properties_set(&out->summary, IMPORT_VERSION_KEY,
                   arena_printf(&scratch, "%" PRId64, taken->number), arena);
    if (source->identity)
        properties_set(&out->summary, IMPORT_IDENTITY_KEY, source->identity, arena);
    return OK;
}
