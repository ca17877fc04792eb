// A released migration never changes: a new one goes at the end. Text must sort byte by byte.
#include "server/db/migrations.h"

// NOLINTBEGIN(bugprone-suspicious-missing-comma): statements span several literals.
static const char *const first_schema[] = {
    // server/catalog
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
    "  kind TEXT NOT NULL,"      // namespace, table, view or function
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
    "  owned BIGINT NOT NULL," // A ClaimKind of locations.h.
    "  PRIMARY KEY (location, uuid, owned))",
    "CREATE INDEX locations_by_uuid ON locations (uuid)",
    "CREATE TABLE read_locations ("
    "  uuid TEXT NOT NULL,"
    "  location TEXT NOT NULL,"
    "  PRIMARY KEY (uuid, location))",
    "CREATE TABLE staged ("
    "  ref BIGINT NOT NULL,"
    "  namespace TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  location TEXT NOT NULL,"
    "  expires_ms BIGINT NOT NULL,"
    "  PRIMARY KEY (ref, namespace, name, uuid, location))",

    "CREATE TABLE journal ("
    "  id BIGINT PRIMARY KEY,"
    "  time_ms BIGINT NOT NULL,"
    "  action TEXT NOT NULL,"
    "  kind TEXT NOT NULL,"
    "  ref BIGINT NOT NULL,"
    "  namespace TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  old_namespace TEXT,"
    "  old_name TEXT,"
    "  uuid TEXT,"
    "  metadata_file TEXT,"
    "  snapshot_id BIGINT)",

    // server/db
    "CREATE TABLE counters (name TEXT PRIMARY KEY, last BIGINT NOT NULL)",

    // server/timeline
    "CREATE TABLE events ("
    "  id BIGINT PRIMARY KEY,"
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  time_ms BIGINT NOT NULL,"
    "  origin TEXT NOT NULL,"
    "  action TEXT NOT NULL,"
    "  snapshot_id BIGINT NOT NULL," // -1: none.
    "  parent_id BIGINT NOT NULL,"
    "  manifest_list TEXT,"
    "  sent_manifest_list TEXT,"
    "  is_retained BIGINT NOT NULL," // Its snapshot is in the metadata or the archive.
    "  row_map TEXT,"
    "  heading TEXT NOT NULL,"
    "  detail TEXT,"
    "  row_preserving BIGINT NOT NULL)",
    "CREATE INDEX events_by_snapshot ON events (uuid, ref, snapshot_id)",
    "CREATE INDEX events_by_table ON events (uuid, ref, id)",
    "CREATE INDEX events_by_age ON events (is_retained, time_ms)",
    "CREATE INDEX events_by_action ON events (uuid, ref, origin, action, time_ms)",

    "CREATE TABLE consumers ("
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  branch TEXT NOT NULL,"
    "  snapshot_id BIGINT NOT NULL," // The last that it acknowledged; -1: none.
    "  max_age_ms BIGINT NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  acknowledged_ms BIGINT NOT NULL DEFAULT 0,"
    "  PRIMARY KEY (ref, uuid, name))",

    "CREATE TABLE archive ("
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  place BIGINT NOT NULL," // Counts up from the oldest.
    "  snapshot_id BIGINT NOT NULL,"
    "  time_ms BIGINT NOT NULL,"
    "  snapshot TEXT NOT NULL," // As JSON.
    "  PRIMARY KEY (uuid, ref, place))",
    "CREATE UNIQUE INDEX archive_by_snapshot ON archive (uuid, ref, snapshot_id)",

    "CREATE TABLE archived_log (" // When a snapshot was the head of main.
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  since_ms BIGINT NOT NULL,"
    "  until_ms BIGINT NOT NULL,"
    "  snapshot_id BIGINT NOT NULL,"
    "  PRIMARY KEY (uuid, ref, since_ms))",

    "CREATE TABLE receipts ("
    "  scope TEXT NOT NULL,"
    "  request_key TEXT NOT NULL,"
    "  fingerprint TEXT NOT NULL,"
    "  reply TEXT,"
    "  time_ms BIGINT NOT NULL,"
    "  PRIMARY KEY (scope, request_key))",
    "CREATE INDEX receipts_by_time ON receipts (time_ms)",

    // server/reclaim
    "CREATE TABLE deletions ("
    "  uuid TEXT NOT NULL,"
    "  location TEXT NOT NULL,"
    "  kind TEXT NOT NULL,"
    "  released_ms BIGINT NOT NULL,"
    "  job BIGINT NOT NULL," // That is still writing or holding the file; 0 for none.
    "  PRIMARY KEY (uuid, location))",
    "CREATE INDEX deletions_by_age ON deletions (uuid, job, released_ms)",

    "CREATE TABLE pins ("
    "  uuid TEXT NOT NULL,"
    "  location TEXT NOT NULL,"
    "  ref BIGINT NOT NULL,"
    "  place BIGINT NOT NULL," // Of the last archived snapshot that needs the file.
    "  PRIMARY KEY (uuid, location, ref))",
    "CREATE INDEX pins_by_place ON pins (uuid, ref, place)",

    "CREATE TABLE purges ("
    "  uuid TEXT PRIMARY KEY,"
    "  location TEXT NOT NULL," // Canonical, with a slash at the end.
    "  due_ms BIGINT NOT NULL,"
    "  started BIGINT NOT NULL)",
    "CREATE INDEX purges_by_time ON purges (due_ms)",

    "CREATE TABLE dropped (" // dropped.h explains the columns.
    "  uuid TEXT PRIMARY KEY,"
    "  ref BIGINT NOT NULL,"
    "  namespace TEXT,"
    "  name TEXT,"
    "  metadata_file TEXT,"
    "  location TEXT NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  adopted BIGINT NOT NULL,"
    "  dropped_ms BIGINT NOT NULL,"
    "  until_ms BIGINT NOT NULL,"
    "  fate BIGINT NOT NULL)",
    "CREATE INDEX dropped_by_time ON dropped (until_ms)",
    "CREATE TABLE dropped_locations (" // All that it owned.
    "  uuid TEXT NOT NULL,"
    "  location TEXT NOT NULL,"
    "  PRIMARY KEY (uuid, location))",

    "CREATE TABLE holds (uuid TEXT PRIMARY KEY)",
    "CREATE TABLE unproven (uuid TEXT NOT NULL, file TEXT NOT NULL, PRIMARY KEY (uuid, file))",

    // server/recovery
    "CREATE TABLE markers ("
    "  uuid TEXT PRIMARY KEY,"  // A table's, or `catalog`.
    "  location TEXT,"          // Where its last marker went.
    "  change BIGINT NOT NULL," // Its newest item in the journal.
    "  due_ms BIGINT,"          // Null once a marker shows that.
    "  failures BIGINT NOT NULL DEFAULT 0)",
    "CREATE INDEX markers_by_time ON markers (due_ms)",

    // server/ingest; stream_log.h explains the columns.
    "CREATE TABLE streams ("
    "  name TEXT PRIMARY KEY,"
    "  version BIGINT NOT NULL,"
    "  definition TEXT NOT NULL,"
    "  state TEXT NOT NULL,"
    "  error TEXT,"
    "  pins TEXT NOT NULL,"
    "  start TEXT,"
    "  epoch BIGINT NOT NULL,"
    "  created_ms BIGINT NOT NULL)",

    // server/auth
    "CREATE TABLE principals (name TEXT PRIMARY KEY, created_ms BIGINT NOT NULL)",
    "CREATE TABLE roles (name TEXT PRIMARY KEY, created_ms BIGINT NOT NULL)",
    "CREATE TABLE memberships ("
    "  principal TEXT NOT NULL,"
    "  role TEXT NOT NULL,"
    "  PRIMARY KEY (principal, role))",
    "CREATE TABLE secrets ("
    "  id BIGINT PRIMARY KEY,"
    "  principal TEXT NOT NULL,"
    "  salt TEXT NOT NULL,"
    "  digest TEXT NOT NULL," // SHA-256 of the salt, a NUL and the secret.
    "  created_ms BIGINT NOT NULL,"
    "  expires_ms BIGINT NOT NULL)",
    "CREATE TABLE tokens (digest TEXT PRIMARY KEY, expires_ms BIGINT NOT NULL)",
    "CREATE INDEX tokens_by_expiry ON tokens (expires_ms)",

    "CREATE TABLE grants (" // roster.h explains the columns.
    "  id BIGINT PRIMARY KEY,"
    "  principal TEXT,"
    "  role TEXT,"
    "  namespace TEXT,"
    "  uuid TEXT,"
    "  privilege BIGINT NOT NULL,"
    "  created_ms BIGINT NOT NULL)",
    "CREATE INDEX grants_by_namespace ON grants (namespace)",
    "CREATE INDEX grants_by_uuid ON grants (uuid)",

    "CREATE TABLE audit ("
    "  id BIGINT PRIMARY KEY,"
    "  time_ms BIGINT NOT NULL,"
    "  principal TEXT,"
    "  address TEXT,"
    "  action TEXT NOT NULL,"
    "  outcome TEXT NOT NULL,"
    "  detail TEXT)",

    // server/jobs
    "CREATE TABLE schedule ("
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  due_ms BIGINT NOT NULL," // When the table next needs a look.
    "  wakes BIGINT NOT NULL,"  // Counts the reasons for one.
    "  PRIMARY KEY (ref, uuid))",
    "CREATE INDEX schedule_by_time ON schedule (due_ms)",
    "CREATE TABLE schedule_window (times TEXT NOT NULL)",
    "INSERT INTO schedule_window (times) VALUES ('always')",

    "CREATE TABLE file_faults ("
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  service TEXT NOT NULL,"
    "  location TEXT NOT NULL,"
    "  reason TEXT NOT NULL,"
    "  rest_ms BIGINT NOT NULL," // Doubles with each failure.
    "  retry_ms BIGINT NOT NULL,"
    "  PRIMARY KEY (ref, uuid, service, location))",

    "CREATE TABLE jobs ("
    "  id BIGINT PRIMARY KEY,"
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  namespace TEXT NOT NULL," // The table's name when the job was made.
    "  name TEXT NOT NULL,"
    "  service TEXT NOT NULL,"
    "  branch TEXT NOT NULL,"
    "  is_full BIGINT NOT NULL,"
    "  dry_run BIGINT NOT NULL,"
    "  requested BIGINT NOT NULL,"
    "  reason TEXT NOT NULL,"
    "  metadata_file TEXT NOT NULL," // The table's version when the job was made.
    "  state TEXT NOT NULL,"
    "  attempt BIGINT NOT NULL DEFAULT 0," // Fences off whoever ran it before.
    "  crashes BIGINT NOT NULL DEFAULT 0,"
    "  failures BIGINT NOT NULL," // Of the jobs before it, in a row.
    "  deadline_ms BIGINT NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  started_ms BIGINT NOT NULL DEFAULT 0,"
    "  ended_ms BIGINT NOT NULL DEFAULT 0,"
    "  done BIGINT NOT NULL DEFAULT 0," // Its progress, out of the total.
    "  total BIGINT NOT NULL DEFAULT 0,"
    "  result TEXT,"
    "  error TEXT)",
    "CREATE INDEX jobs_by_state ON jobs (state, service, requested, id)",
    "CREATE INDEX jobs_by_table ON jobs (uuid, service, id)",
};

