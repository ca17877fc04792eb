// Taking old versions out of a mirror, or all of them. The site must allow deletion. After a
// failure or a crash, doing the same again finishes the work.
#pragma once
#include "storage/formats/mirror_log.h"

// Removes the versions before `first`, and the vector files that only they name. If damage keeps
// that version from being read, more go.
MUST_USE Status mirror_trim(MirrorLog *log, const MirrorSite *site, int64_t first, Error *err);

// Removes the log and its vector files. ERR_EXISTS, with nothing removed, if it is not ours.
MUST_USE Status mirror_remove(const MirrorSite *site, Error *err);
