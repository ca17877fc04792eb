// What a Delta table's `protocol` and `metaData` actions say of how to read it.
#pragma once
#include "storage/formats/source.h"

// A reader feature or a type that cannot be honoured is ERR_UNSUPPORTED, by its name.
// *out lives in `arena`, and may borrow from `metadata`.
MUST_USE Status delta_layout(const json_t *protocol, const json_t *metadata, Arena *arena,
                             SourceLayout *out, Error *err);