static const char *const for_several_machines[] = {
    // server/db; leases.h explains the columns.
    "CREATE TABLE leases ("
    "  token BIGINT PRIMARY KEY,"
    "  subject TEXT NOT NULL UNIQUE,"
    "  holder TEXT NOT NULL,"
    "  period_ms BIGINT NOT NULL,"
    "  beats BIGINT NOT NULL," // Counts its renewals.
    "  note TEXT)",

    // server/jobs
    "ALTER TABLE jobs ADD COLUMN lease BIGINT NOT NULL DEFAULT 0", // The token of its attempt.
    "CREATE TABLE delegated (" // Snapshots in which Spark did a job.
    "  ref BIGINT NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  snapshot_id BIGINT NOT NULL,"
    "  ordering BIGINT NOT NULL," // The fingerprint of the order that it sorted by; -1: none.
    "  PRIMARY KEY (ref, uuid, snapshot_id))",
};

static const char *const for_catalog_refs[] = {
    // server/catalog; refs.h and versions.h explain the columns.
    "ALTER TABLE refs DROP COLUMN parent",
    "ALTER TABLE refs DROP COLUMN parent_version",
    "ALTER TABLE refs ADD COLUMN origin TEXT",
    "ALTER TABLE refs ADD COLUMN creator TEXT",
    "ALTER TABLE refs ADD COLUMN created_ms BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE refs ADD COLUMN head BIGINT NOT NULL DEFAULT 0", // When the journal was pruned.
    "CREATE TABLE layers ("
    "  ref BIGINT NOT NULL,"
    "  layer BIGINT NOT NULL,"
    "  through BIGINT NOT NULL,"
    "  last_event BIGINT NOT NULL," // The same limit, for tables' timelines.
    "  PRIMARY KEY (ref, layer))",
    "CREATE INDEX layers_by_layer ON layers (layer, through)",
    "CREATE TABLE ancestors ("
    "  ref BIGINT NOT NULL,"
    "  ancestor BIGINT NOT NULL,"
    "  point BIGINT NOT NULL,"
    "  through BIGINT NOT NULL," // That of the point's top layer, which may go before this row.
    "  PRIMARY KEY (ref, ancestor))",
    "CREATE INDEX ancestors_by_ancestor ON ancestors (ancestor)",
    "CREATE INDEX ancestors_by_point ON ancestors (point)",

    "UPDATE entries SET uuid = 'namespace:' || namespace || '\x1f' || name"
    " WHERE kind = 'namespace'",
    "ALTER TABLE entries ADD COLUMN origin_ref BIGINT", // Of the row that a merge copied.
    "ALTER TABLE entries ADD COLUMN origin_version BIGINT",
    "CREATE INDEX entries_by_version ON entries (ref, version)",
    "CREATE TABLE past_entries ("
    "  ref BIGINT NOT NULL,"
    "  namespace TEXT NOT NULL,"
    "  kind TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  version BIGINT NOT NULL,"
    "  removed BIGINT NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  properties TEXT,"
    "  uuid TEXT NOT NULL,"
    "  metadata_file TEXT,"
    "  adopted BIGINT NOT NULL,"
    "  origin_ref BIGINT,"
    "  origin_version BIGINT,"
    "  until_version BIGINT NOT NULL,"
    "  PRIMARY KEY (uuid, ref, version))",
    "CREATE INDEX past_entries_by_name ON past_entries (ref, namespace, kind, name)",
    "CREATE INDEX past_entries_by_end ON past_entries (ref, until_version)",
    "CREATE INDEX journal_by_ref ON journal (ref, id) WHERE ref <> 1",
};

