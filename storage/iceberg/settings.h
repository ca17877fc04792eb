// The table properties that frazil acts on, typed and with their defaults.
#pragma once
#include "base/compress.h"
#include "storage/iceberg/properties.h"

typedef enum Switch {
    SWITCH_UNSET = -1,
    SWITCH_OFF,
    SWITCH_ON,
} Switch;

typedef enum RebaseMode {
    REBASE_SERVICES,
    REBASE_OFF,
    REBASE_APPENDS,
} RebaseMode;

typedef enum MergeEngine {
    MERGE_LAST_ROW,
    MERGE_FIRST_ROW,
    MERGE_PARTIAL_UPDATE,
    MERGE_AGGREGATE,
} MergeEngine;

// Every number and choice is an int64_t, so that one table can describe them all.
typedef struct Settings {
    int64_t services_enabled; // A Switch.
    int64_t rebase;           // A RebaseMode.
    int64_t key_enforce;

    int64_t copy_on_write;
    int64_t merge_engine; // A MergeEngine.
    int64_t merge_tombstone_ms;

    int64_t compact_min_files;
    double compact_delete_ratio, compact_encode_saving;
    int64_t compact_quiet_ms, compact_load_quiet_ms, compact_max_delay_ms;
    int64_t compact_verify;
    int64_t spark_min_size, spark_quiet_ms;
    int64_t manifests_min_count;
    int64_t deletes_convert, deletes_load_wait_ms;
    int64_t statistics_enabled, statistics_interval_ms;
    int64_t retention_max_age_ms, retention_interval_ms; // -1: not set.
    int64_t import_interval_ms;                          // Likewise.
    int64_t mirror, mirror_checkpoint_interval; // The first is 1 for Delta, and otherwise 0.

    int64_t gc_enabled, clean_grace_ms, clean_checkpoint_age_ms;
    int64_t clean_orphan_age_ms, clean_orphan_interval_ms;
    int64_t clean_restore_ms; // -1: not set.
    int64_t is_held;          // No property: the catalog says that deletion must wait.
    int64_t archive_max_snapshots, archive_min_age_ms; // -1: not set.
    int64_t max_snapshot_age_ms, min_snapshots_to_keep, max_ref_age_ms;

    int64_t target_file_size;
    int64_t parquet_codec; // A Codec.
    int64_t parquet_level, parquet_group_size, parquet_group_rows, parquet_page_size;
    int64_t parquet_page_rows; // 0: not set.
    int64_t parquet_dictionary_size, parquet_bloom_size_max;
    int64_t metrics_max_inferred_columns;

    int64_t manifest_merge_enabled, manifest_merge_min_count, manifest_target_size;
} Settings;

// Refuses, with ERR_INVALID, a `frazil.*` property that is unknown or ill-formed, and an
// ill-formed one of Iceberg's own that frazil acts on. Other properties pass.
MUST_USE Status settings_check(const char *key, const char *value, Error *err);

// An ill-formed value, which only a registered table can have, is ERR_INVALID: a service must not
// guess what its owner meant. *out is filled all the same, with the default for such a value.
MUST_USE Status settings_read(const Properties *properties, Settings *out, Error *err);

#define WINDOW_PROPERTY "frazil.services.window" // As base/windows.h reads it.

#define READ_LOCATIONS_PROPERTY "frazil.read-locations"
#define IMPORT_SOURCE_PROPERTY "frazil.import.source"
#define IMPORT_FORMAT_PROPERTY "frazil.import.format"
#define IMPORT_RETIRED_PROPERTY "frazil.import.retired-names"
#define INDEX_COLUMNS_PROPERTY "frazil.index.columns"
#define RETENTION_COLUMN_PROPERTY "frazil.retention.column"

// How much of a column's metrics goes into manifests (write.metadata.metrics.*).
typedef struct MetricsMode {
    bool counts;
    size_t bound_length; // Characters or bytes: 0 for no bounds, SIZE_MAX for whole ones.
} MetricsMode;

bool metrics_mode_parse(const char *text, MetricsMode *out);

// These name columns, so storage/write/merge_rules.h binds them to a schema.
#define ORDER_BY_PROPERTY "frazil.merge.order-by"
#define AGGREGATE_PREFIX "frazil.merge.aggregate."
#define CHECK_PREFIX "frazil.check." // Bound by storage/write/constraints.h.

typedef enum Aggregate {
    AGGREGATE_LAST_NON_NULL,
    AGGREGATE_SUM,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
} Aggregate;

MUST_USE Status aggregate_parse(const char *key, const char *text, Aggregate *out, Error *err);
