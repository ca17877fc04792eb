// `frazil upsert`, `append`, `delete`, `get`, `rows` and `changes`
#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/row_printer.h"
#include "cli/show.h"
#include "cli/upload.h"
#include "storage/write/row_source.h"

#include <inttypes.h>

#define FOLLOW_WAIT_MS "30000"

typedef struct RowOptions {
    Client client;
    const char *table, *file, *branch, *key, *idempotency_key, *snapshot_id, *as_of, *limit;
    const char *from, *to, *mode;
    Strings body_options, key_parts;
    bool evolve, dry_run, follow;
} RowOptions;

#define MEMBER(name) offsetof(RowOptions, name)
// clang-format off
#define FILE_OPERANDS TABLE_OPERAND, {"file", "FILE", FLAG_OPERAND, MEMBER(file), NULL, NULL}
#define EVOLVE_FLAG {"evolve", NULL, FLAG_SWITCH, MEMBER(evolve), NULL, "Add and widen columns as the rows need."}
#define WRITE_FLAGS                                                                                \
    {"option", "KEY=VALUE", FLAG_LIST, MEMBER(body_options), NULL,                                 \
     "How to read the file, such as date-order=dmy or format=debezium."},                          \
    {"idempotency-key", "KEY", FLAG_TEXT, MEMBER(idempotency_key), NULL,                           \
     "For a day, the same file under this key is written only once. Default: a new one"},          \
    BRANCH_FLAG, CLIENT_FLAGS
// clang-format on

static const Flag upsert_flags[] = {
    FILE_OPERANDS,
    {"key", "A,B", FLAG_TEXT, MEMBER(key), NULL,
     "Make the table if it is missing, with these columns as its key."},
    EVOLVE_FLAG,
    WRITE_FLAGS,
};
static const Flag append_flags[] = {FILE_OPERANDS, EVOLVE_FLAG, WRITE_FLAGS};
static const Flag delete_flags[] = {FILE_OPERANDS, DRY_RUN_FLAG(MEMBER(dry_run)), WRITE_FLAGS};
static const Flag get_flags[] = {
    TABLE_OPERAND,  {"key", "KEY...", FLAG_OPERANDS, MEMBER(key_parts), NULL, NULL},
    SNAPSHOT_FLAGS, BRANCH_FLAG,
    CLIENT_FLAGS,
};
static const Flag rows_flags[] = {
    TABLE_OPERAND,  {"limit", "N|all", FLAG_TEXT, MEMBER(limit), "20", "How many rows."},
    SNAPSHOT_FLAGS, BRANCH_FLAG,
    CLIENT_FLAGS,
};
static const Flag changes_flags[] = {
    TABLE_OPERAND,
    {"follow", NULL, FLAG_SWITCH, MEMBER(follow), NULL, "Go on printing changes as they come."},
    {"from", "WHERE", FLAG_TEXT, MEMBER(from), NULL,
     "After this snapshot id or ISO time, earliest or current. Default: earliest, or with --follow "
     "current"},
    {"to", "WHERE", FLAG_TEXT, MEMBER(to), NULL, "Up to this one. Default: current"},
    {"mode", "MODE", FLAG_TEXT, MEMBER(mode), "cdc",
     "cdc: every change, in order; latest: the net change of each key."},
    BRANCH_FLAG,
    CLIENT_FLAGS,
};

// The path of a route that takes the file, with all that says how to read it.
static Status open_file(const RowOptions *options, const char *route, Arena *arena, Target *target,
                        HttpCall *out, Error *err)
{
    *out = (HttpCall){.method = "POST"};
    json_t *settings = json_give(json_object(), arena), *value;
    TRY(target_of(&options->client, options->table, arena, target, err));
    TRY(client_put_pairs(settings, "--option", options->body_options, err));
    out->url = client_query(target_path(target, route, arena), "branch", options->branch, arena);
    const char *name;
    json_object_foreach(json_member(settings, "--option"), name, value)
    {
        if (!row_source_has_option(name))
            return FAIL(err, ERR_INVALID, "--option: there is no option \"%s\" for reading a file",
                        name);
        out->url = client_query(out->url, name, json_string_value(value), arena);
    }
    return upload_open(options->file, arena, &out->body, err);
}

static Status write_rows(const RowOptions *options, const char *route, Arena *arena, Error *err)
{
    Target target;
    HttpCall call;
    json_t *reply;
    TRY(open_file(options, route, arena, &target, &call, err));
    const char *path = client_query(call.url, "evolve", options->evolve ? "true" : NULL, arena);
    path = client_query(path, "create", options->key ? "true" : NULL, arena);
    path = client_query(path, "key", options->key, arena);
    TRY(upload_send(&target, path, call.body,
                    options->idempotency_key ? options->idempotency_key : random_uuid(arena), arena,
                    &reply, err));
    const char *id = text_at(reply, "snapshot-id");
    return show_outcome(&options->client, reply,
                        "%s inserted, %s updated, %s deleted, %s skipped%s%s",
                        shown_at(reply, "inserted", arena), shown_at(reply, "updated", arena),
                        shown_at(reply, "deleted", arena), shown_at(reply, "skipped", arena),
                        *id ? "; snapshot " : "", id);
}

static Status upsert(const void *options, Arena *arena, Error *err)
{
    return write_rows(options, "rows?op=upsert", arena, err);
}

static Status append(const void *options, Arena *arena, Error *err)
{
    return write_rows(options, "rows?op=append", arena, err);
}

