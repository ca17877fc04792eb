// A catalog database as a file: copying it, and putting it in place. Only its owner may read one.
// An `address` may also be PostgreSQL's.
#pragma once
#include "base/arena.h"

// A name beside `path` at which to prepare it. What is there goes when `arena` is released.
const char *db_file_draft(const char *path, Arena *arena);

// Copies one moment of a database that may be in use, to a new file, and changes nothing in it.
// The copy has the counter `is-copy` at 1, so that it is not served as it is.
// One that is damaged, or no catalog, is ERR_IO; one from a newer version is ERR_UNSUPPORTED.
MUST_USE Status db_file_copy(const char *address, const char *to, Error *err);

// ERR_EXISTS if a database, or the log of one, is there.
MUST_USE Status db_file_check_absent(const char *address, Error *err);

// Durably puts a closed file there, whole or not at all. It never overwrites. After a move to
// PostgreSQL the file remains, as a copy that is not served.
MUST_USE Status db_file_install(const char *draft, const char *address, Error *err);
