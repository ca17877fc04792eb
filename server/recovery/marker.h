// Markers: small JSON files from which a lost catalog can be rebuilt. A metadata file alone may
// have lost its pointer swap; a marker is written only after the swap.
//
// Format 1. Each is named SUBJECT.CATALOG.SEQUENCE.json, in the folder _frazil/markers/:
// - SUBJECT is a table's UUID, below the table's location; or `catalog` or `journal`, below the
//   warehouse.
// - CATALOG tells catalogs apart that share a store: 16 hex digits.
// - SEQUENCE, 19 digits, is an id in that catalog's journal. The marker shows every change up to
//   it, and replaces the subject's markers that have a lower one.
//
// Every marker has "version". A table's has "location" and, unless it was dropped with unreadable
// metadata, the members of an entry; once dropped, also "dropped-ms", "until-ms" and "purge"; while
// it is held, any "unproven" files (server/reclaim/holds.h). If it lies outside its "location", it
// only says where the table has moved. The catalog's has "entries": all namespaces, views and
// functions; and any "refs", the names of the catalog's other branches and tags, of which markers
// say nothing more. An entry has "kind", "namespace" (levels joined by U+001F), "name",
// "created-ms" and "adopted", and "properties" or "uuid" and "metadata-file". The journal's follows
// every change, and says only by its name how far the catalog has come.
#pragma once
#include "server/catalog/entries.h"

#define CATALOG_SUBJECT "catalog"
#define JOURNAL_SUBJECT "journal"
#define MARKER_FOLDER "_frazil/markers/"

typedef struct MarkerName {
    const char *home; // The location or the warehouse, canonical and with a slash at the end.
    const char *subject;
    int64_t catalog_id, sequence;
} MarkerName;

typedef struct Marker {
    const char *location;         // NULL in the catalog's.
    Entries entries;              // A table's has its own, or none.
    int64_t dropped_ms, until_ms; // 0 unless dropped.
    bool purge;
    Strings unproven;
    Strings refs; // In the catalog's.
} Marker;

// Results live in `arena`. Safe from any thread.
const char *marker_home(const char *location, Arena *arena);
const char *marker_file(MarkerName name, Arena *arena);
bool marker_name_parse(const char *file, Arena *arena, MarkerName *out); // False for other files.

// One that is there already counts as written.
MUST_USE Status marker_write(Store *store, MarkerName name, const Marker *marker, Error *err);
// A damaged one is ERR_CORRUPT, and one from a newer version is ERR_UNSUPPORTED.
MUST_USE Status marker_read(Store *store, MarkerName name, Arena *arena, Marker *out, Error *err);
