// The table properties that frazil acts on, typed and with their defaults.
#pragma once
#include "storage/iceberg/properties.h"

// Refuses, with ERR_INVALID, a `frazil.*` property that is unknown or ill-formed, and an
// ill-formed one of Iceberg's own that frazil acts on. Other properties pass.
MUST_USE Status settings_check(const char *key, const char *value, Error *err);
