// The rows of entries, which catalog refs share. Results live in `arena`.
//
// 1. A ref is a stack of layers. Each is the rows that one branch had written `through` a version,
//    and a branch has its own on top. Of the rows with one identity, the uppermost counts. So
//    making a ref copies no row.
// 2. A branch's version advances only when it is frozen (ancestry.h). A row of the present version
//    changes in place. One that another ref sees moves to `past_entries` instead.
// 3. A branch drops what it inherited with a row that is marked as removed. Main needs no mark, but
//    notes its drops in `main_drops` while another ref has a row, for merges and for grants.
// 4. Every row is seen by some ref. So the rows with a table's UUID are the versions whose files
//    must stay, and the listeners are told of each that goes.
#pragma once
#include "server/catalog/entries.h"

// These five are for entries.c. The row has ENTRY_COLUMNS.
Entry version_from_row(int64_t ref, const DbValue *row);
MUST_USE Status version_add(Txn *txn, const Entry *entry, Error *err); // Which the ref lacks.
MUST_USE Status version_put(Txn *txn, const Entry *entry, Error *err);
MUST_USE Status version_hide(Txn *txn, const Entry *entry, Error *err);
MUST_USE Status version_remove(Txn *txn, const Entry *entry, bool purge, bool *out_is_last,
                               Error *err);

// Takes a ref's layers away, and with them the rows that no other sees. For refs.c.
MUST_USE Status versions_let_go(const Catalog *catalog, Txn *txn, int64_t ref, Error *err);

// Adds as keys the identities of all that may differ between two refs. It costs the rows that they
// do not share.
MUST_USE Status versions_add_unshared(Source source, int64_t ref, int64_t other, Arena *arena,
                                      Map *identities, Error *err);

// The metadata files of a table that any ref holds at one moment, the last written first. That of
// `own` is left out, unless another ref holds it too.
MUST_USE Status versions_list_files(Source source, const Table *own, Arena *arena, Strings *out,
                                    Error *err);

// Whether a branch other than this one has the table.
MUST_USE Status versions_other_branch_has(Source source, int64_t ref, const char *uuid, bool *out,
                                          Error *err);
// The UUIDs of the tables that a branch has created or changed.
MUST_USE Status versions_list_written(Source source, int64_t ref, Arena *arena, Strings *out,
                                      Error *err);
// The UUIDs of the tables that a branch has and main has not.
MUST_USE Status versions_list_beyond_main(Source source, int64_t ref, Arena *arena, Strings *out,
                                          Error *err);

// For a query: no ref holds a version of what has this UUID.
#define NO_REF_HOLDS(uuid)                                                                         \
    " NOT EXISTS (SELECT 1 FROM entries v WHERE v.uuid = " uuid ")"                                \
    " AND NOT EXISTS (SELECT 1 FROM past_entries v WHERE v.uuid = " uuid ")"
