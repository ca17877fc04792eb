// Makes the versions of a source (source.h) into snapshots over the same files. All of the source
// that matters is read and checked first, so what is refused has written nothing.
#pragma once
#include "storage/formats/numbering.h"
#include "storage/iceberg/change.h"
#include "storage/parquet/writer.h"
#include "storage/scan/view.h"
#include "storage/write/output.h"

// In the summary of each such snapshot.
#define IMPORT_VERSION_KEY "frazil.import.version"
#define IMPORT_IDENTITY_KEY "frazil.import.source-id"

typedef struct ImportRequest {
    const char *format;
    const char *location;       // Canonical, with no slash at the end.
    Strings key;                // Top-level columns.
    Properties partition_types; // As in SourceQuery.
} ImportRequest;

// What the footer of a file, and its vector, came to.
typedef struct ImportedFile {
    ParquetSummary summary; // Unless the table had the file,
    const ContentFile *had; // as this.
    Value *partition;
    const RowSet *deleted; // Or NULL.
} ImportedFile;

typedef struct Import {
    SourceTable source;
    size_t first;             // The versions from this one on are to be taken, in order.
    bool continues;           // The table has the version before it.
    const Numbered **schemas; // One for each of them,
    ImportedFile *files;      // and for each of the source's files that they need.
    const char *mapping;
    const char *retired; // As in used_names.h; or NULL.
} Import;

// `view` is the head of a table that came from this source, or NULL for a new one. It is
// ERR_CONFLICT if anything else has written to the table, or if the source is no longer the one
// that it was. Otherwise it fails as a SourceReader does. *out lives in `arena`, and borrows the
// view.
MUST_USE Status import_read(Store *store, const ImportRequest *request, const TableView *view,
                            Arena *arena, Import *out, Error *err);

static inline int64_t import_count(const Import *import) // Of the versions to be taken.
{
    return (int64_t)(import->source.versions.count - import->first);
}

bool import_needs_version_3(const Import *import); // As a new table.

// These results live in `arena`.
json_t *import_spec(const Import *import, size_t version, Arena *arena);
// Updates that give the table the version's schema, partitioning and name mapping.
json_t *import_updates(const Import *import, size_t version, const Metadata *metadata,
                       Arena *arena);
// The change to `head`, which has had those. It writes the delete files.
MUST_USE Status import_change(const Import *import, size_t version, const Output *output,
                              const TableView *head, Arena *arena, Change *out, Error *err);
