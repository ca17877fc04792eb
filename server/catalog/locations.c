#include "server/catalog/locations.h"

#include "base/text.h"
#include "storage/iceberg/settings.h"
#include "storage/store/location.h"

#define LOCATION_BYTES_MAX 2048

typedef struct Claim {
    const char *location;
    ClaimKind kind;
} Claim;

typedef VEC(Claim) Claims;

const char *locations_folder(const char *location, Arena *arena)
{
    return location_join(location_canonical(location, arena), "", arena);
}

Status locations_refuse_taken(const char *location, Error *err)
{
    return FAIL(err, ERR_INVALID, "Invalid location %.300s: it overlaps a folder that is in use",
                location);
}

static Status refuse_overlap(const Catalog *catalog, Source source, const char *location,
                             const DbValue *row, Arena *arena, Error *err)
{
    if (catalog->confines && !catalog->for_manager)
        return locations_refuse_taken(location, err);
    Entry owner;
    TRY(entry_find_by_uuid(source, MAIN_REF, row[1].text, arena, &owner, err));
    const TableName name = {MAIN_REF, owner.key.namespace, owner.key.name};
    return FAIL(err, ERR_INVALID, "Invalid location %.300s: it overlaps %.300s of %s %s", location,
                row[0].text, owner.key.kind,
                owner.found ? table_name_shown(&name, arena) : row[1].text);
}

// Another holder's claim on the folder or one above it, which is owned or of the kind `also`; or
// anybody's import, unless `also` is that kind.
static Status find_above(Source source, const char *uuid, const char *location, ClaimKind also,
                         Arena *arena, const DbValue **out, Error *err)
{
    const char *key = locations_folder(location, arena);
    const bool is_import = also == CLAIM_IMPORTED;
    *out = NULL;
    for (const char *slash = key; !*out && (slash = strchr(slash, '/')); slash++) {
        const char *above = arena_string(arena, bytes_at(key, (size_t)(slash + 1 - key)));
        DbRows rows;
        TRY(source_query(
            source,
            SQL("SELECT location, uuid FROM locations"
                " WHERE location = $1 AND (owned = $4 OR (uuid <> $2 AND owned IN (1, $3)))",
                db_text(above), db_text(uuid), db_int(is_import ? CLAIM_OWNED : also),
                db_int(is_import ? -1 : CLAIM_IMPORTED)),
            arena, &rows, err));
        *out = rows.count ? rows.items[0] : NULL;
    }
    return OK;
}

static Status find_below(Source source, const char *uuid, const char *location, bool is_import,
                         Arena *arena, const DbValue **out, Error *err)
{
    const char *first = locations_folder(location, arena);
    char *beyond = arena_strdup(arena, first);
    beyond[strlen(beyond) - 1] = '/' + 1;
    DbRows rows;
    TRY(source_query(source,
                     SQL("SELECT location, uuid FROM locations"
                         " WHERE location >= $1 AND location < $2"
                         " AND (uuid <> $3 OR owned = $4) AND owned <> $5 LIMIT 1",
                         db_text(first), db_text(beyond), db_text(uuid), db_int(CLAIM_IMPORTED),
                         db_int(is_import ? CLAIM_IMPORTED : -1)),
                     arena, &rows, err));
    *out = rows.count ? rows.items[0] : NULL;
    return OK;
}

static Status check_above(const Catalog *catalog, Source source, const char *uuid,
                          const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue *row;
    if (strlen(location) > LOCATION_BYTES_MAX)
        return FAIL(err, ERR_INVALID, "Invalid location: it is longer than %d bytes",
                    LOCATION_BYTES_MAX);
    TRY(find_above(source, uuid, location, CLAIM_OWNED, &scratch, &row, err));
    return row ? refuse_overlap(catalog, source, location, row, &scratch, err) : OK;
}

static Status check_below(const Catalog *catalog, Source source, const char *uuid,
                          const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue *row;
    TRY(find_below(source, uuid, location, false, &scratch, &row, err));
    return row ? refuse_overlap(catalog, source, location, row, &scratch, err) : OK;
}

