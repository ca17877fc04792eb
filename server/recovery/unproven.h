// The end of a recovery: holding deletion, and reporting the files that no marker proves.
#pragma once
#include "server/recovery/work.h"

MUST_USE Status unproven_hold_all(Db *db, Error *err);
// Once every entry is in its place. It holds the tables that have been added, too.
MUST_USE Status unproven_find(Work *work, Error *err);