static Status delete_rows(const void *opaque, Arena *arena, Error *err)
{
    const RowOptions *options = opaque;
    if (!options->dry_run)
        return write_rows(options, "rows?op=delete", arena, err);
    SCOPED(printer_end) RowPrinter printer = {.json = options->client.json};
    Target target;
    HttpCall call;
    HttpAnswer answer;
    TRY(open_file(options, "lookup", arena, &target, &call, err));
    TRY(printer_call(&printer, &target, call, arena, &answer, err));
    screen_say(stderr, "A dry run. Keys that have a row to delete: %" PRId64, printer.rows);
    return OK;
}

static Status print_rows(const RowOptions *options, const char *route, RowPrinter *printer,
                         Arena *arena, Error *err)
{
    Target target;
    HttpAnswer answer;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    const char *path = client_view(target_path(&target, route, arena), options->branch,
                                   options->snapshot_id, options->as_of, arena);
    return printer_call(printer, &target, (HttpCall){.method = "GET", .url = path}, arena, &answer,
                        err);
}

static Status get(const void *opaque, Arena *arena, Error *err)
{
    const RowOptions *options = opaque;
    if (!options->key_parts.count)
        return FAIL(err, ERR_INVALID, "KEY is missing");
    const char *route = "rows";
    for (size_t i = 0; i < options->key_parts.count; i++)
        route = arena_printf(arena, "%s%s", route,
                             client_path("/%s", options->key_parts.items[i], arena));
    SCOPED(printer_end) RowPrinter printer = {.json = options->client.json, .is_upright = true};
    return print_rows(options, route, &printer, arena, err);
}

static Status rows(const void *opaque, Arena *arena, Error *err)
{
    const RowOptions *options = opaque;
    const char *limit = text_equal(options->limit, "all") ? NULL : options->limit;
    SCOPED(printer_end) RowPrinter printer = {.json = options->client.json};
    return print_rows(options, client_query("rows", "limit", limit, arena), &printer, arena, err);
}

// Moves *from on to where the reply ends.
static Status print_changes(const Target *target, const char *path, Buffer *from,
                            RowPrinter *printer, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const HttpCall call = {.method = "GET",
                           .url = client_query(path, "from", buffer_string(from), &scratch)};
    HttpAnswer answer;
    TRY(printer_call(printer, target, call, &scratch, &answer, err));
    const char *end = http_answer_header(&answer, "Frazil-Snapshot-Id");
    if (!end)
        return FAIL(err, ERR_IO, "the answer does not say where the changes end");
    from->size = 0;
    buffer_append_text(from, end);
    return OK;
}

// Waits out a restart of the server, unless that cut a reply short and rows would be repeated.
static Status follow(const Target *target, const char *path, Buffer *from, RowPrinter *printer,
                     Error *err)
{
    for (bool is_waiting = false;;) {
        const int64_t printed = printer->rows;
        const Status status = print_changes(target, path, from, printer, err);
        if (status != ERR_UNAVAILABLE || printer->rows != printed)
            TRY_WITH(status, err, "go on with --from %s", buffer_string(from));
        if (ferror(stdout))
            return OK;
        if (status != OK && !is_waiting)
            screen_say(stderr, "Waiting for the server to come back: %s", err->message);
        is_waiting = status != OK;
        if (is_waiting)
            clock_sleep_ms(SECOND_MS);
    }
}

static Status changes(const void *opaque, Arena *arena, Error *err)
{
    const RowOptions *options = opaque;
    if (options->follow && options->to)
        return FAIL(err, ERR_INVALID, "--follow has no end, so it does not go with --to");
    Target target;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    const char *path =
        client_query(target_path(&target, "changes", arena), "mode", options->mode, arena);
    path = client_query(client_query(path, "branch", options->branch, arena), "to", options->to,
                        arena);
    SCOPED(buffer_free) Buffer from = {0};
    buffer_append_text(&from, options->from     ? options->from
                              : options->follow ? "current"
                                                : "earliest");
    SCOPED(printer_end) RowPrinter printer = {.json = options->client.json};
    TRY(print_changes(&target, path, &from, &printer, err));
    screen_say(stderr,
               options->follow ? "Following from snapshot %s. Ctrl-C stops."
                               : "For later changes, use --from %s",
               buffer_string(&from));
    return options->follow ? follow(&target, client_query(path, "wait-ms", FOLLOW_WAIT_MS, arena),
                                    &from, &printer, err)
                           : OK;
}

#define WITH(flags) TAKES(flags, RowOptions)

const Command row_commands[] = {
    {"upsert", "Insert or replace rows by key, from CSV, JSON or Parquet; - is standard input",
     "frazil upsert shop.orders orders.csv --key id", WITH(upsert_flags), upsert},
    {"append", "Add a file's rows with no look at keys", "frazil append web.clicks clicks.parquet",
     WITH(append_flags), append},
    {"delete", "Delete the rows whose keys a file has",
     "echo '{\"id\": 42}' | frazil delete shop.orders - --dry-run", WITH(delete_flags),
     delete_rows},
    {"get", "Show the row with a key", "frazil get shop.orders 42", WITH(get_flags), get},
    {"rows", "Show some of a table's rows", "frazil rows shop.orders --limit 5", WITH(rows_flags),
     rows},
    {"changes", "Show the rows that were inserted, updated and deleted",
     "frazil changes shop.orders --follow", WITH(changes_flags), changes},
    {0},
};
