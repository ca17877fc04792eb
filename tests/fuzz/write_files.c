// Has frazil's own writers put a file of each of their formats in the current folder, for seeds.py.
// Every run gives the same bytes.
#include "server/recovery/marker.h"
#include "storage/iceberg/side_state.h"
#include "storage/index/segment.h"
#include "storage/puffin/puffin.h"
#include "storage/write/offsets.h"
#include "storage/write/row_map.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/rows.h"
#include "tests/fuzz/sample.h"

#include <fcntl.h>
#include <unistd.h>

static Arena arena;
static Storage storage;

static Status save(const char *name, Bytes bytes, Error *err)
{
    const Draft file = {open(name, O_WRONLY | O_CREAT | O_TRUNC, 0666), name};
    const Status status = draft_write(&file, 0, bytes, err);
    close(file.descriptor);
    return status;
}

static Status save_object(const char *name, const char *location, Error *err)
{
    Bytes bytes;
    TRY(store_get(storage.store, location, &arena, &bytes, err));
    return save(name, bytes, err);
}

// A few columns at a time, since small inputs are fuzzed faster.
static Status write_data_files(Error *err)
{
    const Type *all = sample()->rows->type;
    for (size_t first = 0; first < all->field_count; first += 2) {
        Type *type = ARENA_NEW(&arena, Type);
        *type = (Type){.kind = TYPE_STRUCT, .fields = all->fields + first};
        type->field_count = MIN(2, all->field_count - first);
        Column *rows = column_in(&arena, type);
        for (int copy = 0; copy < 4; copy++) {
            for (size_t i = 0; i < type->field_count; i++)
                column_append_range(&rows->children[i], &sample()->rows->children[first + i], 0,
                                    sample()->rows->count);
            column_add_slots(rows, NULL, sample()->rows->count);
        }
        const ParquetOptions options = {.group_size = 300,
                                        .page_rows = 9,
                                        .dictionary_size = first % 4 ? 1 : 0,
                                        .bloom_field_ids = (int32_t[]){1},
                                        .bloom_count = 1};
        ParquetSummary summary;
        TRY(write_parquet(storage.store, MEMORY_ROOT "/f", rows, &options, &arena, &summary, err));
        TRY(save_object(arena_printf(&arena, "%zu.parquet", first), MEMORY_ROOT "/f", err));
    }
    return OK;
}

static ContentFiles delete_files(int32_t version, int32_t spec_id)
{
    ContentFile file = sample()->files[spec_id].items[0];
    ContentFiles files = {0};
    file.metrics.count = 1;
    file.content = CONTENT_EQUALITY_DELETES;
    VEC_PUSH(&arena, file.equality_ids, 1);
    VEC_PUSH(&arena, files, file);
    file.content = CONTENT_POSITION_DELETES;
    file.equality_ids.count = 0;
    file.referenced_data_file = sample()->files[spec_id].items[1].path;
    if (version == 3) {
        file.format = FORMAT_PUFFIN;
        file.content_offset = 4;
        file.content_size = 40;
    }
    VEC_PUSH(&arena, files, file);
    return files;
}

static Status write_manifest(int32_t version, ContentFiles files, Error *err)
{
    Metadata metadata = *sample()->metadata;
    metadata.format_version = version;
    const ManifestTarget target = {&metadata, 1, NO_SNAPSHOT, version > 1, version < 3 ? -1 : 0};
    const char *name =
        arena_printf(&arena, "%d-%d-%d", version, files.items->spec_id, (int)files.items->content);
    ManifestFile listed;
    TRY(manifest_write(storage.store, MEMORY_ROOT "/manifest.avro", &target, files.items, 2, &arena,
                       &listed, err));
    listed.first_row_id = listed.holds_deletes ? -1 : target.first_row_id;
    TRY(manifest_list_write(storage.store, MEMORY_ROOT "/list", &target, &listed, 1, err));
    TRY(save_object(arena_printf(&arena, "%s.manifest", name), listed.path, err));
    return save_object(arena_printf(&arena, "%s.list", name), MEMORY_ROOT "/list", err);
}

static Status write_manifests(Error *err)
{
    for (int32_t version = 1; version <= FORMAT_VERSION_MAX; version++) {
        for (int32_t spec_id = 0; spec_id < SAMPLE_SPECS; spec_id++) {
            TRY(write_manifest(version, sample()->files[spec_id], err));
            if (version > 1)
                TRY(write_manifest(version, delete_files(version, spec_id), err));
        }
    }
    return save("table.metadata.json", sample()->metadata->text, err);
}

// Arrays, runs, bitsets, many containers, and positions beyond 32 bits.
static Status write_vectors(Error *err)
{
    static const struct {
        int64_t count, step;
    } shapes[] = {{0, 1}, {9, 3}, {70000, 1}, {5000, 2}, {12, 30000}, {4, INT64_C(3) << 30}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        RowSet *set = rowset_new(&arena);
        for (int64_t n = 0; n < shapes[i].count; n++)
            rowset_add(set, n * shapes[i].step);
        PuffinVector vector;
        TRY(puffin_write_vector(storage.store, MEMORY_ROOT "/f", "data", set, &vector, err));
        TRY(save_object(arena_printf(&arena, "%zu.puffin", i), MEMORY_ROOT "/f", err));
    }
    return OK;
}

