// A mirror's log, as its writer knows it: the newest state, and whose files each version names.
// It is a shared object (base/shared.h) so that a cache can keep it, but it changes: whoever uses
// it takes it out of the cache, and drops it after any failure.
#pragma once
#include "storage/formats/mirror_mark.h"
#include "storage/formats/mirror_state.h"

typedef struct MirrorLog {
    int64_t version; // The newest; -1 if there is none yet.
    int64_t oldest;  // That any file is left of.
    int64_t checkpointed;
    MirrorState state;
    MirrorMark mark;       // The newest version's. While it has stopped, this goes on without it.
    MirrorOrigins origins; // From the oldest version on.
} MirrorLog;

typedef struct MirrorListing {
    int64_t oldest, newest; // -1: no file is named for a version.
    Strings files;          // In order of name.
} MirrorListing;

// Lists the log's folder. ERR_EXISTS if the log is not this mirror's. *out lives in `arena`.
MUST_USE Status mirror_log_list(const MirrorSite *site, Arena *arena, MirrorListing *out,
                                Error *err);

// Reads the log from its newest checkpoint on, and fails as listing it does. A damaged log is
// ERR_CORRUPT unless it `may_mend`: it then gets a stopped version, and the older ones are lost.
// *out is held by `arena`.
MUST_USE Status mirror_log_load(const MirrorSite *site, bool may_mend, Arena *arena,
                                MirrorLog **out, Error *err);

// Reads what another server has added, at the cost of those commits. That server must have ended
// its work, and left this version in the log. ERR_CONFLICT if the log must be loaded again.
MUST_USE Status mirror_log_catch_up(MirrorLog *log, const MirrorSite *site, Error *err);

void mirror_log_forget(MirrorLog *log, int64_t oldest); // The versions before it have been removed.
bool mirror_log_is_bloated(const MirrorLog *log);       // Loading it again would save much memory.

typedef struct MirrorAction {
    MirrorFile file;
    bool changes_rows;
} MirrorAction;

typedef struct MirrorCommit {
    MirrorMark mark;             // Its id is filled in, and its time raised past the last one's.
    MirrorDefinition definition; // Likewise its id and time.
    VEC(MirrorAction) removed, added;
} MirrorCommit;

// Writes the next version, or fails with ERR_CONFLICT if that has just been taken.
MUST_USE Status mirror_log_commit(MirrorLog *log, const MirrorSite *site, MirrorCommit commit,
                                  Error *err);
// Makes the newest version one that readers refuse, for the mark's obstacle, if there is a log.
MUST_USE Status mirror_log_stop(MirrorLog *log, const MirrorSite *site, const MirrorMark *mark,
                                Error *err);
// Writes the checkpoint that is due, if any.
MUST_USE Status mirror_log_checkpoint(MirrorLog *log, const MirrorSite *site, Error *err);