static const char *const for_mains_drops[] = {
    // server/catalog/versions.h
    "CREATE TABLE main_drops ("
    "  uuid TEXT NOT NULL,"
    "  version BIGINT NOT NULL,"
    "  namespace TEXT NOT NULL,"
    "  dropped_ms BIGINT NOT NULL,"
    "  origin_ref BIGINT,"
    "  origin_version BIGINT,"
    "  PRIMARY KEY (uuid, version))",
    // The time of an earlier drop is unknown, and that of the creation opens it to nobody more.
    "INSERT INTO main_drops (uuid, version, namespace, dropped_ms)"
    " SELECT uuid, until_version, namespace, created_ms FROM past_entries p WHERE ref = 1"
    " AND NOT EXISTS (SELECT 1 FROM entries o WHERE o.uuid = p.uuid AND o.ref = 1)"
    " AND version = (SELECT max(version) FROM past_entries o WHERE o.uuid = p.uuid AND o.ref = 1)",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

const Migration catalog_migrations[] = {
    {first_schema, COUNT_OF(first_schema)},
    {for_several_machines, COUNT_OF(for_several_machines)},
    {for_catalog_refs, COUNT_OF(for_catalog_refs)},
    {for_mains_drops, COUNT_OF(for_mains_drops)},
};
const size_t catalog_migration_count = COUNT_OF(catalog_migrations);
