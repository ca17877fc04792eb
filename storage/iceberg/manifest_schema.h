// The Avro schemas that manifests and manifest lists are written with, as JSON in `arena`.
#pragma once
#include "storage/column/type.h"
#include "storage/iceberg/manifest_fields.h"

Bytes manifest_schema(int32_t format_version, const Type *partition, Arena *arena);
Bytes manifest_list_schema(int32_t format_version, Arena *arena);
