// Indexes, caches and older snapshots all know a file by its name, and a folder's writers may put
// other rows under one. So the table keeps a record of the names that have left it: the first 12
// hex digits of each path's XXH3, in the property IMPORT_RETIRED_PROPERTY.
#pragma once
#include "storage/formats/source.h"
#include "storage/scan/view.h"

// What changes with the name, the size or the time of any file. It lives in `arena`.
const char *used_names_digest(const SourceTable *source, Arena *arena);

// ERR_CONFLICT unless each of the source's files is new to the table, or as it was when the view's
// snapshot was made from `known` and `digest`. *out_retired, in `arena`, is the next record.
MUST_USE Status used_names_check(const SourceTable *source, const TableView *view, int64_t known,
                                 const char *digest, Arena *arena, const char **out_retired,
                                 Error *err);
