// A released migration never changes: a new one goes at the end. Text must sort byte by byte.
#include "server/db/migrations.h"

// NOLINTBEGIN(bugprone-suspicious-missing-comma): statements span several literals.
static const char *const first_schema[] = {
    // server/catalog. A ref sees its own entries and, behind them, its parent's up to
    // `parent_version`. Its `version` advances only when it is forked, which freezes the entries
    // that it has, so a fork copies nothing.
    "CREATE TABLE refs ("
    "  id BIGINT PRIMARY KEY,"
    "  name TEXT NOT NULL UNIQUE,"
    "  type TEXT NOT NULL," // branch or tag
    "  parent BIGINT REFERENCES refs (id),"
    "  parent_version BIGINT,"
    "  version BIGINT NOT NULL)",
    "INSERT INTO refs (id, name, type, version) VALUES (1, 'main', 'branch', 1)",

    "CREATE TABLE entries ("
    "  ref BIGINT NOT NULL REFERENCES refs (id),"
    "  namespace TEXT NOT NULL," // That holds the entry; empty at the top.
    "  kind TEXT NOT NULL,"      // namespace or table
    "  name TEXT NOT NULL,"
    "  version BIGINT NOT NULL,"           // The ref's, when the row was written.
    "  removed BIGINT NOT NULL DEFAULT 0," // Hides a frozen or inherited entry.
    "  created_ms BIGINT NOT NULL,"
    "  properties TEXT," // A namespace's, as JSON.
    "  uuid TEXT,"
    "  metadata_file TEXT,"
    "  adopted BIGINT NOT NULL DEFAULT 0,"
    "  PRIMARY KEY (ref, namespace, kind, name, version))",
    "CREATE INDEX entries_by_uuid ON entries (uuid, ref)",
    "CREATE INDEX entries_by_spaced_name ON entries (ref, namespace, kind, replace(name, '+', ' "
    "'))",

    "CREATE TABLE locations ("
    "  location TEXT NOT NULL," // Canonical, with a slash at the end.
    "  uuid TEXT NOT NULL,"
    "  owned BIGINT NOT NULL," // 0: the table keeps files there, but others may too.
    "  PRIMARY KEY (location, uuid, owned))",
    "CREATE INDEX locations_by_uuid ON locations (uuid)",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

const Migration catalog_migrations[] = {
    {first_schema, COUNT_OF(first_schema)},
};
const size_t catalog_migration_count = COUNT_OF(catalog_migrations);
