// What a mirror's commit says of itself, in the commitInfo on its first line. Format version 1:
//
//   "operationParameters": {"snapshotId": "…", "icebergOperation": "…"}, or {"stopped": WHY}
//   "frazil": {"version": 1, "table": UUID, "snapshot": ID, "logged": MS, "layout": DIGEST,
//              "edition": N, "culprit": PATH, "earlier": [ID or null, …], "editions": [N, …]}
#pragma once
#include "storage/formats/mirror.h"

// A version with such a number lists the snapshots of those since the last one, so that learning
// them all takes few reads.
#define MARK_BLOCK 100

typedef struct MirrorMark {
    const char *txn_id;
    int64_t time_ms;       // The in-commit timestamp.
    int64_t snapshot_id;   // Or NO_SNAPSHOT.
    int64_t edition;       // Of that snapshot.
    int64_t logged_ms;     // The table's snapshot log has been followed up to this time.
    const char *layout;    // Stands for the schema and the name mapping.
    const char *operation; // Only written; may be NULL.
    const char *obstacle;  // Why the mirror has stopped, or NULL,
    const char *culprit;   // and the data file that it cannot go on with in this layout, or NULL.
} MirrorMark;

// Whose files a version names.
typedef struct MirrorOrigin {
    int64_t snapshot_id; // NO_SNAPSHOT: it names none.
    int64_t edition;
    bool is_lost;  // Its commit is missing or damaged.
    int64_t place; // For the caller to remember where it found the snapshot; at first 0.
} MirrorOrigin;

typedef VEC(MirrorOrigin) MirrorOrigins;

// A merge of catalog refs may make a snapshot again, so one id can stand for other files at another
// time. The edition tells them apart; 0 is unknown, and fits any. Both accept NULL.
int64_t mirror_edition(const Snapshot *snapshot);
bool mirror_is_edition(const Snapshot *snapshot, int64_t edition); // False for NULL.

MirrorMark mirror_mark_copy(const MirrorMark *mark, Arena *arena);
MirrorOrigin mirror_mark_origin(const MirrorMark *mark);

// Appends the line. `earlier` ends with the version before this one.
void mirror_mark_write(Buffer *out, const MirrorSite *site, int64_t version, const MirrorMark *mark,
                       MirrorOrigins earlier);

// ERR_NOT_FOUND if there is no such commit, and ERR_EXISTS if it is not one of this mirror's.
// *out_earlier may be NULL. Results live in `arena`. Safe from any thread.
MUST_USE Status mirror_mark_read(const MirrorSite *site, int64_t version, Arena *arena,
                                 MirrorMark *out, MirrorOrigins *out_earlier, Error *err);

// The location of a version's file that ends so, such as ".json".
const char *mirror_log_file(const MirrorSite *site, int64_t version, const char *ending,
                            Arena *arena);
