// A finished survey as the JSON of a schema, with the promises that row_source.h makes for it.
#pragma once
#include "storage/iceberg/schema.h"
#include "storage/text/survey.h"

MUST_USE Status body_schema_new(Survey *survey, Strings key, Arena *arena, json_t **out,
                                Error *err);
// The survey was opened on the type of `current`.
MUST_USE Status body_schema_evolve(const Survey *survey, const Schema *current,
                                   int32_t last_column_id, Arena *arena, json_t **out, Error *err);

// Fails as body_schema_new() would for want of columns, or of the key's.
MUST_USE Status body_schema_check(Survey *survey, Strings key, Error *err);
