// The audit log: who changed what, and who was refused. Threads may share an Audit.
//
// 1. A change of principals, roles or grants is recorded in its own transaction.
// 2. Other entries are stored in batches, within AUDIT_DELAY_MS, so that no reply waits for them.
//    A crash loses those of that last moment. Those that cannot be stored go to the server's log.
#pragma once
#include "server/db/db.h"

#define AUDIT_DELAY_MS 200

// Any text but `action` and `outcome` may be NULL.
typedef struct AuditEntry {
    int64_t id, time_ms; // Given by the log.
    const char *principal, *address;
    const char *action;  // A method and a path, as in "DELETE /v1/namespaces/shop".
    const char *outcome; // One of the three below.
    const char *detail;
} AuditEntry;

#define AUDIT_CHANGED "changed"
#define AUDIT_DENIED "denied"
#define AUDIT_UNKNOWN "unknown" // The change may have landed.

typedef struct Audit Audit;

// Borrows the database. The caller owns *out until audit_close(), which stores what is left.
MUST_USE Status audit_open(Db *db, int64_t lifetime_ms, Audit **out, Error *err);
void audit_close(Audit *audit); // Accepts NULL.

// Copies the entry. Of a flood of denials from one principal, or from strangers at one address,
// most are only counted.
void audit_note(Audit *audit, const AuditEntry *entry);
MUST_USE Status audit_record(Txn *txn, const AuditEntry *entry, Error *err);

typedef struct AuditFilter {
    const char *principal, *outcome; // NULL: any.
    int64_t below_id, limit;
} AuditFilter;

typedef VEC(AuditEntry) AuditEntries;

// Newest first, with all that this server has noted. *out lives in `arena`.
MUST_USE Status audit_list(Audit *audit, AuditFilter filter, Arena *arena, AuditEntries *out,
                           Error *err);
