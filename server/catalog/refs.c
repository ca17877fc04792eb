#include "server/catalog/refs.h"

#include "base/text.h"
#include "server/catalog/ancestry.h"
#include "server/catalog/journal.h"
#include "server/catalog/versions.h"
#include "server/db/counters.h"

#define LAYERS_MAX 100
#define PENDING_LIFETIME_MS HOUR_MS

#define IS_SHOWN " type IN ('branch', 'tag')"
#define SELECT_REFS "SELECT id, name, type, origin, creator, created_ms, " JOURNAL_HEAD " FROM refs"

static const char *const types[] = {"branch", "tag", "pending"};

const char *ref_type_name(RefType type)
{
    return types[type];
}

static Status missing(const char *name, Error *err)
{
    return FAIL(err, ERR_NOT_FOUND, "Catalog ref does not exist: %.255s", name);
}

Status ref_refuse_tag(const char *name, Error *err)
{
    return FAIL(err, ERR_INVALID,
                "Catalog ref %s is a tag, which cannot be changed: make a branch from it", name);
}

Status ref_find_id(Db *db, const char *name, int64_t *out, bool *out_is_tag, Error *err)
{
    *out_is_tag = false;
    if (text_equal(name, MAIN_REF_NAME)) {
        *out = MAIN_REF;
        return OK;
    }
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db, SQL("SELECT id, type FROM refs WHERE name = $1 AND" IS_SHOWN, db_text(name)),
                &scratch, &rows, err));
    if (!rows.count)
        return missing(name, err);
    *out = rows.items[0][0].integer;
    *out_is_tag = text_equal(rows.items[0][1].text, types[REF_TAG]);
    return OK;
}

static Status read_refs(Source source, Statement query, Arena *arena, Refs *out, Error *err)
{
    DbRows rows;
    TRY(source_query(source, query, arena, &rows, err));
    *out = (Refs){0};
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        Ref ref = {row[0].integer, row[1].text,    REF_BRANCH,    row[3].text,
                   row[4].text,    row[5].integer, row[6].integer};
        while (ref.type < REF_PENDING && !text_equal(types[ref.type], row[2].text))
            ref.type++;
        VEC_PUSH(arena, *out, ref);
    }
    return OK;
}

Status ref_find(Source source, const char *name, Arena *arena, Ref *out, Error *err)
{
    Refs found;
    TRY(read_refs(source, SQL(SELECT_REFS " WHERE name = $1 AND" IS_SHOWN, db_text(name)), arena,
                  &found, err));
    if (!found.count)
        return missing(name, err);
    *out = found.items[0];
    return OK;
}

Status ref_list(Source source, Arena *arena, Refs *out, Error *err)
{
    return read_refs(source, SQL_PLAIN(SELECT_REFS " WHERE" IS_SHOWN " ORDER BY id <> 1, name"),
                     arena, out, err);
}

static Status run_all(Txn *txn, const Statement *steps, size_t count, Error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(txn_execute(txn, steps[i], NULL, err));
    return OK;
}

#define RUN_ALL(txn, err, ...)                                                                     \
    run_all((txn), (const Statement[]){__VA_ARGS__}, COUNT_OF(((const Statement[]){__VA_ARGS__})), \
            (err))

static Status note(Txn *txn, const char *action, int64_t ref, const char *other, Error *err)
{
    return journal_record(
        txn, &(JournalItem){.action = action, .kind = JOURNAL_REF, .name = {ref, "", other}}, err);
}

// ---- Making ----

// Ids rise, so a layer's is above those of the layers below it. A hidden ref is named for its id.
static Status add_ref(Txn *txn, const char *type, Ref *ref, Error *err)
{
    TRY(counter_next(txn, "refs", &ref->id, err));
    ref->id += MAIN_REF;
    ref->created_ms = clock_now_ms();
    int64_t added;
    TRY(txn_execute(txn,
                    SQL("INSERT INTO refs (id, name, type, version, origin, creator, created_ms)"
                        " VALUES ($1, COALESCE($2, '#' || $1), $3, 1, $4, $5, $6)"
                        " ON CONFLICT DO NOTHING",
                        db_int(ref->id), db_text(ref->name), db_text(type), db_text(ref->origin),
                        db_text(ref->creator), db_int(ref->created_ms)),
                    &added, err));
    return added ? OK : FAIL(err, ERR_EXISTS, "Catalog ref already exists: %s", ref->name);
}

#define INSERT_LAYERS "INSERT INTO layers (ref, layer, through, last_event)"
#define COPY_LAYERS                                                                                \
    INSERT_LAYERS                                                                                  \
    " SELECT $1, layer, through, last_event FROM layers WHERE ref = $2 AND layer <> $2"

