#include "server/catalog/ancestry.h"

#include "server/catalog/layers.h"

#define INSERT_ANCESTORS "INSERT INTO ancestors (ref, ancestor, point, through)"

Status ancestry_inherit(Txn *txn, int64_t ref, int64_t from, Error *err)
{
    return txn_execute(txn,
                       SQL(INSERT_ANCESTORS
                           " SELECT $1, ancestor, point, through FROM ancestors"
                           " WHERE ref = $2 AND ancestor <> $1 ON CONFLICT (ref, ancestor)"
                           " DO UPDATE SET point = excluded.point, through = excluded.through"
                           " WHERE excluded.point > ancestors.point",
                           db_int(ref), db_int(from)),
                       NULL, err);
}

Status ancestry_add(Txn *txn, int64_t ref, int64_t branch, int64_t point, Error *err)
{
    return txn_execute(txn,
                       SQL(INSERT_ANCESTORS " SELECT $1, layer, ref, through FROM layers"
                                            " WHERE layer = $2 AND ref = $3",
                           db_int(ref), db_int(branch), db_int(point)),
                       NULL, err);
}

Status ancestry_forget(Txn *txn, int64_t ref, Error *err)
{
    return txn_execute(txn, SQL("DELETE FROM ancestors WHERE ref = $1", db_int(ref)), NULL, err);
}

// clang-format off
// A ref, and no point, whose ancestor `s` meets the condition.
#define SOME_REF_HAS(condition)                                                                    \
    " EXISTS (SELECT 1 FROM ancestors s CROSS JOIN refs r"                                         \
    " WHERE r.id = s.ref AND r.type <> 'point' AND " condition ")"
#define HAS_THE_POINT(row) row ".ancestor = d.id AND " row ".point >= p.id"
#define BY_WAY_OF_Z                                                                                \
    " (s.ref = z.id OR EXISTS (SELECT 1 FROM ancestors v CROSS JOIN ancestors k"                   \
    " WHERE v.ref = s.ref AND v.ancestor = z.id AND k.ref = v.point AND " HAS_THE_POINT("k") "))"
// Which is quick to see, where the search for a `z` is not.
#define IS_A_TAGS_OWN                                                                              \
    SOME_REF_HAS("s.point = p.id AND r.type = 'tag'"                                               \
                 " AND d.id = (SELECT max(layer) FROM layers WHERE ref = r.id)")
#define SELECT_SPENT                                                                               \
    "SELECT p.id FROM refs p CROSS JOIN refs d WHERE p.type = 'point'"                             \
    " AND d.id = (SELECT max(layer) FROM layers WHERE ref = p.id)"                                 \
    " AND CASE WHEN NOT" SOME_REF_HAS("s.point = p.id") " THEN TRUE"                               \
    " WHEN d.type <> 'deleted' OR" IS_A_TAGS_OWN " THEN FALSE"                                     \
    " ELSE EXISTS (SELECT 1 FROM refs z WHERE z.type IN ('branch', 'deleted')"                     \
    " AND NOT" SOME_REF_HAS(HAS_THE_POINT("s") " AND NOT" BY_WAY_OF_Z) ") END"
// clang-format on

Status ancestry_list_spent(Txn *txn, Arena *arena, Points *out, Error *err)
{
    DbRows rows;
    TRY(txn_query(txn, SQL_PLAIN(SELECT_SPENT), arena, &rows, err));
    *out = (Points){0};
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, *out, rows.items[i][0].integer);
    return OK;
}

static Bytes key_of(const DbValue *branch)
{
    return bytes_at(&branch->integer, sizeof branch->integer);
}

static bool is_covered(const Map *newest, const DbValue *row)
{
    const DbValue *known = map_get(newest, key_of(&row[0]));
    return known && known[1].integer >= row[1].integer;
}

// A point can be had only by one with a higher id, so one pass from the top finds them.
Status ancestry_find_bases(Source source, int64_t ref, int64_t other, Arena *arena, Points *out,
                           Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map newest = {0}; // By branch, the row of the newest point that the bases so far have.
    DbRows common, had;
    TRY(source_query(
        source,
        SQL("SELECT c.ancestor, c.point FROM (SELECT ancestor, point FROM ancestors"
            " WHERE (ref = $1 AND ancestor = $2) OR (ref = $2 AND ancestor = $1) UNION ALL"
            " SELECT a.ancestor, CASE WHEN a.point < b.point THEN a.point ELSE b.point END"
            " FROM ancestors a JOIN ancestors b ON a.ancestor = b.ancestor"
            " WHERE a.ref = $1 AND b.ref = $2) c"
            " JOIN refs p ON p.id = c.point AND p.type = 'point' ORDER BY 2 DESC",
            db_int(ref), db_int(other)),
        &scratch, &common, err));
    *out = (Points){0};
    for (size_t i = 0; i < common.count; i++) {
        if (is_covered(&newest, common.items[i]))
            continue;
        VEC_PUSH(arena, *out, common.items[i][1].integer);
        TRY(source_query(
            source, SQL("SELECT ancestor, point FROM ancestors WHERE ref = $1", common.items[i][1]),
            &scratch, &had, err));
        for (size_t j = 0; j < had.count; j++)
            if (!is_covered(&newest, had.items[j]))
                map_put(&newest, key_of(&had.items[j][0]), had.items[j], &scratch);
    }
    return out->count ? OK : FAIL(err, ERR_NOT_FOUND, "A catalog ref was deleted meanwhile");
}

