// When engines last loaded each table, which services yield to (deferral.h). Tables share a few
// thousand places, and a collision only delays a compaction. Threads may share a Loads.
#pragma once
#include "server/db/db.h"

typedef struct Loads Loads;

// If it `shares`, what is noted here reaches the database, and so other processes, within seconds.
MUST_USE Status loads_open(Db *db, bool shares, Loads **out, Error *err);
void loads_close(Loads *loads); // Accepts NULL.

void loads_note(Loads *loads, const char *table_uuid); // Cheap.
// In this process or one that shares; 0 for never.
MUST_USE Status loads_last(Loads *loads, const char *table_uuid, int64_t *out_ms, Error *err);
