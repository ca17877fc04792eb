// An engine that retries on a new head can send position deletes for a file that a compaction has
// replaced meanwhile. They would land and delete nothing, leaving an updated row there twice.
#pragma once
#include "server/commit/draft.h"

// ERR_CONFLICT if this snapshot of the draft, an overwrite or a delete, adds position deletes whose
// entry names one data file, and neither it nor its parent holds that file. Only manifests are
// read, and a snapshot whose manifests cannot be read passes, as does NO_SNAPSHOT.
MUST_USE Status lost_deletes_check(const Draft *draft, int64_t snapshot_id, Error *err);
