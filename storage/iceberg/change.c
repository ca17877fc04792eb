#include "storage/iceberg/change.h"

#include "base/parallel.h"
#include "base/random.h"
#include "storage/iceberg/settings.h"
#include "storage/iceberg/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#define ENTRY_SIZE_GUESS 200 // Bytes that a new entry adds to a manifest.

// The entries of one spec and content that are waiting to be written as a manifest.
typedef struct Bin {
    int32_t spec_id;
    bool deletes;
    size_t small_manifests; // Of this kind, in the parent,
    int64_t merged_size;    // and the bytes of those that are being merged.
    ContentFiles entries;
    int64_t size;
    size_t entries_each; // Not 0 if it is being regrouped, and so gathers all its entries first.
} Bin;

typedef struct Builder {
    Store *store;
    ManifestTarget target;
    Settings settings;
    const char *name; // Shared by the files of this attempt.
    Map removed;      // An identity to the live entry, once that is found.
    Map regrouped;    // Paths of manifests.
    VEC(Bin) bins;
    ManifestFiles fresh, kept;
    Arena *scratch, *arena;
    Strings *written;
} Builder;

static Bin *bin_for(Builder *builder, int32_t spec_id, bool deletes)
{
    for (size_t i = 0; i < builder->bins.count; i++) {
        Bin *bin = &builder->bins.items[i];
        if (bin->spec_id == spec_id && bin->deletes == deletes)
            return bin;
    }
    VEC_PUSH(builder->scratch, builder->bins, (Bin){.spec_id = spec_id, .deletes = deletes});
    return &builder->bins.items[builder->bins.count - 1];
}

static const char *new_location(Builder *builder, const char *file_name)
{
    const char *location =
        arena_printf(builder->arena, "%s/%s",
                     metadata_folder(builder->target.metadata, builder->scratch), file_name);
    VEC_PUSH(builder->arena, *builder->written, location);
    return location;
}

// A manifest on its way to the store, with an arena of its own for the thread that writes it.
typedef struct Flush {
    const Builder *builder;
    const Bin *bin;
    const char *location;
    ManifestFile written;
    Arena arena;
} Flush;

static Status write_flush(void *flushes, size_t index, Error *err)
{
    Flush *flush = &((Flush *)flushes)[index];
    return manifest_write(flush->builder->store, flush->location, &flush->builder->target,
                          flush->bin->entries.items, flush->bin->entries.count, &flush->arena,
                          &flush->written, err);
}

static Status flush_bins(Builder *builder, Bin *bins, size_t bin_count, Error *err)
{
    Flush *flushes = ARENA_ARRAY(builder->scratch, Flush, bin_count);
    size_t count = 0;
    for (size_t i = 0; i < bin_count; i++) {
        if (!bins[i].entries.count)
            continue;
        const char *name = arena_printf(builder->scratch, "%s-m%zu.avro", builder->name,
                                        builder->fresh.count + count);
        flushes[count] =
            (Flush){.builder = builder, .bin = &bins[i], .location = new_location(builder, name)};
        arena_tie(&flushes[count++].arena, builder->scratch);
    }
    TRY(parallel_for_io(count, write_flush, flushes, err));
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(builder->scratch, builder->fresh, flushes[i].written);
    for (size_t i = 0; i < bin_count; i++) {
        bins[i].entries.count = 0;
        bins[i].size = 0;
    }
    return OK;
}

static Status make_room(Builder *builder, Bin *bin, int64_t size, Error *err)
{
    if (bin->entries_each)
        return OK;
    if (size > builder->settings.manifest_target_size - bin->size)
        TRY(flush_bins(builder, bin, 1, err));
    bin->size += size;
    return OK;
}

