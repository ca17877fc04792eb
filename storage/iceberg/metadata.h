// Table metadata: an immutable shared object (base/shared.h). Versions share their schemas, specs
// and snapshots, and each of those keeps its JSON text, so that neither a load nor a commit parses
// or dumps history. Fields that we do not know survive.
#pragma once
#include "storage/iceberg/schema.h"
#include "storage/iceberg/snapshot.h"
#include "storage/iceberg/spec.h"
#include "storage/store/store.h"

#define FORMAT_VERSION_DEFAULT 2
#define FORMAT_VERSION_MAX 3
#define METADATA_BYTES_MAX ((size_t)256 << 20) // Of a file that we read, uncompressed.

typedef struct SnapshotRef {
    const char *name;
    int64_t snapshot_id;
    bool is_branch;
    int64_t min_snapshots_to_keep, max_snapshot_age_ms, max_ref_age_ms; // -1: not set.
    Bytes unknown_text; // Members that we do not know, each as `,"key":value`.
} SnapshotRef;

typedef struct SnapshotLogEntry {
    int64_t timestamp_ms, snapshot_id;
} SnapshotLogEntry;

typedef struct MetadataLogEntry {
    int64_t timestamp_ms;
    const char *location;
} MetadataLogEntry;

typedef struct StatisticsFile {
    int64_t snapshot_id;
    const char *path;
    Bytes text;
} StatisticsFile;

typedef VEC(StatisticsFile) StatisticsFiles;

typedef struct EncryptionKey {
    const char *id;
    Bytes text;
} EncryptionKey;

typedef struct Metadata {
    int32_t format_version;
    const char *uuid;     // Lower case.
    const char *location; // With no slash at the end.
    int64_t last_sequence_number, last_updated_ms, next_row_id;
    int32_t last_column_id, last_partition_id;

    VEC(const Schema *) schemas;
    VEC(const PartitionSpec *) specs;
    VEC(const SortOrder *) sort_orders;
    const Schema *schema; // The current ones.
    const PartitionSpec *spec;
    const SortOrder *sort_order;

    Properties properties;
    VEC(const Snapshot *) snapshots; // In the order that they were added.
    VEC(SnapshotRef) refs;           // Holds "main" whenever there is a current snapshot.
    VEC(SnapshotLogEntry) snapshot_log;
    VEC(MetadataLogEntry) metadata_log;
    StatisticsFiles statistics, partition_statistics;
    VEC(EncryptionKey) encryption_keys;
    Bytes unknown_text; // As in SnapshotRef.

    int64_t lane; // Not stored. Lines of one table's versions that differ in it are cached apart.

    const Snapshot **snapshot_slots; // The hash table behind metadata_snapshot().
    size_t snapshot_slot_count;

    // Set once the version has been loaded or sealed (update.h).
    const char *file;                      // Where it is stored; NULL while staged.
    Bytes text;                            // Its JSON, uncompressed.
    size_t snapshots_start, snapshots_end; // Where in it the snapshots lie.
} Metadata;

// Reads a metadata file, gzipped or not. *out is held by `arena`. A damaged file is ERR_CORRUPT,
// and a format version above ours is ERR_UNSUPPORTED.
MUST_USE Status metadata_load(Store *store, const char *file, Arena *arena, const Metadata **out,
                              Error *err);
// The same for the contents of `file`. An old v1 table with no UUID gets one from its location.
MUST_USE Status metadata_parse(Bytes contents, const char *file, Arena *arena, const Metadata **out,
                               Error *err);
// Writes a sealed version to its file, with store_create_soon().
MUST_USE Status metadata_save(Store *store, const Metadata *metadata, Error *err);

// The text with only the snapshots that refs point at, as three pieces to send in a row. They are
// borrowed from the metadata, or live in `arena`.
void metadata_text_of_refs(const Metadata *metadata, Arena *arena, Bytes out[3]);

// These return NULL for what is not there. Results are borrowed from the metadata.
const Schema *metadata_schema(const Metadata *metadata, int32_t id);
const PartitionSpec *metadata_spec(const Metadata *metadata, int32_t id);
const SortOrder *metadata_sort_order(const Metadata *metadata, int32_t id);
const Snapshot *metadata_snapshot(const Metadata *metadata, int64_t id); // Constant time.
const SnapshotRef *metadata_ref(const Metadata *metadata, const char *name);
const Snapshot *metadata_head(const Metadata *metadata, const char *ref_name);
// The field in the current schema or, if it was dropped, in the newest one that has it.
const Field *metadata_field(const Metadata *metadata, int32_t field_id);

// The struct of a spec's partition values, with optional fields. One whose transform or source
// column is unknown has TYPE_UNKNOWN. Borrows from the metadata.
Type metadata_partition_type(const Metadata *metadata, const PartitionSpec *spec, Arena *arena);

// Where a new file goes, heeding write.metadata.path and write.data.path.
const char *metadata_folder(const Metadata *metadata, Arena *arena);
const char *metadata_data_folder(const Metadata *metadata, Arena *arena);
