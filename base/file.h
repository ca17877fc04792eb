// Small files of settings and secrets.
#pragma once
#include "base/arena.h"

// Up to 1 MB of text, without the white space at its end. *out lives in `arena`. Fails with
// ERR_INVALID, naming the file and never quoting it.
MUST_USE Status file_read_text(const char *path, Arena *arena, char **out, Error *err);

// The text of the file that the variable NAME_FILE names, which must not be empty; or else NAME's
// value; or else NULL.
MUST_USE Status file_or_variable(const char *name, Arena *arena, const char **out, Error *err);