// The journal's ids serve as versions, so that a layer also says where its log ends.
static Status freeze(Txn *txn, int64_t branch, int64_t *out_point, Error *err)
{
    Ref point = {0};
    TRY(add_ref(txn, "point", &point, err));
    *out_point = point.id;
    TRY(ancestry_inherit(txn, point.id, branch, err));
    const DbValue to = db_int(point.id), from = db_int(branch);
    return RUN_ALL(
        txn, err, SQL(COPY_LAYERS, to, from),
        SQL(INSERT_LAYERS " SELECT $1, $2, " COUNTER_LAST("journal") ", " COUNTER_LAST("events"),
            to, from),
        SQL("UPDATE refs SET version = " COUNTER_LAST("journal") " + 1 WHERE id = $1", from));
}

Status ref_fork(Txn *txn, const Ref *from, Ref *made, Error *err)
{
    int64_t seen = from->id, layer_count;
    if (from->type == REF_BRANCH)
        TRY(freeze(txn, from->id, &seen, err));
    made->origin = from->name;
    TRY(add_ref(txn, types[made->type], made, err));
    const DbValue id = db_int(made->id);
    TRY(txn_execute(txn, SQL(COPY_LAYERS, id, db_int(seen)), &layer_count, err));
    TRY(ancestry_inherit(txn, made->id, from->id, err));
    if (seen != from->id)
        TRY(ancestry_add(txn, made->id, from->id, seen, err));
    if (made->type == REF_BRANCH && layer_count >= LAYERS_MAX)
        return FAIL(err, ERR_INVALID, "Branches may be made from one another only %d deep",
                    LAYERS_MAX - 1);
    if (made->type == REF_BRANCH)
        TRY(txn_execute(txn, SQL(INSERT_LAYERS " VALUES ($1, $1, $2, $2)", id, db_int(INT64_MAX)),
                        NULL, err));
    return made->type == REF_PENDING ? OK : note(txn, "create", made->id, from->name, err);
}

// ---- Merging ----

Status ref_absorb(Txn *txn, int64_t into, const Ref *pending, Error *err)
{
    return ancestry_inherit(txn, into, pending->id, err);
}

Status ref_note_merge(Txn *txn, int64_t into, const char *from, Error *err)
{
    return note(txn, "merge", into, from, err);
}

// ---- Removing ----

static Status retire(const Catalog *catalog, Txn *txn, int64_t ref, Error *err)
{
    TRY(versions_let_go(catalog, txn, ref, err));
    TRY(ancestry_forget(txn, ref, err));
    return txn_execute(
        txn, SQL("UPDATE refs SET type = 'deleted', name = '#' || id WHERE id = $1", db_int(ref)),
        NULL, err);
}

#define HAS_GONE "type = 'deleted' AND NOT EXISTS (SELECT 1 FROM layers WHERE layer = refs.id)"

static Status retire_spent_points(const Catalog *catalog, Txn *txn, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Points spent;
    TRY(ancestry_list_spent(txn, &scratch, &spent, err));
    for (size_t i = 0; i < spent.count; i++)
        TRY(retire(catalog, txn, spent.items[i], err));
    return RUN_ALL(
        txn, err,
        SQL_PLAIN("DELETE FROM ancestors WHERE ancestor IN (SELECT id FROM refs WHERE " HAS_GONE
                  ")"),
        SQL_PLAIN("DELETE FROM refs WHERE " HAS_GONE));
}

Status ref_remove(const Catalog *catalog, Txn *txn, const Ref *ref, Error *err)
{
    if (ref->type != REF_PENDING)
        TRY(note(txn, "drop", ref->id, ref->name, err));
    for (size_t i = 0; ref->type == REF_BRANCH && i < catalog->listener_count; i++)
        if (catalog->listeners[i].leave)
            TRY(catalog->listeners[i].leave(txn, ref->id, err));
    TRY(retire(catalog, txn, ref->id, err));
    return retire_spent_points(catalog, txn, err);
}

Status refs_prune(const Catalog *catalog, int64_t now_ms, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Refs left;
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(read_refs(source_inside(&txn),
                  SQL(SELECT_REFS " WHERE type = 'pending' AND created_ms < $1",
                      db_int(now_ms - PENDING_LIFETIME_MS)),
                  &scratch, &left, err));
    for (size_t i = 0; i < left.count; i++)
        TRY(ref_remove(catalog, &txn, &left.items[i], err));
    return txn_commit(&txn, err);
}
