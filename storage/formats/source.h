// A table of another format, as far as an import needs to know it: its last versions, and which
// files each has. Readers only read, and what they return lives in their `arena`.
#pragma once
#include "storage/column/rowset.h"
#include "storage/iceberg/metadata.h"

#define SOURCE_VERSIONS_MAX 100 // The most that one import brings.
#define SOURCE_NO_ID (-1)
#define SOURCE_LIVE SIZE_MAX

// Versions with the same columns share one.
typedef struct SourceLayout {
    Type columns;         // A struct. A field has the id that files give it, or SOURCE_NO_ID.
    Type stored;          // The same under the names that files use.
    Strings partition_by; // Stored names of top-level columns, which files need not hold.
} SourceLayout;

typedef struct SourceVersion {
    int64_t number; // Ascending.
    const SourceLayout *layout;
    bool keeps_rows; // It only moved them.
} SourceVersion;

// Which rows of a file are deleted.
typedef struct SourceVector {
    int64_t count;    // 0: none.
    const char *file; // Where a blob of Puffin's form lies,
    int64_t offset, size;
    const RowSet *rows; // unless the rows are here.
} SourceVector;

// A Parquet file with one set of deleted rows. A version has a path once at most.
typedef struct SourceFile {
    const char *path; // Canonical.
    int64_t size, modified_ms;
    Properties partition; // By stored name, for source_partition_value(). Absent: null.
    SourceVector vector;
    const Type
        *stored;       // The columns under this file's names and all optional, unless the layout's.
    size_t first, end; // The versions that have it, as indexes; or to SOURCE_LIVE.
} SourceFile;

typedef struct SourceTable {
    const char *identity; // Another means another table, or if it is flat another state. Or NULL.
    bool is_flat;         // It gives one version, whose number need not change when its files do.
    // That number is the newest file's time, since a writer may put other rows under an old name.
    bool reuses_names;
    bool needs_v3;               // Whatever its layouts say.
    Strings key;                 // Top-level columns that are the key, if they can be.
    VEC(SourceVersion) versions; // At least one.
    size_t oldest;               // Those before this one cannot be had, and may have no layout.
    VEC(SourceFile) files;
} SourceTable;

typedef struct SourceQuery {
    Store *store;
    const char *location;       // Canonical, with no slash at the end.
    const Metadata *table;      // That follows it; or NULL.
    int64_t known;              // The version that this table has, or -1. None before it is wanted.
    Properties partition_types; // For a folder, which does not state them.
} SourceQuery;

// What cannot be imported faithfully is ERR_UNSUPPORTED, a folder that holds no such table is
// ERR_INVALID, and a damaged one is ERR_CORRUPT.
typedef Status SourceReader(const SourceQuery *query, Arena *arena, SourceTable *out, Error *err);
SourceReader delta_read, hive_read, hudi_read, hudi_read_optimized, paimon_read;

// ---- For readers ----

const char *source_folder(const char *location, Arena *arena); // Canonical, with no closing slash.
// A whole file of metadata, of up to 1 GiB.
MUST_USE Status source_get(Store *store, const char *location, Arena *arena, Bytes *out,
                           Error *err);
MUST_USE Status source_get_json(Store *store, const char *location, Arena *arena, json_t **out,
                                Error *err);
// Makes *out a struct of `count` fields, a list or a map, and returns the fields to be filled.
Field *source_nest(TypeKind kind, size_t count, Arena *arena, Type *out);
// ERR_UNSUPPORTED if a column, by its id, has changed as Iceberg cannot.
MUST_USE Status source_check_promotes(const Type *older, const Type *newer, Error *err);

// A partition value as these formats spell it; NULL is null. A time with no zone is in UTC.
MUST_USE Status source_partition_value(const Type *type, const char *text, Arena *arena, Value *out,
                                       Error *err);
// Whether the primitive type is `to`, or one that every Iceberg reader promotes to it.
bool source_type_widens(const Type *from, const Type *to);
const Field *source_field(const Type *type, const char *name); // A member of it, or NULL.

// Runs task() for each index below `count`, many at once. What it puts in its arena lasts as long
// as `arena`.
typedef Status (*SourceTask)(void *context, size_t index, Arena *arena, Error *err);
MUST_USE Status source_for_each(size_t count, SourceTask task, void *context, Arena *arena,
                                Error *err);
