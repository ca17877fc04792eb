// The columns of a Hudi table, which its commits state as an Avro schema.
#pragma once
#include "storage/formats/source.h"

// With `has_meta`, Hudi's own five come first. A type that Iceberg lacks is ERR_UNSUPPORTED.
// *out lives in `arena`.
MUST_USE Status hudi_columns(const char *schema, bool has_meta, Arena *arena, Type *out,
                             Error *err);
