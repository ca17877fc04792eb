// Finds a CSV body's delimiter and header from its first records.
#pragma once
#include "storage/text/csv_rows.h"

// Fills in the layout's delimiter and header line where they are 0. `expected` are names that the
// header is likely to have, if any are known. A body that cannot be read is left to the reader.
MUST_USE Status csv_layout_detect(TextBody *body, Strings expected, CsvLayout *layout, Error *err);
