#include "server/db/files.h"

#include "base/random.h"
#include "server/db/backend.h"
#include "server/db/migrations.h"
#include "server/db/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// SQLite would replay a log that it finds beside a database, whichever database left it.
static const char *const suffixes[] = {"", "-wal", "-shm", "-journal"};

static void remove_draft(void *path)
{
    SCOPED(arena_release) Arena scratch = {0};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        unlink(arena_printf(&scratch, "%s%s", (const char *)path, suffixes[i]));
}

const char *db_file_draft(const char *path, Arena *arena)
{
    char *draft = arena_printf(arena, "%s.%.8s.partial", path, random_uuid(arena));
    arena_defer(arena, remove_draft, draft);
    return draft;
}

Status db_file_copy(const char *address, const char *to, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *from = db_is_postgres(address) ? db_file_draft(to, &scratch) : address;
    if (db_is_postgres(address))
        TRY_WITH(transfer_from_postgres(address, from, err), err, "copying %s",
                 db_address_shown(address));
    int64_t version;
    TRY_WITH(sqlite_copy(from, to, &version, err), err, "copying %s", from);
    TRY_WITH(migrations_check_version(version, catalog_migration_count, err), err, "%s", from);
    return OK;
}

Status db_file_check_absent(const char *address, Error *err)
{
    if (db_is_postgres(address))
        return transfer_check_vacant(address, err);
    SCOPED(arena_release) Arena scratch = {0};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *file = arena_printf(&scratch, "%s%s", address, suffixes[i]);
        if (lstat(file, &(struct stat){0}) == 0)
            return FAIL(err, ERR_EXISTS, "%s exists, and is never overwritten: move it away first",
                        file);
    }
    return OK;
}

static Status sync_path(const char *path, Error *err)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    const int failure = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
    if (descriptor >= 0)
        close(descriptor);
    return failure ? FAIL(err, ERR_IO, "cannot sync %s: %s", path, strerror(failure)) : OK;
}

Status db_file_install(const char *draft, const char *address, Error *err)
{
    if (db_is_postgres(address))
        return transfer_to_postgres(draft, address, err);
    SCOPED(arena_release) Arena scratch = {0};
    if (access(arena_printf(&scratch, "%s-wal", draft), F_OK) == 0)
        return FAIL(err, ERR_IO, "%s could not be written in full; is the disk full?", draft);
    TRY(db_file_check_absent(address, err));
    TRY(sync_path(draft, err));
    // Some file systems have only the one, and some only the other.
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, address, RENAME_NOREPLACE) != 0 &&
        link(draft, address) != 0)
        return FAIL(err, ERR_IO, "cannot make %s: %s", address, strerror(errno));
    return sync_path(dirname(arena_strdup(&scratch, address)), err);
}
