// The live files of one snapshot: an immutable shared object (base/shared.h). Each ref's newest set
// is cached, and sets share parsed manifests, so a new snapshot's costs the manifests that changed.
#pragma once
#include "base/cache.h"
#include "base/map.h"
#include "storage/iceberg/manifest.h"

// Where tables' files are read from, and the cache of what was parsed from them.
typedef struct Storage {
    Store *store;
    Cache *cache;
} Storage;

typedef VEC(const ContentFile *) FileList;

// One manifest's live entries; a shared object.
typedef struct Manifest {
    FileList files;
    Map by_identity;  // See file_identity().
    Map by_target;    // Position deletes that name one data file: its path to a FileList.
    Map by_partition; // Other deletes of one partition: its key to a FileList.
    FileList global;  // Equality deletes that apply to every partition.
} Manifest;

// Lists a file in all but `by_identity`. Its spec may be NULL.
void manifest_add_file(Manifest *manifest, const ContentFile *file, const PartitionSpec *spec,
                       Arena *arena);

typedef struct FileTotals {
    int64_t data_files, delete_files, size;
    int64_t records, position_deletes, equality_deletes;
} FileTotals;

typedef struct FileSet {
    const char *list_path;      // Or NULL.
    ManifestFiles list;         // Every entry has its counts.
    const Manifest **manifests; // One for each entry of the list.
    FileTotals totals;
} FileSet;

// A NULL snapshot gives the empty set. *out is held by `arena`. Fails as manifest_read() does.
MUST_USE Status fileset_load(const Storage *storage, const Metadata *metadata,
                             const Snapshot *snapshot, Arena *arena, const FileSet **out,
                             Error *err);

// The same with no cache, sharing what it can with `near`, which may be NULL.
MUST_USE Status fileset_read(Store *store, const Metadata *metadata, const Snapshot *snapshot,
                             const FileSet *near, Arena *arena, const FileSet **out, Error *err);

// One manifest, cached on its own, with an empty `by_identity`. *out is held by `arena`.
MUST_USE Status manifest_load(const Storage *storage, const Metadata *metadata,
                              const ManifestFile *listed, Arena *arena, const Manifest **out,
                              Error *err);
// A cache key that starts with `word` and stands for all that the manifest's entries depend on.
Bytes manifest_cache_key(const char *word, const Metadata *metadata, const ManifestFile *listed,
                         Arena *arena);

// What tells a file from the others: its path, and for a deletion vector its offset too.
Bytes file_identity(const ContentFile *file, Arena *arena);
// The one data file that a position delete file or a vector is for; empty if it names none.
Bytes file_target(const ContentFile *deletes);
void file_totals_add(FileTotals *totals, const ContentFile *file);

// Entries in these results are borrowed from the set.
FileList fileset_data_files(const FileSet *set, Arena *arena);
FileList fileset_delete_files(const FileSet *set, Arena *arena);
FileList files_of_kind(FileList files, FileContent content, Arena *arena);
const ContentFile *fileset_find(const FileSet *set, const char *data_path); // Or NULL.

const ContentFile *fileset_find_same(const FileSet *set, const ContentFile *file); // Or NULL.
// The files of `set` that `other` lacks. It looks only at manifests that they do not share.
FileList fileset_subtract(const FileSet *set, const FileSet *other, Arena *arena);

// Those of `files` that are not among `others`.
FileList files_without(FileList files, FileList others, Arena *arena);

// The live files that two snapshots, either of which may be NULL, do not share. It reads only the
// manifests that they do not share, and no cache. Results are held by `arena`.
MUST_USE Status fileset_diff(Store *store, const Metadata *metadata, const Snapshot *before,
                             const Snapshot *after, Arena *arena, FileList *out_added,
                             FileList *out_removed, Error *err);

// The delete files that may apply to a data file, by the specification's scope rules. A deletion
// vector hides position delete files.
FileList fileset_deletes_for(const FileSet *set, const ContentFile *data, Arena *arena);
// Its two steps, for those who go through the delete manifests one at a time.
void manifest_add_deletes_for(const Manifest *manifest, const ContentFile *data, Arena *arena,
                              FileList *out);
void deletes_drop_hidden(FileList *deletes);
