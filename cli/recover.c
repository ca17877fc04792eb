// `frazil backup`, `restore`, `rebuild` and `migrate`, which work on files and need no running
// server.
#include "server/recover.h"

#include "base/text.h"
#include "cli/command.h"
#include "cli/screen.h"
#include "server/db/files.h"
#include "storage/store/location.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct RecoverOptions {
    ServerOptions server;
    const char *file, *s3_credentials, *catalog_id, *to;
    bool dry_run;
} RecoverOptions;

#define MEMBER(name) offsetof(RecoverOptions, name)
#define AS_IN_SERVE "As the server has it."

// clang-format off
#define FILE_OPERAND {"file", "FILE", FLAG_OPERAND, MEMBER(file), NULL, NULL}
#define DATABASE_FLAGS                                                                             \
    {"data-dir", "DIR", FLAG_TEXT, MEMBER(server.data_dir), "./frazil-data", AS_IN_SERVE},         \
    {"catalog-db", "URL", FLAG_TEXT, MEMBER(server.catalog_db), NULL, AS_IN_SERVE}
#define STORE_FLAGS                                                                                \
    {"warehouse", "URL", FLAG_TEXT, MEMBER(server.warehouse), NULL, AS_IN_SERVE},                  \
    {"allow-location", "URL", FLAG_LIST, MEMBER(server.allowed_locations), NULL, AS_IN_SERVE},     \
    {"s3-endpoint", "URL", FLAG_TEXT, MEMBER(server.s3_endpoint), NULL, AS_IN_SERVE},              \
    {"s3-region", "REGION", FLAG_TEXT, MEMBER(server.s3_region), NULL, AS_IN_SERVE},               \
    {"s3-credentials", "SOURCE", FLAG_TEXT, MEMBER(s3_credentials), "environment", AS_IN_SERVE},   \
    DRY_RUN_FLAG(MEMBER(dry_run))
// clang-format on

static const Flag backup_flags[] = {FILE_OPERAND, DATABASE_FLAGS};
static const Flag restore_flags[] = {FILE_OPERAND, DATABASE_FLAGS, STORE_FLAGS};
static const Flag rebuild_flags[] = {
    DATABASE_FLAGS,
    STORE_FLAGS,
    {"catalog-id", "ID", FLAG_TEXT, MEMBER(catalog_id), NULL,
     "Which catalog, where several have used the warehouse."},
};

static const Flag migrate_flags[] = {
    DATABASE_FLAGS,
    {"to", "URL", FLAG_TEXT, MEMBER(to), NULL, "An empty PostgreSQL database."},
};

static const char *database_of(const RecoverOptions *options, Arena *arena)
{
    return options->server.catalog_db
               ? options->server.catalog_db
               : location_join(options->server.data_dir, DATABASE_NAME, arena);
}

static Status migrate(const void *opaque, Arena *arena, Error *err)
{
    const RecoverOptions *options = opaque;
    const char *file = database_of(options, arena);
    if (!options->to || !db_is_postgres(options->to) || db_is_postgres(file))
        return FAIL(err, ERR_INVALID,
                    "it moves a SQLite file, from --data-dir or --catalog-db, to the postgresql:// "
                    "URL in --to");
    if (access(file, F_OK) != 0)
        return FAIL(err, ERR_NOT_FOUND, "there is no catalog at %s", file);
    TRY(db_file_install(file, options->to, err));
    printf("The catalog is in PostgreSQL. Start the servers with that --catalog-db, and the same "
           "--warehouse.\n%s is now a backup, and will not be served.\n",
           file);
    return OK;
}

static Status backup(const void *opaque, Arena *arena, Error *err)
{
    const RecoverOptions *options = opaque;
    const char *database = database_of(options, arena);
    TRY(db_file_check_absent(options->file, err));
    const char *draft = db_file_draft(options->file, arena);
    TRY(db_file_copy(database, draft, err));
    TRY(db_file_install(draft, options->file, err));
    printf("Backed up %s to %s\n", db_address_shown(database), options->file);
    return OK;
}

static Status recover(const RecoverOptions *options, Recovery recovery, Arena *arena, Error *err)
{
    ServerOptions server = options->server;
    Outcomes outcomes = {0};
    server.s3_instance_credentials = text_equal(options->s3_credentials, "instance");
    if (!server.s3_instance_credentials && !text_equal(options->s3_credentials, "environment"))
        return FAIL(err, ERR_INVALID, "--s3-credentials is environment or instance, not \"%s\"",
                    options->s3_credentials);
    recovery.dry_run = options->dry_run;
    const Status status = server_recover(&server, recovery, arena, &outcomes, err);
    TRY(status == ERR_CORRUPT ? ERR_IO : status); // That code would say that the catalog was made.
    size_t open = 0;
    for (size_t i = 0; i < outcomes.count; i++) {
        const Outcome *outcome = &outcomes.items[i];
        screen_say(stdout, "%-9s %s%s%s", outcome->verdict, outcome->subject,
                   outcome->detail ? ": " : "", outcome->detail ? outcome->detail : "");
        open += outcome->needs_attention;
    }
    puts(recovery.dry_run
             ? "This was a dry run: no catalog was made."
             : "The catalog is in place. Start the server, and run `frazil doctor`: no file is "
               "deleted until it passes.");
    return open ? FAIL(err, ERR_CORRUPT, "lines above that need your attention: %zu", open) : OK;
}

static Status restore(const void *opaque, Arena *arena, Error *err)
{
    const RecoverOptions *options = opaque;
    return recover(options, (Recovery){.backup = options->file}, arena, err);
}

static Status rebuild(const void *opaque, Arena *arena, Error *err)
{
    const RecoverOptions *options = opaque;
    const char *id = options->catalog_id;
    if (id && (strlen(id) != 16 || strspn(id, "0123456789abcdef") != 16))
        return FAIL(err, ERR_INVALID, "--catalog-id is 16 hex digits, not \"%s\"", id);
    return recover(options, (Recovery){.catalog_id = id ? (int64_t)strtoull(id, NULL, 16) : 0},
                   arena, err);
}

const Command recover_commands[] = {
    {"backup", "Copy the catalog database to a new file, also while it is served",
     "frazil backup /backups/monday.db --data-dir /var/lib/frazil",
     TAKES(backup_flags, RecoverOptions), backup},
    {"restore", "Make the catalog from a backup, and catch up with the tables' markers",
     "frazil restore /backups/monday.db --data-dir /var/lib/frazil --warehouse s3://lake/tables",
     TAKES(restore_flags, RecoverOptions), restore},
    {"rebuild", "Make a lost catalog from the tables' markers alone",
     "frazil rebuild --data-dir /var/lib/frazil --warehouse s3://lake/tables --dry-run",
     TAKES(rebuild_flags, RecoverOptions), rebuild},
    {"migrate", "Move the catalog, whole, from SQLite to PostgreSQL, while no server runs",
     "frazil migrate --data-dir /var/lib/frazil --to postgresql://frazil@db/frazil",
     TAKES(migrate_flags, RecoverOptions), migrate},
    {0},
};
