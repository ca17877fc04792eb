// The summary of a snapshot that frazil writes.
#pragma once
#include "storage/iceberg/change.h"

// `before` is the parent's totals. The caller owns the result.
json_t *summary_of_change(const Change *change, const FileTotals *before);
