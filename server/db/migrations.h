// The schema of the catalog database, as the steps that build it. Its version is their count.
#pragma once
#include "server/db/db.h"

typedef struct Migration {
    const char *const *statements;
    size_t count;
} Migration;

extern const Migration catalog_migrations[];
extern const size_t catalog_migration_count;

// ERR_UNSUPPORTED for a database that has had more than `count` steps.
MUST_USE Status migrations_check_version(int64_t version, size_t count, Error *err);

// db_open() with other steps than the catalog's.
MUST_USE Status db_open_with(const char *address, const Migration *migrations, size_t count,
                             Db **out, Error *err);
