// The SQL by which a catalog ref sees its entries (versions.h). Only server/catalog uses this.
// In a query the ref is $1, and `e` is the entry. Main has statements of its own, which are
// simpler.
#pragma once

#define ENTRY_COLUMNS                                                                              \
    "namespace, name, created_ms, properties, uuid, metadata_file, adopted, kind, removed"
#define ENTRY_COLUMN_COUNT 9

// clang-format off
// With no "+ 0", SQLite finds one entry by going through all the versions of its layer.
#define COVERS(layer, row) row ".ref = " layer ".layer AND " row ".version + 0 <= " layer ".through"
#define COVERS_PAST(layer, row)                                                                    \
    COVERS(layer, row) " AND " row ".until_version + 0 > " layer ".through"

// No layer above `l` has a row for the same thing. CROSS JOIN fixes SQLite's order.
#define NONE_ABOVE(table, covers)                                                                  \
    " NOT EXISTS (SELECT 1 FROM layers m CROSS JOIN " table " n"                                   \
    " WHERE m.ref = l.ref AND m.layer > l.layer AND n.uuid = e.uuid AND " covers("m", "n") ")"
#define IS_UPPERMOST NONE_ABOVE("entries", COVERS) " AND" NONE_ABOVE("past_entries", COVERS_PAST)

#define SELECT_SEEN_IN(table, covers, columns, condition)                                          \
    "SELECT " columns " FROM layers l CROSS JOIN " table " e"                                      \
    " WHERE " covers("l", "e") " AND " condition " AND" IS_UPPERMOST
#define SELECT_SEEN(columns, condition)                                                            \
    SELECT_SEEN_IN("entries", COVERS, columns, condition) " UNION ALL "                            \
    SELECT_SEEN_IN("past_entries", COVERS_PAST, columns, condition)

#define SELECT_ON_MAIN(columns, condition)                                                         \
    "SELECT " columns " FROM entries e WHERE e.ref = $1 AND " condition

// NOLINTBEGIN(bugprone-macro-parentheses): the tail is a literal to be joined.
#define SELECT_ON(ref, columns, condition, tail)                                                   \
    ((ref) == MAIN_REF ? SELECT_ON_MAIN(columns, condition) tail                                   \
                       : SELECT_SEEN(columns, "l.ref = $1 AND " condition) tail)
// NOLINTEND(bugprone-macro-parentheses)

// Another ref sees this row of `entries`.
#define IS_FROZEN                                                                                  \
    " EXISTS (SELECT 1 FROM layers f"                                                              \
    " WHERE f.layer = e.ref AND f.through >= e.version AND f.ref <> e.ref)"
#define HAS_OTHER_ROWS                                                                             \
    " EXISTS (SELECT 1 FROM past_entries o WHERE o.uuid = e.uuid)"                                 \
    " OR EXISTS (SELECT 1 FROM entries o WHERE o.uuid = e.uuid AND o.ref <> e.ref)"

// With a Sharing after the columns, which is null while main is the only ref: every other has a
// layer of main's.
#define SELECT_ENTRY(ref, condition)                                                               \
    ((ref) == MAIN_REF                                                                             \
     ? SELECT_ON_MAIN(ENTRY_COLUMNS ", (SELECT CASE WHEN f.through >= e.version OR" HAS_OTHER_ROWS \
                      " THEN 1 ELSE 0 END FROM layers f WHERE f.layer = 1"                         \
                      " ORDER BY f.through DESC LIMIT 1)", condition)                              \
     : SELECT_SEEN(ENTRY_COLUMNS ", CASE"                                                          \
                   " WHEN EXISTS (SELECT 1 FROM entries o WHERE o.uuid = e.uuid AND o.ref = 1)"    \
                   " THEN 2 WHEN EXISTS (SELECT 1 FROM dropped o WHERE o.uuid = e.uuid) THEN 3"    \
                   " WHEN e.ref <> l.ref OR" IS_FROZEN " OR" HAS_OTHER_ROWS " THEN 1 ELSE 0 END",  \
                   "l.ref = $1 AND " condition))
// The same on main, and cheaper, but right only where the last column is null.
#define SELECT_ENTRY_ALONE(condition)                                                              \
    SELECT_ON_MAIN(ENTRY_COLUMNS ", (SELECT 1 FROM layers LIMIT 1)", condition)
// clang-format on
