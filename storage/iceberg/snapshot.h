// Snapshots, as table metadata lists them. A Snapshot is a shared object (base/shared.h).
#pragma once
#include "storage/iceberg/properties.h"

#define NO_SNAPSHOT INT64_C(-1)
#define MAIN_BRANCH "main"

typedef struct Snapshot {
    int64_t id;
    int64_t parent_id;       // Or NO_SNAPSHOT.
    int64_t sequence_number; // 0 in format v1.
    int64_t timestamp_ms;
    const char *manifest_list;        // NULL in an old v1 snapshot,
    Strings manifests;                // which names its manifests here.
    int32_t schema_id;                // Or -1.
    int64_t first_row_id, added_rows; // -1 before format v3.
    const char *operation;            // "" when there is no summary.
    Properties summary;               // With "operation".
    Bytes text;                       // Its JSON, with fields that we do not know.
} Snapshot;

// *out is held by `arena`. Fails with ERR_INVALID.
MUST_USE Status snapshot_from_json(const json_t *json, Arena *arena, const Snapshot **out,
                                   Error *err);

static inline int64_t snapshot_id_of(const Snapshot *snapshot)
{
    return snapshot ? snapshot->id : NO_SNAPSHOT;
}
