// The files of a Delta table's log, as a run of actions. Every error names the file.
#pragma once
#include "base/json.h"
#include "storage/column/type.h"
#include "storage/store/store.h"

#define DELTA_LOG_FOLDER "_delta_log"

typedef VEC(ObjectInfo) DeltaParts;

// What gives one version: a commit, or all the parts of a checkpoint.
typedef struct DeltaEntry {
    int64_t version;
    DeltaParts parts;
} DeltaEntry;

typedef VEC(DeltaEntry) DeltaEntries;

// Entries for consecutive versions up to the newest, of which the first holds a whole state. They
// start as late as they can and still give the last `count` versions, or those from `known` on.
// No log is ERR_INVALID, and one with a gap is ERR_CORRUPT. *out lives in `arena`.
MUST_USE Status delta_log_list(Store *store, const char *table, int64_t known, int64_t count,
                               Arena *arena, DeltaEntries *out, Error *err);

// `action` is as a line of a commit has it, and is the visitor's to keep a reference to.
typedef Status (*DeltaVisitor)(void *context, json_t *action, Error *err);
MUST_USE Status delta_log_visit(Store *store, const char *table, const DeltaEntry *entry,
                                DeltaVisitor visit, void *context, Error *err);
// The same, with these columns of a checkpoint and not only those that an import needs.
MUST_USE Status delta_log_visit_as(Store *store, const char *table, const DeltaEntry *entry,
                                   const Type *columns, DeltaVisitor visit, void *context,
                                   Error *err);

// The version that a file of the log is named for, or -1.
int64_t delta_log_version(const char *name);

// The canonical location of a URI in the log, which may be relative to `folder`.
MUST_USE Status delta_locate(const char *folder, const char *uri, Arena *arena, const char **out,
                             Error *err);
