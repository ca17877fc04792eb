// Equality deletes, turned into the positions that they remove from a data file.
#pragma once
#include "storage/column/rowset.h"
#include "storage/scan/view.h"

// Adds to `out` the rows of `data` that match any of these equality delete files. What was found
// for a data file is cached, so that only delete files that are new to it cost a scan.
MUST_USE Status equality_find_rows(const TableView *view, const ContentFile *data, FileList deletes,
                                   RowSet *out, Error *err);

// Fails if the delete file itself is at fault, whatever it applies to.
MUST_USE Status equality_try_reading(const TableView *view, const ContentFile *deletes, Error *err);

// False when `deletes` is an equality delete file whose metrics rule out every row of `data`.
bool equality_may_reach(const Metadata *metadata, const ContentFile *deletes,
                        const ContentFile *data);