static Status add_files(Builder *builder, const ContentFiles *added, Error *err)
{
    for (size_t i = 0; i < added->count; i++) {
        ContentFile entry = added->items[i];
        if (!metadata_spec(builder->target.metadata, entry.spec_id))
            return FAIL(err, ERR_CONFLICT, "partition spec %d was removed", entry.spec_id);
        entry.status = ENTRY_ADDED;
        entry.snapshot_id = builder->target.snapshot_id;
        entry.file_sequence_number = entry.first_row_id = INHERITED;
        Bin *bin = bin_for(builder, entry.spec_id, entry.content != CONTENT_DATA);
        TRY(make_room(builder, bin, ENTRY_SIZE_GUESS, err));
        VEC_PUSH(builder->scratch, bin->entries, entry);
    }
    return OK;
}

static bool loses_a_file(const Builder *builder, const Manifest *manifest)
{
    const bool few_removed = builder->removed.entries.count < manifest->files.count;
    const Map *small = few_removed ? &builder->removed : &manifest->by_identity;
    const Map *large = few_removed ? &manifest->by_identity : &builder->removed;
    for (size_t i = 0; i < small->entries.count; i++) {
        if (map_has(large, small->entries.items[i].key))
            return true;
    }
    return false;
}

static void carry_entries(Builder *builder, const Manifest *manifest, Bin *bin)
{
    for (size_t i = 0; i < manifest->files.count; i++) {
        ContentFile entry = *manifest->files.items[i];
        const Bytes identity = file_identity(&entry, builder->scratch);
        entry.status = ENTRY_EXISTING;
        if (map_has(&builder->removed, identity)) {
            map_put(&builder->removed, identity, manifest->files.items[i], builder->scratch);
            entry.status = ENTRY_DELETED;
            entry.snapshot_id = builder->target.snapshot_id;
        }
        VEC_PUSH(builder->scratch, bin->entries, entry);
    }
}

// A file under a transform that we do not know can only stay in the manifest that it is in.
static bool is_mergeable(const Builder *builder, const ManifestFile *listed)
{
    const PartitionSpec *spec = metadata_spec(builder->target.metadata, listed->spec_id);
    return !(spec && spec_has_unknown_transform(spec)) &&
           builder->settings.manifest_merge_enabled &&
           listed->size < builder->settings.manifest_target_size / 2;
}

static Status carry_manifests(Builder *builder, const FileSet *files, Error *err)
{
    for (size_t i = 0; i < files->list.count; i++) {
        const ManifestFile *listed = &files->list.items[i];
        bin_for(builder, listed->spec_id, listed->holds_deletes)->small_manifests +=
            is_mergeable(builder, listed);
    }
    for (size_t i = 0; i < files->list.count; i++) {
        const ManifestFile *listed = &files->list.items[i];
        const Manifest *manifest = files->manifests[i];
        Bin *bin = bin_for(builder, listed->spec_id, listed->holds_deletes);
        // One full manifest's worth, the newest first, so that no writer pays for a whole table.
        const bool merges =
            is_mergeable(builder, listed) &&
            (int64_t)bin->small_manifests + 1 >= builder->settings.manifest_merge_min_count &&
            listed->size <= builder->settings.manifest_target_size - bin->merged_size;
        bin->merged_size += merges ? listed->size : 0;
        if (merges || map_has(&builder->regrouped, bytes_of(listed->path)) ||
            loses_a_file(builder, manifest)) {
            TRY(make_room(builder, bin, listed->size, err));
            carry_entries(builder, manifest, bin);
        } else if (manifest->files.count) {
            VEC_PUSH(builder->scratch, builder->kept, *listed);
        }
    }
    return OK;
}

static void note_regrouped(Builder *builder, const FileSet *files, const Regrouping *regrouped)
{
    for (size_t i = 0; i < regrouped->count; i++)
        map_put(&builder->regrouped, bytes_of(regrouped->items[i].path), &regrouped->items[i],
                builder->scratch);
    for (size_t i = 0; regrouped->count && i < files->list.count; i++) {
        const ManifestFile *listed = &files->list.items[i];
        const Regrouped *wanted = map_get(&builder->regrouped, bytes_of(listed->path));
        if (wanted)
            bin_for(builder, listed->spec_id, listed->holds_deletes)->entries_each =
                wanted->entries_each;
    }
}

