// What the store says about a catalog: its markers, from one listing of every root.
//
// Whoever may write a table can put files in its location. So a marker speaks only for the table in
// whose location it lies, and only the warehouse's own marker speaks for anything else.
#pragma once
#include "server/recovery/marker.h"

typedef VEC(MarkerName) MarkerNames;

// All of it lives in `arena`, and belongs to one thread.
typedef struct Findings {
    Catalog *catalog;
    Arena *arena;
    int64_t catalog_id;
    int64_t sequence;   // Of the journal's newest marker, or 0.
    Map subjects;       // To the MarkerNames of this catalog, the newest first.
    Map marked;         // The subjects of any catalog's markers.
    Map folders;        // That hold metadata files, to the ObjectInfo of the last to be written.
    Strings rejections; // Why markers were passed over.
} Findings;

// With no id it takes that of the one catalog that has markers: ERR_CONFLICT if several do.
MUST_USE Status findings_gather(Catalog *catalog, int64_t catalog_id, Arena *arena, Findings *out,
                                Error *err);

typedef struct Word {
    int64_t sequence; // 0: no marker speaks.
    Marker marker;
    Strings homes;     // A table's, and the earlier ones whose markers say that it has moved.
    const char *fault; // Why the table's metadata file does not bear the marker out; or NULL.
} Word;

MUST_USE Status findings_of_catalog(Findings *findings, Word *out, Error *err);
// `homes` are the table's own, if the catalog knows it.
MUST_USE Status findings_of_table(Findings *findings, const char *uuid, Strings homes, Word *out,
                                  Error *err);

// Whether a file can never be read, as opposed to a store that fails just now.
bool is_lasting_fault(Status status);
