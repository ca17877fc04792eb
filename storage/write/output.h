// Where and how a table's new data and delete files are written.
#pragma once
#include "storage/iceberg/manifest.h"
#include "storage/iceberg/settings.h"
#include "storage/parquet/writer.h"

typedef struct Output {
    Store *store;
    const Metadata *metadata;
    Settings settings;
    // Told of each file before it is written, so that one that is never committed can be deleted.
    // It is called on the writer's own thread, and borrows the location.
    Status (*claim)(void *context, const char *location, Error *err);
    void *context;
} Output;

// Why no data file of the table can be written faithfully, or NULL.
const char *output_obstacle(const Metadata *metadata, Arena *arena);

// Claims a new name that ends in `suffix`. *out lives in `arena`.
MUST_USE Status output_new_location(const Output *output, const char *suffix, Arena *arena,
                                    const char **out, Error *err);

// From the table's properties. A data file's key, and the columns that the properties name, get
// Bloom filters.
ParquetOptions output_parquet_options(const Output *output, FileContent content, Arena *arena);

// The manifest entry of a finished Parquet file in the partition of `beside`, with the metrics that
// the table's properties ask for. It lives in `arena`, and borrows `location`.
ContentFile output_describe(const Output *output, FileContent content, const char *location,
                            const ContentFile *beside, const ParquetSummary *summary, Arena *arena);

// Copies another file's spec and partition into `arena`.
void content_file_take_partition(ContentFile *file, const Metadata *metadata,
                                 const ContentFile *from, Arena *arena);