static int by_partition(const void *a, const void *b, void *spec)
{
    const ContentFile *x = a, *y = b;
    for (size_t i = 0; i < ((const PartitionSpec *)spec)->fields.count; i++) {
        const int order = value_compare(x->partition[i], y->partition[i]);
        if (order)
            return order;
    }
    // Readers that keep the order of files then give older rows first. Those being added inherit
    // -1.
    const uint64_t p = (uint64_t)x->sequence_number, q = (uint64_t)y->sequence_number;
    return p != q ? (p > q) - (p < q) : strcmp(x->path, y->path);
}

// Writes the bin as manifests that each end with a partition, unless that would take half as many
// entries again.
static Status flush_regrouped(Builder *builder, Bin *bin, Error *err)
{
    ContentFile *entries = bin->entries.items;
    const size_t count = bin->entries.count, each = bin->entries_each;
    qsort_r(entries, count, sizeof *entries, by_partition,
            (void *)metadata_spec(builder->target.metadata, bin->spec_id));
    VEC(Bin) pieces = {0};
    for (size_t first = 0, end; first < count; first = end) {
        end = first + MIN(each, count - first);
        while (end < count && end - first < each + each / 2 &&
               bytes_equal(entries[end].partition_key, entries[end - 1].partition_key))
            end++;
        VEC_PUSH(builder->scratch, pieces, (Bin){.entries = {entries + first, end - first, 0}});
    }
    bin->entries.count = 0;
    return flush_bins(builder, pieces.items, pieces.count, err);
}

static Status write_manifests(Builder *builder, const FileSet *files, const Change *change,
                              Error *err)
{
    for (size_t i = 0; i < change->removed.count; i++)
        map_entry(&builder->removed, file_identity(change->removed.items[i], builder->scratch),
                  builder->scratch);
    note_regrouped(builder, files, &change->regrouped);
    TRY(add_files(builder, &change->added, err));
    TRY(carry_manifests(builder, files, err));
    for (size_t i = 0; i < builder->removed.entries.count; i++) {
        const MapEntry *entry = &builder->removed.entries.items[i];
        if (!entry->value)
            return FAIL(err, ERR_CONFLICT, "%.*s is no longer in the table",
                        BYTES_SHOWN(entry->key));
    }
    for (size_t i = 0; i < builder->bins.count; i++) {
        if (builder->bins.items[i].entries_each && builder->bins.items[i].entries.count)
            TRY(flush_regrouped(builder, &builder->bins.items[i], err));
    }
    return flush_bins(builder, builder->bins.items, builder->bins.count, err);
}

// Data manifests first, each kind newest first. Returns the number of row ids that it hands out.
static int64_t list_manifests(Builder *builder, ManifestFiles *out)
{
    int64_t row_ids = 0;
    for (int deletes = 0; deletes <= 1; deletes++) {
        for (size_t i = 0; i < builder->fresh.count + builder->kept.count; i++) {
            ManifestFile listed = i < builder->fresh.count
                                      ? builder->fresh.items[i]
                                      : builder->kept.items[i - builder->fresh.count];
            if (listed.holds_deletes != deletes)
                continue;
            if (!deletes && builder->target.first_row_id >= 0 && listed.first_row_id < 0) {
                listed.first_row_id = builder->target.first_row_id + row_ids;
                row_ids += listed.added_rows + listed.existing_rows;
            }
            VEC_PUSH(builder->scratch, *out, listed);
        }
    }
    return row_ids;
}

static json_t *describe_snapshot(const ManifestTarget *target, const Change *change,
                                 const char *list, int64_t row_ids)
{
    json_t *snapshot = json_object();
    if (target->metadata->format_version > 1)
        json_put_int(snapshot, "sequence-number", target->sequence_number);
    json_put_int(snapshot, "snapshot-id", target->snapshot_id);
    if (target->parent_id != NO_SNAPSHOT)
        json_put_int(snapshot, "parent-snapshot-id", target->parent_id);
    json_put_text(snapshot, "manifest-list", list);
    const int32_t schema_id = change->schema_id ? *change->schema_id : target->metadata->schema->id;
    if (schema_id >= 0)
        json_put_int(snapshot, "schema-id", schema_id);
    if (target->first_row_id >= 0) {
        json_put_int(snapshot, "first-row-id", target->first_row_id);
        json_put_int(snapshot, "added-rows", row_ids);
    }
    return snapshot;
}

