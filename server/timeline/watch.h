// Waiting for commits. This server's end a wait at once; so that another server's are seen too, no
// wait lasts longer than WATCH_POLL_MS. Threads may share a Watch.
//     const uint64_t mark = watch_mark(watch, uuid);
//     …look at the database, and if nothing is new…
//     watch_wait(watch, uuid, mark, time_left_ms);
#pragma once
#include "server/catalog/catalog.h"

#define WATCH_POLL_MS 200

typedef struct Watch Watch;

Watch *watch_open(Catalog *catalog); // Subscribes to it.
void watch_close(Watch *watch);      // Accepts NULL.

// A NULL UUID stands for every table.
uint64_t watch_mark(Watch *watch, const char *table_uuid);
// May also return when nothing has happened.
void watch_wait(Watch *watch, const char *table_uuid, uint64_t mark, int64_t timeout_ms);
