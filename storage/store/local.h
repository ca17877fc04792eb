// The store's back end for local disk.
#pragma once
#include "storage/store/backend.h"

// The caller owns the result until its close operation.
StoreBackend *local_open(void);

// Durably makes the folder that a canonical location names, and its parents, following links.
MUST_USE Status local_make_root(const char *root, Error *err);
