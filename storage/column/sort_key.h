// Values as bytes that compare as the values do, so that rows sort by one comparison of bytes.
// No value's bytes begin another's, and they stay the same when its type is promoted within a kind.
#pragma once
#include "storage/column/value.h"

void sort_key_append(Buffer *out, Value value, bool descending, bool nulls_first);
void sort_key_append_present(Buffer *out, Value value); // Ascending and shorter, for never null.
