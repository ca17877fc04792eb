// Manifests and manifest lists of format versions 1 to 3, read by field id from any writer's Avro.
// Safe from any thread. A damaged file is ERR_CORRUPT, and every error names the file.
#pragma once
#include "storage/iceberg/metadata.h"

#define INHERITED INT64_C(-1) // A sequence number or row id that is null in the file.

typedef enum FileContent {
    CONTENT_DATA,
    CONTENT_POSITION_DELETES, // A deletion vector when the format is Puffin.
    CONTENT_EQUALITY_DELETES,
} FileContent;

typedef enum FileFormat {
    FORMAT_PARQUET,
    FORMAT_AVRO,
    FORMAT_ORC,
    FORMAT_PUFFIN,
} FileFormat;

typedef enum EntryStatus {
    ENTRY_EXISTING,
    ENTRY_ADDED,
    ENTRY_DELETED,
} EntryStatus;

typedef struct ColumnMetrics {
    int32_t field_id;
    int64_t size, value_count, null_count, nan_count; // -1: not recorded.
    Bytes lower, upper;                               // NULL data: not recorded.
} ColumnMetrics;

// A data or delete file with its manifest entry.
typedef struct ContentFile {
    EntryStatus status;
    int64_t snapshot_id;
    // May be INHERITED when written. As read, only file_sequence_number can be -1: writers from
    // before it existed left it unknown in EXISTING and DELETED entries, and it stays so.
    int64_t sequence_number, file_sequence_number;
    int64_t first_row_id; // INHERITED when written; as read, -1 only if the rows have no ids.
    bool inherits_sequence_number, inherits_row_id; // As read: the entry itself held null.

    FileContent content;
    FileFormat format;
    const char *path;
    int32_t spec_id;
    const Value *partition; // One for each of the spec's fields.
    Bytes partition_key;    // partition_key_of() these two.
    int64_t record_count, size;
    VEC(ColumnMetrics) metrics; // Ascending by field id.
    Bytes key_metadata;         // NULL data: not encrypted.
    VEC(int64_t) split_offsets;
    VEC(int32_t) equality_ids;
    int32_t sort_order_id;                // Or -1.
    const char *referenced_data_file;     // Or NULL.
    int64_t content_offset, content_size; // -1 unless a deletion vector.
} ContentFile;

// A new file's entry: ADDED, inheriting its numbers, with every optional field absent.
ContentFile content_file_new(FileContent content, FileFormat format, const char *path);
const ColumnMetrics *content_file_metrics(const ContentFile *file, int32_t field_id); // Or NULL.

// A copy that borrows nothing, of a file that was read with this metadata.
ContentFile *content_file_copy(const ContentFile *file, const Metadata *metadata, Arena *arena);

// Bytes that are equal exactly for the same spec and partition values.
Bytes partition_key_of(const PartitionSpec *spec, const Value *partition, Arena *arena);

typedef struct PartitionSummary {
    bool contains_null;
    int contains_nan;   // 0, 1, or -1 when not recorded.
    Bytes lower, upper; // NULL data: none.
} PartitionSummary;

// An entry of a manifest list.
typedef struct ManifestFile {
    const char *path;
    int64_t size;
    int32_t spec_id;
    bool holds_deletes;
    int64_t sequence_number, min_sequence_number, snapshot_id;
    int64_t added_files, existing_files, deleted_files; // -1: not recorded (v1).
    int64_t added_rows, existing_rows, deleted_rows;
    bool has_partitions;
    VEC(PartitionSummary) partitions;
    Bytes key_metadata;
    int64_t first_row_id; // Or -1.
} ManifestFile;

typedef VEC(ManifestFile) ManifestFiles;
typedef VEC(ContentFile) ContentFiles;

// A snapshot's manifests, also for an old v1 snapshot with no list. A list is damaged if it has
// fewer entries than our writer counted in its header, or none while the snapshot's summary counts
// data files. *out lives in `arena`.
MUST_USE Status manifest_list_read(Store *store, const Snapshot *snapshot, Arena *arena,
                                   ManifestFiles *out, Error *err);

// All entries, DELETED ones too, with what they inherit from `manifest` filled in. A file is
// damaged if it is shorter than the list says, unless it has as many entries as the list counts:
// real writers get either figure wrong. *out lives in `arena` and borrows nothing. With NULL
// `metadata`, partitions and metrics are skipped: enough to learn the paths.
MUST_USE Status manifest_read(Store *store, const Metadata *metadata, const ManifestFile *manifest,
                              Arena *arena, ContentFiles *out, Error *err);

// The same, one entry at a time. Its partition and that one's key live in `arena`, and the rest
// only during the call. The file may prove damaged after some entries have been visited.
typedef Status (*EntryVisitor)(void *context, const ContentFile *entry, Error *err);
MUST_USE Status manifest_visit(Store *store, const Metadata *metadata, const ManifestFile *manifest,
                               EntryVisitor visit, void *context, Arena *arena, Error *err);

// The snapshot that manifests are being written for.
typedef struct ManifestTarget {
    const Metadata *metadata;
    int64_t snapshot_id, parent_id, sequence_number;
    int64_t first_row_id; // -1 before format v3.
} ManifestTarget;

// Writes a manifest, with store_create_soon(). The entries, at least one, share a spec and are all
// data or all deletes. ADDED and DELETED ones get the target's snapshot id, and only ADDED ones may
// inherit their sequence number. *out lives in `arena`, and has no first row id yet. A partition
// value of unknown type is ERR_UNSUPPORTED, and what the format version cannot hold is ERR_INVALID.
MUST_USE Status manifest_write(Store *store, const char *location, const ManifestTarget *target,
                               const ContentFile *entries, size_t count, Arena *arena,
                               ManifestFile *out, Error *err);

// Likewise writes a list of exactly these entries. From format v2 on they must have their counts.
MUST_USE Status manifest_list_write(Store *store, const char *location,
                                    const ManifestTarget *target, const ManifestFile *manifests,
                                    size_t count, Error *err);
