#include "server/recover.h"

#include "server/db/files.h"
#include "storage/store/location.h"

static Status recover(Server *server, Recovery recovery, Arena *arena, Outcomes *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Catalog *catalog = &server->catalog;
    if (!recovery.dry_run)
        TRY(db_file_check_absent(server->database, err));
    const char *draft = db_file_draft(db_is_postgres(server->database)
                                          ? location_join(server->data_dir, DATABASE_NAME, &scratch)
                                          : server->database,
                                      &scratch);
    if (recovery.backup)
        TRY(db_file_copy(recovery.backup, draft, err));
    TRY(db_open(draft, &catalog->db, err));
    const Status status = reconcile(catalog, recovery.catalog_id, arena, out, err);
    db_close(catalog->db);
    catalog->db = NULL;
    return status != OK || recovery.dry_run ? status
                                            : db_file_install(draft, server->database, err);
}

Status server_recover(const ServerOptions *options, Recovery recovery, Arena *arena, Outcomes *out,
                      Error *err)
{
    Server *server;
    TRY(server_open_bare(options, &server, err));
    const Status status = recover(server, recovery, arena, out, err);
    server_close(server);
    return status;
}