bool points_equal(Points a, Points b)
{
    return a.count == b.count && !memcmp(a.items, b.items, a.count * sizeof *a.items);
}

// ---- Which change is the later ----

// Where and when a change was written.
typedef struct Stamp {
    int64_t ref, version;
} Stamp;

// That by which a ref has an entry, or has lost it.
typedef struct Change {
    bool found;
    Stamp own, origin; // They differ for a merge's copy.
} Change;

// clang-format off
#define STAMPS(ref)                                                                                \
    ref ", e.version, COALESCE(e.origin_ref, " ref "), COALESCE(e.origin_version, e.version)"
#define HAS_SEEN(writer, written)                                                                  \
    " (EXISTS (SELECT 1 FROM layers o WHERE o.ref = $1"                                            \
    " AND o.layer = " writer " AND o.through >= " written ")"                                      \
    " OR EXISTS (SELECT 1 FROM ancestors o WHERE o.ref = $1"                                       \
    " AND o.ancestor = " writer " AND o.through >= " written "))"
#define SELECT_ROW SELECT_SEEN(STAMPS("e.ref"), "l.ref = $1 AND e.uuid = $2")
#define SELECT_DROP                                                                                \
    "SELECT " STAMPS("1") " FROM main_drops e WHERE e.uuid = $2 AND" HAS_SEEN("1", "e.version")    \
    " ORDER BY e.version DESC LIMIT 1"
#define SET_ORIGIN " SET origin_ref = $1, origin_version = $2 WHERE uuid = $3"
// clang-format on

static Status find_change(Source source, int64_t ref, const char *identity, Change *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(source_query(source, SQL(SELECT_ROW, db_int(ref), db_text(identity)), &scratch, &rows,
                     err));
    if (!rows.count)
        TRY(source_query(source, SQL(SELECT_DROP, db_int(ref), db_text(identity)), &scratch, &rows,
                         err));
    const DbValue *row = rows.count ? rows.items[0] : NULL;
    *out = row ? (Change){true, {row[0].integer, row[1].integer}, {row[2].integer, row[3].integer}}
               : (Change){0};
    return OK;
}

Status ancestry_note_copy(Txn *txn, int64_t ref, int64_t from, const char *identity, Error *err)
{
    Change change;
    int64_t noted;
    TRY(find_change(source_inside(txn), from, identity, &change, err));
    if (!change.found)
        return OK;
    const DbValue writer = db_int(change.origin.ref), written = db_int(change.origin.version);
    TRY(txn_execute(txn,
                    SQL("UPDATE entries" SET_ORIGIN " AND ref = $4", writer, written,
                        db_text(identity), db_int(ref)),
                    &noted, err));
    if (noted || ref != MAIN_REF)
        return OK;
    return txn_execute(txn,
                       SQL("UPDATE main_drops" SET_ORIGIN
                           " AND version = (SELECT version FROM refs WHERE id = 1)",
                           writer, written, db_text(identity)),
                       NULL, err);
}

// The copy counts too, since nothing says who had an origin that has been deleted.
static Status has_seen(Source source, int64_t point, const Change *change, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows = {0};
    if (change->found)
        TRY(source_query(source,
                         SQL("SELECT 1 WHERE" HAS_SEEN("$2", "$3") " OR" HAS_SEEN("$4", "$5"),
                             db_int(point), db_int(change->origin.ref),
                             db_int(change->origin.version), db_int(change->own.ref),
                             db_int(change->own.version)),
                         &scratch, &rows, err));
    *out = rows.count > 0;
    return OK;
}

Status ancestry_is_later(Source source, int64_t point, int64_t other, const char *identity,
                         bool *out, Error *err)
{
    Change own, others;
    bool is_own_seen, is_others_seen;
    TRY(find_change(source, point, identity, &own, err));
    TRY(find_change(source, other, identity, &others, err));
    TRY(has_seen(source, other, &own, &is_own_seen, err));
    TRY(has_seen(source, point, &others, &is_others_seen, err));
    // A merge that brings both the making and the drop of an entry leaves no trace of it.
    *out = !is_own_seen && (others.found ? is_others_seen : own.found);
    return OK;
}
