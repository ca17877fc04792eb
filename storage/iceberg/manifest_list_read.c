#include "base/text.h"
#include "storage/iceberg/manifest.h"
#include "storage/iceberg/manifest_layout.h"

#include <inttypes.h>

#define MANIFESTS_MAX 2000000
#define SUMMARIES_MAX 10000

typedef struct ListReader {
    Arena *arena;
    Layout manifest_layout, summary_layout;
    ManifestFile manifest;    // The one being read,
    PartitionSummary summary; // and its current summary.
} ListReader;

// What a list of format v1 may leave out.
static ManifestFile default_manifest(const Snapshot *snapshot)
{
    return (ManifestFile){
        .snapshot_id = snapshot->id,
        .added_files = -1,
        .existing_files = -1,
        .deleted_files = -1,
        .added_rows = -1,
        .existing_rows = -1,
        .deleted_rows = -1,
        .first_row_id = -1,
    };
}

static Status visit_summary(void *context, Cursor *in, const LayoutItem *item, Error *err)
{
    (void)in;
    ListReader *reader = context;
    PartitionSummary *summary = &reader->summary;
    if (item->field->id == ID_CONTAINS_NULL)
        summary->contains_null = item->value.integer != 0;
    else if (item->field->id == ID_CONTAINS_NAN)
        summary->contains_nan = item->value.integer != 0;
    else if (item->field->id == ID_LOWER_BOUND)
        summary->lower = arena_copy(reader->arena, item->value.bytes);
    else
        summary->upper = arena_copy(reader->arena, item->value.bytes);
    return arena_check(reader->arena, 0, 0, err);
}

static Status read_summaries(ListReader *reader, Cursor *in, const AvroType *array, Error *err)
{
    ManifestFile *manifest = &reader->manifest;
    manifest->has_partitions = true;
    for (AvroItems items = {0};;) {
        bool more;
        TRY(avro_next_item(in, &items, &more, err));
        if (!more)
            return OK;
        if (manifest->partitions.count == SUMMARIES_MAX)
            return FAIL(err, ERR_CORRUPT, "more than %d partition fields", SUMMARIES_MAX);
        const AvroType *type;
        TRY(avro_read_branch(in, array->item, &type, err));
        if (type->kind == AVRO_NULL)
            return FAIL(err, ERR_CORRUPT, "a summary is null");
        reader->summary = (PartitionSummary){.contains_nan = -1};
        TRY(layout_read(&reader->summary_layout, in, visit_summary, reader, err));
        VEC_PUSH(reader->arena, manifest->partitions, reader->summary);
    }
}

static int64_t *number_field(ManifestFile *manifest, ManifestFieldId id)
{
    switch (id) {
    case ID_MANIFEST_LENGTH:
        return &manifest->size;
    case ID_MANIFEST_SEQUENCE_NUMBER:
        return &manifest->sequence_number;
    case ID_MIN_SEQUENCE_NUMBER:
        return &manifest->min_sequence_number;
    case ID_ADDED_FILES:
        return &manifest->added_files;
    case ID_EXISTING_FILES:
        return &manifest->existing_files;
    case ID_DELETED_FILES:
        return &manifest->deleted_files;
    case ID_ADDED_ROWS:
        return &manifest->added_rows;
    case ID_EXISTING_ROWS:
        return &manifest->existing_rows;
    default:
        return &manifest->deleted_rows;
    }
}

static Status visit_manifest(void *context, Cursor *in, const LayoutItem *item, Error *err)
{
    ListReader *reader = context;
    ManifestFile *manifest = &reader->manifest;
    const Value value = item->value;
    switch (item->field->id) {
    case ID_MANIFEST_PATH:
        return layout_path(value.bytes, reader->arena, &manifest->path, err);
    case ID_SPEC_ID:
        manifest->spec_id = (int32_t)value.integer;
        return OK;
    case ID_MANIFEST_CONTENT:
        manifest->holds_deletes = value.integer == 1;
        return value.integer == 0 || value.integer == 1
                   ? OK
                   : FAIL(err, ERR_CORRUPT, "%" PRId64 " is neither 0 nor 1", value.integer);
    case ID_PARTITIONS:
        return read_summaries(reader, in, item->type, err);
    case ID_MANIFEST_KEY_METADATA:
        manifest->key_metadata = layout_key_metadata(value.bytes, reader->arena);
        return OK;
    case ID_ADDED_SNAPSHOT_ID:
        manifest->snapshot_id = value.integer;
        return OK;
    case ID_MANIFEST_FIRST_ROW_ID:
        manifest->first_row_id = value.integer; // Checked once the content is known.
        return OK;
    default:
        *number_field(manifest, item->field->id) = value.integer;
        return value.integer >= -1
                   ? OK
                   : FAIL(err, ERR_CORRUPT, "%" PRId64 " is negative", value.integer);
    }
}

