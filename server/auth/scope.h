// What a caller may reach in S3 through one table. Safe from any thread; results live in `arena`.
#pragma once
#include "server/auth/access.h"
#include "server/catalog/confinement.h"

// Folders that are canonical and plain (location_is_plain()), with a slash at the end. A
// SERVERS_FOLDER is only to be read, at any depth: a rebuild would believe markers in one.
typedef struct Scope {
    Strings readable, writable; // What is writable is also listed as readable.
} Scope;

// For the table of this name or, if there is none, for those staged under it, which are only for
// those who may create a table there. With a `uuid`, no other table counts. Else ERR_NO_TABLE.
MUST_USE Status scope_of_name(const Caller *caller, const Catalog *catalog, const TableName *name,
                              const char *uuid, Arena *arena, Scope *out, Error *err);

// These take a location that is canonical. A listing's prefix is one too.
bool scope_may_read(const Scope *scope, const char *location);
bool scope_may_write(const Scope *scope, const char *location);

// The parts of one of its folders; the key ends with a slash, or is empty.
const char *scope_bucket(const char *folder, Arena *arena);
const char *scope_key(const char *folder);
