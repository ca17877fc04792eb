// What the readers of manifests and of manifest lists share: finding the specification's fields
// in the records of any writer. Failures are ERR_CORRUPT unless said otherwise.
#pragma once
#include "storage/avro/container.h"
#include "storage/iceberg/manifest_fields.h"
#include "storage/store/store.h"

// Reads a whole file into `scratch`, which should have this budget. An encrypted one is
// ERR_UNSUPPORTED. Fails as store_get() does too, and every error names the file.
#define LAYOUT_SCRATCH_BYTES ((size_t)1 << 30)
MUST_USE Status layout_open_file(Store *store, const char *location, Arena *scratch,
                                 AvroReader **out, Error *err);

// A writer's record type, matched with one of the specification's.
typedef struct Layout {
    const AvroType *record;
    const ManifestField **fields; // For each of the writer's fields; NULL where it is unknown.
} Layout;

// Matches by id, and by name where the writer gave none. `type` may be a union with null.
// Fails if a field that every format version requires is missing.
MUST_USE Status layout_match(const AvroType *type, const ManifestRecord *expected, Arena *arena,
                             Layout *out, Error *err);
const AvroType *layout_type_of(const Layout *layout, ManifestFieldId id); // Or NULL.

// A field that is known and not null.
typedef struct LayoutItem {
    const ManifestField *field;
    Value value;          // For a single value, which has the field's shape;
    const AvroType *type; // for the other shapes, whose input the visitor must consume.
} LayoutItem;

typedef Status (*LayoutVisitor)(void *context, Cursor *in, const LayoutItem *item, Error *err);
MUST_USE Status layout_read(const Layout *layout, Cursor *in, LayoutVisitor visit, void *context,
                            Error *err);

// Copies a location into `arena`.
MUST_USE Status layout_path(Bytes text, Arena *arena, const char **out, Error *err);
// Copies key metadata. Some writers put no bytes where they mean null.
Bytes layout_key_metadata(Bytes bytes, Arena *arena);