static Status match_layouts(ListReader *reader, const AvroType *schema, Arena *scratch, Error *err)
{
    if (schema->kind != AVRO_RECORD)
        return FAIL(err, ERR_CORRUPT, "its entries are not records");
    TRY(layout_match(schema, &manifest_file_record, scratch, &reader->manifest_layout, err));
    const AvroType *summaries = layout_type_of(&reader->manifest_layout, ID_PARTITIONS);
    if (!summaries || summaries->kind == AVRO_NULL)
        return OK;
    summaries = avro_without_null(summaries);
    if (summaries->kind != AVRO_ARRAY)
        return FAIL(err, ERR_CORRUPT, "partitions is not an array");
    return layout_match(summaries->item, &field_summary_record, scratch, &reader->summary_layout,
                        err);
}

// A list that was cut between blocks is still valid Avro. Ours say how long they are. Other
// writers' totals are too often wrong to compare with its counts, but a snapshot that has files
// cannot have no manifest at all.
static Status check_not_cut(const AvroReader *avro, const Snapshot *snapshot,
                            const ManifestFiles *manifests, Error *err)
{
    const Bytes *written = avro_reader_header(avro, LIST_COUNT_KEY);
    int64_t count;
    if (written && text_to_int64(*written, &count) && (int64_t)manifests->count < count)
        return FAIL(err, ERR_CORRUPT, "truncated: it has %zu of its %" PRId64 " manifests",
                    manifests->count, count);
    const char *total = properties_get(&snapshot->summary, "total-data-files");
    int64_t files;
    if (!manifests->count && total && text_to_int64(bytes_of(total), &files) && files > 0)
        return FAIL(err, ERR_CORRUPT,
                    "truncated: it is empty, but the snapshot has %" PRId64 " data files", files);
    return OK;
}

static Status read_list(AvroReader *avro, const Snapshot *snapshot, Arena *scratch, Arena *arena,
                        ManifestFiles *out, Error *err)
{
    ListReader reader = {.arena = arena};
    TRY(match_layouts(&reader, avro->schema, scratch, err));
    for (;;) {
        bool more;
        TRY(avro_reader_next(avro, &more, err));
        if (!more)
            return check_not_cut(avro, snapshot, out, err);
        if (out->count == MANIFESTS_MAX)
            return FAIL(err, ERR_TOO_LARGE, "more than %d manifests", MANIFESTS_MAX);
        reader.manifest = default_manifest(snapshot);
        TRY(layout_read(&reader.manifest_layout, &avro->record, visit_manifest, &reader, err));
        if (reader.manifest.sequence_number < 0)
            return FAIL(err, ERR_CORRUPT, "%s has no sequence number", reader.manifest.path);
        if (reader.manifest.holds_deletes) // They have none, but DuckDB 1.5 writes any number.
            reader.manifest.first_row_id = -1;
        if (reader.manifest.first_row_id < -1)
            return FAIL(err, ERR_CORRUPT, "%s has a negative first_row_id", reader.manifest.path);
        VEC_PUSH(arena, *out, reader.manifest);
        TRY(arena_check(arena, 0, 0, err));
    }
}

// With no list, a manifest's size and spec are known only from the file itself.
static Status describe_manifest(Store *store, ManifestFile *manifest, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(LAYOUT_SCRATCH_BYTES);
    AvroReader *avro;
    TRY(layout_open_file(store, manifest->path, &scratch, &avro, err));
    const Bytes *text = avro_reader_header(avro, "partition-spec-id");
    int64_t spec_id = 0;
    if (text && (!text_to_int64(*text, &spec_id) || spec_id != (int32_t)spec_id))
        return FAIL(err, ERR_CORRUPT, "manifest %s: its partition-spec-id is \"%.*s\"",
                    manifest->path, BYTES_SHOWN(*text));
    manifest->spec_id = (int32_t)spec_id;
    manifest->size = (int64_t)avro->file.size;
    return OK;
}

Status manifest_list_read(Store *store, const Snapshot *snapshot, Arena *arena, ManifestFiles *out,
                          Error *err)
{
    *out = (ManifestFiles){0};
    if (snapshot->manifest_list) {
        SCOPED(arena_release) Arena scratch = arena_with_budget(LAYOUT_SCRATCH_BYTES);
        AvroReader *avro;
        TRY(layout_open_file(store, snapshot->manifest_list, &scratch, &avro, err));
        TRY_WITH(read_list(avro, snapshot, &scratch, arena, out, err), err, "manifest list %s",
                 snapshot->manifest_list);
        return OK;
    }
    for (size_t i = 0; i < snapshot->manifests.count; i++) {
        ManifestFile manifest = default_manifest(snapshot);
        manifest.path = arena_strdup(arena, snapshot->manifests.items[i]);
        TRY(describe_manifest(store, &manifest, err));
        VEC_PUSH(arena, *out, manifest);
    }
    return OK;
}
