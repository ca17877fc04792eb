// A table's metadata as engines are to see it. Their cleaners would delete files that another
// catalog ref, an import's source or Paimon needs, so there it shows those as turned off.
#pragma once
#include "server/catalog/catalog.h"

// The result is held by `arena`. Safe from any thread.
const Metadata *catalog_show_table(Catalog *catalog, const Table *table, Arena *arena);
