// A manifest list and its manifest, as they are read, cached, pruned and written again. Parts: the
// schema and the one block of avro_file_of(), for the list and then for the manifest. With no
// list, it is an old v1 snapshot.
#include "storage/iceberg/expression_prune.h"
#include "storage/iceberg/expression_text.h"
#include "storage/iceberg/packed_manifest.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/rows.h"
#include "tests/fuzz/sample.h"

#include <assert.h>

#define LIST MEMORY_ROOT "/list.avro"
#define MANIFEST MEMORY_ROOT "/manifest.avro"
#define AGAIN MEMORY_ROOT "/again.avro"
#define FILTER                                                                                     \
    "small = 34 OR big < 0 OR wide > 1 OR dec9 IN (1.28, 0) OR born >= '1970-01-01' OR "           \
    "word LIKE 'z%' OR uid IS NULL OR single IS NAN OR dec30 <> 25.5 OR flag = true"

static const Pruner *pruner_of(int32_t spec_id)
{
    static const Pruner *pruners[SAMPLE_SPECS];
    static Arena arena;
    if (!pruners[spec_id]) {
        const Metadata *metadata = sample()->metadata;
        Error failure, *err = &failure;
        json_t *json;
        const Expression *filter;
        MUST(expression_parse(FILTER, &arena, &json, err));
        MUST(expression_bind(json, &metadata->schema->type, true, &arena, &filter, err));
        pruners[spec_id] = pruner_new(filter, metadata_spec(metadata, spec_id),
                                      &sample()->partition_types[spec_id], &arena);
    }
    return pruners[spec_id];
}

static void must_be_same_file(const ContentFile *a, const ContentFile *b)
{
    must_equal(bytes_of(a->path), bytes_of(b->path));
    must_equal(a->partition_key, b->partition_key);
    assert(a->content == b->content && a->format == b->format);
    assert(a->size == b->size && a->record_count == b->record_count);
    assert(a->sequence_number == b->sequence_number && a->snapshot_id == b->snapshot_id);
    for (size_t i = 0; i < a->metrics.count; i++) {
        const ColumnMetrics none = {.value_count = -1, .null_count = -1};
        const ColumnMetrics *ours = &a->metrics.items[i];
        const ColumnMetrics *theirs = content_file_metrics(b, ours->field_id);
        theirs = theirs ? theirs : &none;
        assert(ours->value_count == theirs->value_count && ours->null_count == theirs->null_count);
        must_equal(ours->lower, theirs->lower);
        must_equal(ours->upper, theirs->upper);
    }
}

// Merging manifests must keep the live entries as they are.
static Status write_again(Store *store, ContentFiles live, Arena *arena, Error *err)
{
    const ManifestTarget target = {sample()->metadata, 2, 1, .sequence_number = INT64_MAX};
    ManifestFile written;
    ContentFiles found;
    for (size_t i = 0; i < live.count; i++)
        live.items[i].status = ENTRY_EXISTING;
    TRY(manifest_write(store, AGAIN, &target, live.items, live.count, arena, &written, err));
    MUST(manifest_read(store, target.metadata, &written, arena, &found, err));
    assert(found.count == live.count);
    for (size_t i = 0; i < live.count; i++)
        must_be_same_file(&live.items[i], &found.items[i]);
    return OK;
}

static Status compare_packed(Storage storage, const ManifestFile *listed, ContentFiles live,
                             Arena *arena, Error *err)
{
    const PackedManifest *packed;
    SCOPED(unpacked_file_free) UnpackedFile room = {0};
    TRY_FILE(packed_manifest_load(&storage, sample()->metadata, listed, arena, &packed, err));
    assert(packed_manifest_count(packed) == live.count);
    for (size_t i = 0; i < live.count; i++)
        must_be_same_file(&live.items[i], packed_manifest_file(packed, i, &room));
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    const Metadata *metadata = sample()->metadata;
    const Storage storage = memory_storage(false, arena);
    memory_put(storage.store, LIST, avro_file_of(input->parts[0], &input->parts[1], 1, arena));
    memory_put(storage.store, MANIFEST, avro_file_of(input->parts[2], &input->parts[3], 1, arena));
    const char *only = MANIFEST;
    const Snapshot snapshot = {.id = 1,
                               .parent_id = NO_SNAPSHOT,
                               .manifest_list = input->parts[0].size ? LIST : NULL,
                               .manifests = {&only, 1, 1}};
    ManifestFiles list;
    TRY_FILE(manifest_list_read(storage.store, &snapshot, arena, &list, err));
    if (!list.count)
        return OK;

    ManifestFile *listed = &list.items[0];
    listed->path = MANIFEST;
    ContentFiles entries, live = {0};
    TRY_FILE(manifest_read(storage.store, metadata, listed, arena, &entries, err));
    pruner_match_manifest(pruner_of(listed->spec_id), listed);
    for (size_t i = 0; i < entries.count; i++) {
        pruner_match_file(pruner_of(listed->spec_id), &entries.items[i]);
        if (entries.items[i].status != ENTRY_DELETED)
            VEC_PUSH(arena, live, entries.items[i]);
    }
    // Each of these parses the schemas again, which is most of the cost, so they take turns.
    const size_t turn = input->parts[3].size % 3;
    const FileSet *files;
    if (turn == 0 && !listed->holds_deletes)
        return compare_packed(storage, listed, live, arena, err);
    if (turn == 0)
        return manifest_read(storage.store, NULL, listed, arena, &entries, err);
    if (turn == 1 && live.count)
        return write_again(storage.store, live, arena, err);
    return fileset_load(&storage, metadata, &snapshot, arena, &files, err);
}
