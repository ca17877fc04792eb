// Deleting the files of a table's Delta log (storage/formats/mirror.h). They do not wait in the
// queue: a version must go before the files that it names, and a log that starts afresh uses the
// same names again. Safe from any thread.
#pragma once
#include "server/reclaim/reclaim.h"

// The caller has found no reclaim_obstacle(). Passes over any file outside the log's folder.
MUST_USE Status reclaim_mirror_log(Catalog *catalog, const char *table_uuid, const char *location,
                                   Strings files, Error *err);
// Queues vector files that the log no longer names.
MUST_USE Status reclaim_mirror_vectors(Db *db, const char *table_uuid, Strings files, Error *err);

// For a purge: deletes the table's mirror, and leaves any other log in the folder alone.
MUST_USE Status reclaim_whole_mirror(Catalog *catalog, const char *table_uuid, const char *folder,
                                     Error *err);
