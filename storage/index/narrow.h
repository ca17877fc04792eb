// Scan planning's use of the record index.
#pragma once
#include "storage/index/index.h"
#include "storage/scan/plan.h"

// If the scan's filter, bound to `schema`, confines the whole key to some values, confines the scan
// to the files with a live row of such a key. It leaves the scan as it is when the index cannot
// answer, or would first have to read much. What it sets is held by `arena`.
void index_narrow_scan(Indexes *indexes, const Schema *schema, Arena *arena, Scan *scan);
