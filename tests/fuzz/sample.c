#include "tests/fuzz/sample.h"

#include "base/clock.h"
#include "base/file.h"
#include "storage/iceberg/side_state.h"
#include "storage/iceberg/update.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/rows.h"

#ifndef FUZZ_FOLDER // The build gives it in full.
#define FUZZ_FOLDER "tests/fuzz"
#endif

static Status claim_nothing(__attribute__((unused)) void *context,
                            __attribute__((unused)) const char *location,
                            __attribute__((unused)) Error *err)
{
    return OK;
}

static Output output_of(Store *store, const Metadata *metadata)
{
    Error failure, *err = &failure;
    Output output = {.store = store, .metadata = metadata, .claim = claim_nothing};
    MUST(settings_read(&metadata->properties, &output.settings, err));
    return output;
}

Output sample_output(Store *store)
{
    return output_of(store, sample()->metadata);
}

static ContentFile partition_of(const PartitionSpec *spec, const Column *row, Arena *arena)
{
    Value *values = ARENA_ARRAY(arena, Value, spec->fields.count);
    for (size_t i = 0; i < spec->fields.count; i++) {
        const Column *source = column_find(row, spec->fields.items[i].source_id);
        values[i] =
            transform_apply(spec->fields.items[i].transform, source->type, column_get(source, 0));
    }
    return (ContentFile){.spec_id = spec->id,
                         .partition = values,
                         .partition_key = partition_key_of(spec, values, arena)};
}

static Status add_files(Sample *made, size_t slot, Arena *arena, Error *err)
{
    const Output output = output_of(memory_storage(false, arena).store, made->metadata);
    const char *location = arena_printf(arena, MEMORY_ROOT "/t/data/%zu.parquet", slot);
    Column *row = column_in(arena, made->rows->type);
    column_append_range(row, made->rows, slot, 1);
    ParquetSummary summary;
    TRY(write_parquet(output.store, location, row, &(ParquetOptions){0}, arena, &summary, err));
    for (int32_t id = 0; id < SAMPLE_SPECS; id++) {
        const ContentFile beside = partition_of(metadata_spec(made->metadata, id), row, arena);
        VEC_PUSH(arena, made->files[id],
                 output_describe(&output, CONTENT_DATA, location, &beside, &summary, arena));
    }
    return OK;
}

static Status make_sample(Sample *made, Arena *arena, Error *err)
{
    char *table, *rows;
    json_t *updates;
    TRY(file_read_text(FUZZ_FOLDER "/table.json", arena, &table, err));
    TRY(file_read_text(FUZZ_FOLDER "/rows.ndjson", arena, &rows, err));
    TRY(json_parse(bytes_of(table), arena, &updates, err));
    TRY(metadata_update(NULL, updates, clock_now_ms(), arena, &made->metadata, err));
    made->metadata = metadata_seal(made->metadata, NULL, arena);
    TRY(read_json_rows(bytes_of(rows), &made->metadata->schema->type, arena, &made->rows, err));
    for (int32_t id = 0; id < SAMPLE_SPECS; id++)
        made->partition_types[id] =
            metadata_partition_type(made->metadata, metadata_spec(made->metadata, id), arena);
    for (size_t slot = 0; slot < made->rows->count; slot++)
        TRY(add_files(made, slot, arena, err));
    return OK;
}

const Sample *sample(void)
{
    static Sample made;
    static Arena arena;
    Error failure, *err = &failure;
    if (!made.metadata) {
        MUST(make_sample(&made, &arena, err));
        fuzz_restart_chance();
    }
    return &made;
}

const Metadata *sample_with_state(const char *location, Arena *arena)
{
    Snapshot *snapshot = SHARED_IN(arena, Snapshot);
    *snapshot = (Snapshot){.id = 1, .parent_id = NO_SNAPSHOT};
    if (location)
        properties_set(&snapshot->summary, SIDE_STATE_KEY, location, arena);
    return metadata_restore_snapshot(sample()->metadata, snapshot, arena);
}

Status sample_tombstones(Storage storage, const char *location, Arena *arena, Tombstones **out,
                         Error *err)
{
    const Metadata *metadata = sample_with_state(location, arena);
    const TableView view = {storage, metadata, .snapshot = metadata->snapshots.items[0]};
    KeySpec key;
    MergeRules rules;
    MUST(key_spec_of(metadata, metadata->schema, arena, &key, err));
    MUST(merge_rules_of(metadata, arena, &rules, err));
    return tombstones_open(&view, &key, &rules, clock_now_ms(), false, arena, out, err);
}