static Status write_row_map(const Output *output, Error *err)
{
    static const int64_t order[] = {4, 0, 6, 2, 1, 5, 3};
    const ContentFile a = {.path = "a", .record_count = 5}, b = {.path = "b", .record_count = 3};
    RowSet *dropped = rowset_new(&arena);
    rowset_add(dropped, 1);
    Rewrite rewrite = {0};
    VEC_PUSH(&arena, rewrite.inputs, (RewriteInput){&a, dropped});
    VEC_PUSH(&arena, rewrite.inputs, (RewriteInput){&b, NULL});
    VEC_PUSH(&arena, rewrite.outputs, (ContentFile){.path = "c", .record_count = 3});
    VEC_PUSH(&arena, rewrite.outputs, (ContentFile){.path = "d", .record_count = 4});
    RowMapWriter *writer = row_map_writer_open(output, &arena);
    RowMap map;
    TRY(row_map_add_group(writer, &rewrite, err));
    TRY(row_map_add_order(writer, order, COUNT_OF(order), err));
    TRY(row_map_add_group(writer, &rewrite, err));
    TRY(row_map_finish(writer, &map, err));
    return save_object("map.rows", map.location, err);
}

static Status write_segment(bool wide, Error *err)
{
    const SegmentHome home = {"segments", bytes_of("key"), wide};
    SegmentFiles files = {0};
    VEC_PUSH(&arena, files, (SegmentFile){.path = "a", .size = 100, .rows = 10});
    VEC_PUSH(&arena, files, (SegmentFile){.path = "b", .size = 200, .rows = 15});
    SegmentWriter *writer;
    Segment *segment;
    TRY(segment_writer_open(&home, files, 1, &arena, &writer, err));
    for (uint32_t i = 0; i < 23; i++)
        TRY(segment_write(writer, &(SegmentEntry){{(uint64_t)i / 2 << 60, wide}, i * 7 % 25}, err));
    TRY(segment_writer_finish(writer, false, &arena, &segment, err));
    return save(wide ? "wide.seg" : "narrow.seg",
                bytes_at(segment->mapping->data, segment->mapping->size), err);
}

static Status write_side_state(const Output *output, Error *err)
{
    Tombstones *tombstones;
    Change deleting = {0}, advancing = {0};
    TRY(sample_tombstones(storage, NULL, &arena, &tombstones, err));
    for (int i = 0; i < 6; i++)
        tombstones_add(tombstones, bytes_of(arena_printf(&arena, "key %d", i)), bytes_of("old"));
    TRY(tombstones_write(tombstones, output, &deleting, err));
    TRY(save_object("tombstones", properties_get(&deleting.summary, SIDE_STATE_KEY), err));

    Progress progress = {.stream = "stream"};
    VEC_PUSH(&arena, progress.advances, (Advance){"lane", NO_OFFSET, {5, 1}});
    TRY(offsets_advance(&storage, output, NULL, &progress, &arena, &advancing, err));
    return save_object("offsets", properties_get(&advancing.summary, SIDE_STATE_KEY), err);
}

static Status write_marker(const char *subject, Marker marker, Error *err)
{
    const MarkerName name = {MEMORY_ROOT "/", subject, 1, marker.purge};
    const char *location = marker_file(name, &arena);
    TRY(marker_write(storage.store, name, &marker, err));
    return save_object(arena_printf(&arena, "%s.marker", strrchr(location, '/') + 1), location,
                       err);
}

static Status write_markers(Error *err)
{
    const Metadata *table = sample()->metadata;
    Entry entries[] = {{.key = {.kind = ENTRY_TABLE, .namespace = "n", .name = "t"},
                        .uuid = table->uuid,
                        .metadata_file = table->file},
                       {.key = {.kind = ENTRY_NAMESPACE, .namespace = "", .name = "n"},
                        .properties = "{\"a\":\"b\"}"}};
    TRY(write_marker(table->uuid, (Marker){table->location, .entries = {entries, 1, 1}}, err));
    TRY(write_marker(table->uuid,
                     (Marker){table->location, {entries, 1, 1}, .dropped_ms = 5, .purge = true},
                     err));
    return write_marker(CATALOG_SUBJECT, (Marker){.entries = {entries, 2, 2}}, err);
}

int main(void)
{
    Error failure, *err = &failure;
    storage = memory_storage(false, &arena);
    const Output output = sample_output(storage.store);
    MUST(write_data_files(err));
    MUST(write_manifests(err));
    MUST(write_vectors(err));
    MUST(write_row_map(&output, err));
    MUST(write_segment(false, err));
    MUST(write_segment(true, err));
    MUST(write_side_state(&output, err));
    MUST(write_markers(err));
    arena_release(&arena);
    return 0;
}