static Status check_imported(const Catalog *catalog, Source source, const char *uuid,
                             const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue *row;
    TRY(find_above(source, uuid, location, CLAIM_IMPORTED, &scratch, &row, err));
    if (!row)
        TRY(find_below(source, uuid, location, true, &scratch, &row, err));
    return row ? refuse_overlap(catalog, source, location, row, &scratch, err) : OK;
}

static Status check_apart(const Catalog *catalog, const char *location, Error *err)
{
    const Strings *roots = store_roots(catalog->storage.store);
    for (size_t i = 0; i < roots->count; i++)
        if (location_covers(location, roots->items[i]))
            return FAIL(err, ERR_INVALID,
                        "Invalid location %.300s: it needs a folder of its own below %.300s",
                        location, roots->items[i]);
    for (size_t i = 0; i < catalog->reserved.count; i++) {
        const char *reserved = catalog->reserved.items[i];
        if (location_covers(location, reserved) || location_covers(reserved, location))
            return FAIL(err, ERR_INVALID,
                        "Invalid location %.300s: it overlaps the server's own %.300s", location,
                        reserved);
    }
    return OK;
}

static Status check_allowed(const Catalog *catalog, const char *location, Error *err)
{
    TRY(store_check_allowed(store_whole(catalog->storage.store), location, err));
    return check_apart(catalog, location, err);
}

Status locations_check_owned(const Catalog *catalog, Source source, const char *uuid,
                             const char *location, Error *err)
{
    TRY(check_allowed(catalog, location, err));
    TRY(check_above(catalog, source, uuid, location, err));
    return check_below(catalog, source, uuid, location, err);
}

static Claims new_claims(const Metadata *before, const Metadata *after, Arena *arena)
{
    static const char *const path_properties[] = {"write.data.path", "write.metadata.path"};
    Claims claims = {0};
    if (!before || !text_equal(before->location, after->location))
        VEC_PUSH(arena, claims, (Claim){after->location, CLAIM_OWNED});
    for (size_t i = 0; i < COUNT_OF(path_properties); i++) {
        const char *path = properties_get(&after->properties, path_properties[i]);
        const char *old = before ? properties_get(&before->properties, path_properties[i]) : NULL;
        if (path && *path && !text_equal(path, old))
            VEC_PUSH(arena, claims, (Claim){path, CLAIM_USED});
    }
    const char *source = properties_get(&after->properties, IMPORT_SOURCE_PROPERTY);
    if (source && !(before && text_equal(source, properties_get(&before->properties,
                                                                IMPORT_SOURCE_PROPERTY))))
        VEC_PUSH(arena, claims, (Claim){source, CLAIM_IMPORTED});
    const char *slash = !before && after->file ? strrchr(after->file, '/') : NULL;
    if (slash && !location_contains(after->location, after->file)) {
        const Bytes folder = bytes_at(after->file, (size_t)(slash - after->file));
        VEC_PUSH(arena, claims, (Claim){arena_string(arena, folder), CLAIM_SOURCE});
    }
    return claims;
}

Strings locations_new_folders(const Metadata *before, const Metadata *after, Arena *arena)
{
    const Claims claims = new_claims(before, after, arena);
    Strings folders = {0};
    for (size_t i = 0; i < claims.count; i++)
        if (claims.items[i].kind <= CLAIM_OWNED)
            VEC_PUSH(arena, folders, locations_folder(claims.items[i].location, arena));
    return folders;
}

Status locations_is_shared(const Catalog *catalog, Source source, const char *holder,
                           const char *folder, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue *row;
    *out = true;
    if (check_apart(catalog, folder, &(Error){0}) != OK)
        return OK;
    TRY(find_above(source, holder, folder, CLAIM_USED, &scratch, &row, err));
    if (!row)
        TRY(find_below(source, holder, folder, false, &scratch, &row, err));
    *out = row != NULL;
    return OK;
}

static Status check_claim(const Catalog *catalog, Source source, const char *uuid, Claim claim,
                          Error *err)
{
    if (claim.kind == CLAIM_OWNED)
        return locations_check_owned(catalog, source, uuid, claim.location, err);
    if (claim.kind == CLAIM_IMPORTED)
        return check_imported(catalog, source, uuid, claim.location, err);
    return check_above(catalog, source, uuid, claim.location, err);
}

