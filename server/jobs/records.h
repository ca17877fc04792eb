// Keeps the schedule and the jobs in step with the catalog, in the transaction of each change.
#pragma once
#include "server/catalog/catalog.h"

void records_subscribe(Catalog *catalog); // jobs_open() does this.
