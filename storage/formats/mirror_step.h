// Taking a mirror along its route, a version at a time. A step reads the manifests that changed and
// the footers of new files. It goes through all files only where the schema or the name mapping has
// changed, or the snapshot that the mirror was at cannot be read.
#pragma once
#include "storage/formats/mirror_log.h"
#include "storage/formats/mirror_route.h"
#include "storage/scan/view.h"

typedef struct MirrorWalk {
    MirrorLog *log;
    const MirrorSite *site;
    const TableView *head;
    const Snapshot *start; // The snapshot with the id in the log's mark, or NULL if there is none.
    bool judges_afresh;    // At the end, whatever stopped the mirror before.
    void (*report)(void *context, int64_t done, int64_t total); // With the site's context.
} MirrorWalk;

// Whether a failure lies with a snapshot's files, so that trying again is unlikely to help.
bool mirror_is_unreadable(Status status);

// What Delta cannot express stops the mirror, and is no failure. A snapshot before the last that
// is unreadable gets no version.
MUST_USE Status mirror_walk(const MirrorWalk *walk, Route route, Error *err);
