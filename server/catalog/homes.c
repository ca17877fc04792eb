#include "server/catalog/homes.h"

#include "base/clock.h"
#include "server/catalog/layers.h"
#include "server/catalog/versions.h"

typedef enum Trace { // What shows where main had something, the best first.
    TRACE_ENTRY,
    TRACE_DROPPED,   // Only tables leave this one.
    TRACE_MAIN_DROP, // It lasts only while a ref has the thing.
    TRACE_NONE,
} Trace;

Status home_find(Source source, const Entry *entry, Arena *arena, Home *out, Error *err)
{
    DbRows rows;
    TRY(source_query(source,
                     SQL("SELECT 0, version, namespace FROM entries WHERE uuid = $1 AND ref = 1"
                         " UNION ALL SELECT 1, dropped_ms, COALESCE(namespace, '') FROM dropped"
                         " WHERE uuid = $1 AND ref = 1"
                         " UNION ALL SELECT 2, dropped_ms, namespace FROM main_drops"
                         " WHERE uuid = $1 ORDER BY 1, 2 DESC LIMIT 1",
                         db_text(entry->uuid)),
                     arena, &rows, err));
    const DbValue *row = rows.count ? rows.items[0] : NULL;
    const Trace trace = row ? (Trace)row[0].integer : TRACE_NONE;
    *out = (Home){row ? row[2].text : entry->key.namespace, NEVER_MS, .is_mains = row != NULL};
    if (trace == TRACE_DROPPED || trace == TRACE_MAIN_DROP)
        out->time_ms = row[1].integer;
    if (trace != TRACE_NONE)
        return OK;
    Entry holder; // It may be older than a namespace that it was moved to.
    TRY(entry_find(source, entry_key_of_namespace(entry->key.ref, out->namespace, arena), arena,
                   &holder, err));
    out->time_ms = MAX(entry->created_ms, holder.created_ms);
    return OK;
}

// clang-format off
#define IS_AWAY                                                                                    \
    "l.ref = $1 AND e.removed = 0 AND e.kind <> '" ENTRY_NAMESPACE "' AND NOT EXISTS"              \
    " (SELECT 1 FROM entries o WHERE o.uuid = e.uuid AND o.ref = 1 AND o.namespace = e.namespace)"
#define SELECT_AWAY_WITHIN SELECT_SEEN(ENTRY_COLUMNS, IS_AWAY " AND e.namespace = $2 AND e.kind = $3")
#define SELECT_ALL_AWAY                                                                            \
    SELECT_SEEN_IN("entries", COVERS, ENTRY_COLUMNS, "l.layer <> 1 AND " IS_AWAY) " UNION ALL "    \
    SELECT_SEEN_IN("past_entries", COVERS_PAST, ENTRY_COLUMNS, IS_AWAY)
// clang-format on

Status homes_list_away(Source source, EntryKey within, Arena *arena, Entries *out, Error *err)
{
    const DbValue ref = db_int(within.ref);
    DbRows rows;
    TRY(source_query(
        source,
        within.kind ? SQL(SELECT_AWAY_WITHIN, ref, db_text(within.namespace), db_text(within.kind))
                    : SQL(SELECT_ALL_AWAY, ref),
        arena, &rows, err));
    *out = (Entries){0};
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, *out, version_from_row(within.ref, rows.items[i]));
    return OK;
}
