// A store that keeps its objects, all below MEMORY_ROOT, in an arena. For one thread.
#pragma once
#include "storage/iceberg/fileset.h"

#define MEMORY_ROOT "mem://w"

// With an empty cache. A remote one has readers fetch ahead as they do from S3.
Storage memory_storage(bool is_remote, Arena *arena);
void memory_put(Store *store, const char *location, Bytes body);
