// The definition and the files that a mirror has at one version: what a checkpoint holds.
#pragma once
#include "base/map.h"
#include "storage/formats/delta_log.h"
#include "storage/formats/mirror.h"

#define MIRROR_HINT DELTA_LOG_FOLDER "/_last_checkpoint"

// Zero-initialised but for `arena`, it is empty.
typedef struct MirrorState {
    Arena *arena;
    MirrorDefinition definition;
    Map files;       // A URI to its MirrorFile, or to NULL once it has been removed.
    size_t replaced; // How many files the arena holds in vain.
} MirrorState;

void mirror_state_add(MirrorState *state, const MirrorFile *file); // Copies it.
void mirror_state_remove(MirrorState *state, const MirrorFile *file);

// Takes in a commit or a checkpoint. What cannot be understood is ERR_CORRUPT.
MUST_USE Status mirror_state_replay(MirrorState *state, const MirrorSite *site,
                                    const DeltaEntry *entry, Error *err);

// Writes a classic checkpoint, unless the version has one. It has no tombstones: they serve only
// VACUUM, which must never delete a file of this table.
MUST_USE Status mirror_state_checkpoint(const MirrorState *state, const MirrorSite *site,
                                        int64_t version, Error *err);
// Points `_last_checkpoint` at that checkpoint, as far as the site lets an older one be deleted.
MUST_USE Status mirror_state_advertise(const MirrorState *state, const MirrorSite *site,
                                       int64_t version, Error *err);
