// Whether Delta's readers see in a data file what Iceberg's do. Only its footer can tell: Delta
// knows no name mapping, default or promotion, and without column mapping it goes by name. Safe
// from any thread.
#pragma once
#include "storage/scan/view.h"

// ERR_CONFLICT if they would pick other columns by name, and ERR_UNSUPPORTED, naming the file, for
// what column mapping does not mend.
MUST_USE Status mirror_fit(const TableView *view, const ContentFile *file, bool is_mapped,
                           Error *err);
