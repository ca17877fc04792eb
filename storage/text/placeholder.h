// What Debezium sends for a large value that an update left as it was, and that the database's log
// therefore lacks. It is one text, dressed up as the column's type.
#pragma once
#include "storage/text/datum.h"

typedef struct Placeholder {
    Bytes text, base64, uuid, json_map;
} Placeholder;

Placeholder placeholder_of(const char *text, Arena *arena); // It lives in `arena`.
bool placeholder_matches(const Placeholder *placeholder, const Datum *column);
