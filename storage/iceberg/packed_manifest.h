// A data manifest's live entries at about a third of their parsed size, so that the cache holds
// those of a large table. An immutable shared object (base/shared.h).
#pragma once
#include "storage/iceberg/fileset.h"

typedef struct PackedManifest PackedManifest;

// From the cache, or else read into it. *out is held by `arena`. Fails as manifest_read() does.
MUST_USE Status packed_manifest_load(const Storage *storage, const Metadata *metadata,
                                     const ManifestFile *listed, Arena *arena,
                                     const PackedManifest **out, Error *err);

size_t packed_manifest_count(const PackedManifest *manifest);

// Room for one entry. Zero-initialised, it is empty; pair with unpacked_file_free().
typedef struct UnpackedFile {
    ContentFile file;
    Buffer metrics, split_offsets;
} UnpackedFile;

void unpacked_file_free(UnpackedFile *room);

// The result borrows from the manifest, and from `room` until that is next used.
const ContentFile *packed_manifest_file(const PackedManifest *manifest, size_t index,
                                        UnpackedFile *room);