Status change_write_snapshot(Store *store, const Metadata *metadata, const Snapshot *parent,
                             const FileSet *files, const Change *change, int64_t now_ms,
                             Arena *arena, Strings *written, json_t **out, Error *err)
{
    if (metadata->last_sequence_number > INT64_MAX / 2 || metadata->next_row_id > INT64_MAX / 2 ||
        files->totals.records > INT64_MAX / 4)
        return FAIL(err, ERR_UNSUPPORTED, "the table has run out of sequence numbers or row ids");
    SCOPED(arena_release) Arena scratch = {0};
    const int32_t version = metadata->format_version;
    Builder builder = {
        .store = store,
        .target = {.metadata = metadata,
                   .snapshot_id = change->snapshot_id ? change->snapshot_id : random_id(),
                   .parent_id = snapshot_id_of(parent),
                   .sequence_number = version > 1 ? metadata->last_sequence_number + 1 : 0,
                   .first_row_id = version > 2 ? metadata->next_row_id : -1},
        .name = random_uuid(&scratch),
        .scratch = &scratch,
        .arena = arena,
        .written = written};
    TRY(settings_read(&metadata->properties, &builder.settings, err));
    TRY(write_manifests(&builder, files, change, err));

    ManifestFiles list = {0};
    const int64_t row_ids = list_manifests(&builder, &list);
    const char *location =
        new_location(&builder, arena_printf(&scratch, "snap-%" PRId64 "-1-%s.avro",
                                            builder.target.snapshot_id, builder.name));
    TRY(manifest_list_write(store, location, &builder.target, list.items, list.count, err));

    *out = json_give(describe_snapshot(&builder.target, change, location, row_ids), arena);
    json_put_int(*out, "timestamp-ms", parent ? MAX(now_ms, parent->timestamp_ms) : now_ms);
    json_put(*out, "summary", summary_of_change(change, &files->totals));
    return OK;
}

static void mark_in_use(Map *spared, const FileSet *files, const ContentFile *data, bool is_new,
                        Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    const FileList deletes = fileset_deletes_for(files, data, &scratch);
    for (size_t i = 0; i < deletes.count; i++) {
        // No position delete that is already there can name a new file.
        const Bytes identity = file_identity(deletes.items[i], &scratch);
        if ((!is_new || deletes.items[i]->content == CONTENT_EQUALITY_DELETES) &&
            !map_has(spared, identity))
            map_entry(spared, arena_copy(arena, identity), arena);
    }
}

void change_drop_idle_deletes(Change *change, const FileSet *files, Arena *arena)
{
    if (!files->totals.delete_files)
        return;
    SCOPED(arena_release) Arena scratch = {0};
    Map removed = {0}, spared = {0};
    for (size_t i = 0; i < change->removed.count; i++)
        map_entry(&removed, file_identity(change->removed.items[i], &scratch), &scratch);
    const FileList data = fileset_data_files(files, &scratch);
    for (size_t i = 0; i < data.count; i++) {
        if (!map_has(&removed, bytes_of(data.items[i]->path)))
            mark_in_use(&spared, files, data.items[i], false, &scratch);
    }
    for (size_t i = 0; i < change->added.count; i++) {
        const ContentFile *file = &change->added.items[i];
        if (file->content == CONTENT_DATA && file->sequence_number != INHERITED)
            mark_in_use(&spared, files, file, true, &scratch);
    }
    const FileList deletes = fileset_delete_files(files, &scratch);
    for (size_t i = 0; i < deletes.count; i++) {
        const Bytes identity = file_identity(deletes.items[i], &scratch);
        if (!map_has(&spared, identity) && !map_has(&removed, identity))
            VEC_PUSH(arena, change->removed, deletes.items[i]);
    }
}
