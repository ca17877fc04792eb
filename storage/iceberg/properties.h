// A map of strings, as table properties and snapshot summaries are. Zero-initialised, it is empty.
#pragma once
#include "base/json.h"

typedef struct Property {
    const char *key, *value;
} Property;

typedef VEC(Property) Properties;

const char *properties_get(const Properties *properties, const char *key); // Or NULL.
// Adds or replaces, copying both strings into `arena`.
void properties_set(Properties *properties, const char *key, const char *value, Arena *arena);
Properties properties_copy(const Properties *properties, Arena *arena); // With the strings.

// Copies a JSON object, or NULL, into `arena`. A value that is no string is ERR_INVALID.
MUST_USE Status properties_from_json(const json_t *object, Arena *arena, Properties *out,
                                     Error *err);
json_t *properties_to_json(const Properties *properties); // The caller owns it.