// Nor may a table write above its source, where a path that strays could lead into it.
static Status check_own_source(const Metadata *metadata, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *source = properties_get(&metadata->properties, IMPORT_SOURCE_PROPERTY);
    const Strings folders = locations_new_folders(NULL, metadata, &scratch);
    for (size_t i = 0; source && i < folders.count; i++)
        if (location_covers(source, folders.items[i]) || location_covers(folders.items[i], source))
            return FAIL(err, ERR_INVALID,
                        "Invalid location %.300s: it overlaps the table's source, %.300s",
                        folders.items[i], source);
    return OK;
}

Status locations_check(const Catalog *catalog, Source source, const Metadata *before,
                       const Metadata *after, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Claims claims = new_claims(before, after, &scratch);
    for (size_t i = 0; i < claims.count; i++)
        TRY(check_claim(catalog, source, after->uuid, claims.items[i], err));
    return claims.count ? check_own_source(after, err) : OK;
}

static Status record_claim(Txn *txn, const char *uuid, Claim claim, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return txn_execute(txn,
                       SQL("INSERT INTO locations (location, uuid, owned) VALUES ($1, $2, $3)"
                           " ON CONFLICT DO NOTHING",
                           db_text(locations_folder(claim.location, &scratch)), db_text(uuid),
                           db_int(claim.kind)),
                       NULL, err);
}

Status locations_claim(const Catalog *catalog, Txn *txn, const Metadata *before,
                       const Metadata *after, Error *err)
{
    TRY(locations_check(catalog, source_inside(txn), before, after, err));
    SCOPED(arena_release) Arena scratch = {0};
    const Claims claims = new_claims(before, after, &scratch);
    for (size_t i = 0; i < claims.count; i++)
        TRY(record_claim(txn, after->uuid, claims.items[i], err));
    return OK;
}

Status locations_check_used(const Catalog *catalog, Source source, const char *holder,
                            const char *location, Error *err)
{
    TRY(check_allowed(catalog, location, err));
    return check_above(catalog, source, holder, location, err);
}

Status locations_ask_listeners(const Catalog *catalog, Txn *txn, const char *location, Error *err)
{
    for (size_t i = 0; i < catalog->listener_count; i++)
        if (catalog->listeners[i].admit)
            TRY(catalog->listeners[i].admit(catalog->listeners[i].context, txn, location, err));
    return OK;
}

Status locations_claim_used(const Catalog *catalog, Txn *txn, const char *holder,
                            const char *location, Error *err)
{
    TRY(locations_check_used(catalog, source_inside(txn), holder, location, err));
    TRY(locations_ask_listeners(catalog, txn, location, err));
    return record_claim(txn, holder, (Claim){location, CLAIM_USED}, err);
}

Status locations_regain(const Catalog *catalog, Txn *txn, const char *uuid, Strings folders,
                        Error *err)
{
    for (size_t i = 0; i < folders.count; i++) {
        const Status status =
            locations_check_owned(catalog, source_inside(txn), uuid, folders.items[i], err);
        if (status == ERR_INVALID || status == ERR_FORBIDDEN)
            continue;
        TRY(status);
        TRY(record_claim(txn, uuid, (Claim){folders.items[i], CLAIM_OWNED}, err));
    }
    return OK;
}

Status locations_release(Txn *txn, const char *uuid, Error *err)
{
    TRY(txn_execute(txn, SQL("DELETE FROM read_locations WHERE uuid = $1", db_text(uuid)), NULL,
                    err));
    return txn_execute(txn, SQL("DELETE FROM locations WHERE uuid = $1", db_text(uuid)), NULL, err);
}

Status locations_claimed_by(Source source, const char *holder, Arena *arena, Strings *out,
                            Error *err)
{
    return source_texts(source,
                        SQL("SELECT location FROM locations WHERE uuid = $1 AND owned <> $2",
                            db_text(holder), db_int(CLAIM_IMPORTED)),
                        arena, out, err);
}

Status locations_owned_by(Source source, const char *uuid, Arena *arena, Strings *out, Error *err)
{
    return source_texts(
        source, SQL("SELECT location FROM locations WHERE uuid = $1 AND owned = 1", db_text(uuid)),
        arena, out, err);
}
