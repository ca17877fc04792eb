// Sorting entries by key, in time that follows their number, since hashes are spread evenly.
#pragma once
#include "storage/index/segment.h"

void entries_sort(SegmentEntry *entries, size_t count); // Takes as much memory again meanwhile.
