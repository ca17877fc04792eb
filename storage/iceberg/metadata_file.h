// The files that hold the metadata of tables, views and functions. Results live in `arena`.
#pragma once
#include "storage/iceberg/properties.h"
#include "storage/store/store.h"

// Where such files go, heeding write.metadata.path.
const char *metadata_file_folder(const char *location, const Properties *properties, Arena *arena);

// A new name in that folder, numbered after the file `previous`, which may be NULL.
const char *metadata_file_next(const char *location, const Properties *properties,
                               const char *previous, Arena *arena);

// The number that starts such a file's name; -1 for any other name.
int64_t metadata_file_version(const char *file);

// Writes the text with store_create_soon(), gzipped if the name says so.
MUST_USE Status metadata_file_write(Store *store, const char *file, Bytes text, Error *err);

// Parses a file's contents, gzipped or not.
MUST_USE Status metadata_file_parse(Bytes contents, Arena *arena, json_t **out, Error *err);
