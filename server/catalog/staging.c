#include "server/catalog/staging.h"

#define OVERLAPS_FIRST                                                                             \
    "(substr($1, 1, length(location)) = location OR substr(location, 1, length($1)) = $1)"

Status staging_record(Txn *txn, const TableName *name, const char *uuid, Strings folders,
                      Error *err)
{
    const int64_t now_ms = clock_now_ms();
    TRY(txn_execute(txn, SQL("DELETE FROM staged WHERE expires_ms <= $1", db_int(now_ms)), NULL,
                    err));
    for (size_t i = 0; i < folders.count; i++)
        TRY(txn_execute(txn,
                        SQL("INSERT INTO staged (ref, namespace, name, uuid, location, expires_ms)"
                            " VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
                            db_int(name->ref), db_text(name->namespace), db_text(name->name),
                            db_text(uuid), db_text(folders.items[i]),
                            db_int(now_ms + STAGING_LIFETIME_MS)),
                        NULL, err));
    return OK;
}

Status staging_folders(Source source, const TableName *name, const char *uuid, Arena *arena,
                       Strings *out, Error *err)
{
    return source_texts(source,
                        SQL("SELECT location FROM staged"
                            " WHERE ref = $1 AND namespace = $2 AND name = $3 AND expires_ms > $4"
                            " AND uuid = coalesce($5, uuid) ORDER BY expires_ms DESC, location",
                            db_int(name->ref), db_text(name->namespace), db_text(name->name),
                            db_int(clock_now_ms()), db_text(uuid)),
                        arena, out, err);
}

Status staging_overlaps(Source source, const TableName *name, const char *folder, bool *out,
                        Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const TableName own = name ? *name : (TableName){0, "", ""};
    DbRows rows;
    TRY(source_query(source,
                     SQL("SELECT 1 FROM staged WHERE " OVERLAPS_FIRST " AND expires_ms > $2"
                         " AND NOT (ref = $3 AND namespace = $4 AND name = $5) LIMIT 1",
                         db_text(folder), db_int(clock_now_ms()), db_int(own.ref),
                         db_text(own.namespace), db_text(own.name)),
                     &scratch, &rows, err));
    *out = rows.count > 0;
    return OK;
}

Status staging_end(Txn *txn, const char *uuid, const char *folder, Error *err)
{
    return txn_execute(txn,
                       SQL("DELETE FROM staged WHERE uuid IN"
                           " (SELECT uuid FROM staged WHERE " OVERLAPS_FIRST ") OR uuid = $2",
                           db_text(folder), db_text(uuid)),
                       NULL, err);
}
