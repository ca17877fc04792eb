// What the parts of table metadata (schemas, specs, snapshots and so on) share in handling JSON.
#pragma once
#include "base/json.h"

// The compact text of a part, in `arena`. Members that are null are left out, since Iceberg's
// Java reader refuses most of them.
Bytes part_text(const json_t *json, Arena *arena);

// The members of `object` that the NULL-ended list does not name, each as `,"key":value`.
Bytes part_unknown_text(const json_t *object, const char *const *known, Arena *arena);

// A deep copy to change, held by `arena`.
json_t *part_copy(const json_t *json, Arena *arena);

// ERR_INVALID unless `json` is an object. `what` is such as "a snapshot".
MUST_USE Status part_check_object(const json_t *json, const char *what, Error *err);

// An item of an array of ids. Fails with ERR_INVALID, naming the array by `key`.
MUST_USE Status part_id(const json_t *item, const char *key, int32_t *out, Error *err);
