// `frazil timeline`, `rollback` and `savepoint …`
#include "base/text.h"
#include "cli/collection.h"

typedef struct HistoryOptions {
    Client client;
    const char *table, *branch, *limit, *action, *name, *snapshot_id, *as_of, *savepoint;
    bool dry_run, restore_schema;
} HistoryOptions;

#define MEMBER(name) offsetof(HistoryOptions, name)
// clang-format off
#define NAME_OPERAND {"name", "NAME", FLAG_OPERAND, MEMBER(name), NULL, NULL}
// clang-format on

static const Flag timeline_flags[] = {
    TABLE_OPERAND,
    {"limit", "N", FLAG_TEXT, MEMBER(limit), "20", "How many of the newest, up to 1000."},
    {"action", "ACTION", FLAG_TEXT, MEMBER(action), NULL,
     "Only commit, rollback, savepoint, update, merge or a service's name."},
    CLIENT_FLAGS,
};
static const Flag rollback_flags[] = {
    TABLE_OPERAND,
    SNAPSHOT_FLAGS,
    {"savepoint", "NAME", FLAG_TEXT, MEMBER(savepoint), NULL, "Or the one with this tag."},
    {"restore-schema", NULL, FLAG_SWITCH, MEMBER(restore_schema), NULL,
     "Go back to its schema too."},
    BRANCH_FLAG,
    DRY_RUN_FLAG(MEMBER(dry_run)),
    CLIENT_FLAGS,
};
static const Flag list_flags[] = {TABLE_OPERAND, CLIENT_FLAGS};
static const Flag create_flags[] = {TABLE_OPERAND, NAME_OPERAND, SNAPSHOT_FLAGS, BRANCH_FLAG,
                                    CLIENT_FLAGS};
static const Flag delete_flags[] = {TABLE_OPERAND, NAME_OPERAND, DRY_RUN_FLAG(MEMBER(dry_run)),
                                    CLIENT_FLAGS};

static const char *detail_of(const json_t *event, Arena *arena)
{
    static const char *const counts[] = {"added-records", "deleted-records",
                                         "added-position-deletes", "added-data-files",
                                         "deleted-data-files"};
    if (json_member(event, "job-id"))
        return shown_outcome(event, arena);
    if (text_equal(text_at(event, "action"), "merge"))
        return arena_printf(arena, "from %s", text_at(event, "from"));
    SCOPED(buffer_free) Buffer text = {0};
    buffer_printf(&text, "%s%s%s", text_at(event, "operation"), text_at(event, "savepoint"),
                  shown_at(event, "updates", arena));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const char *count = text_at(json_member(event, "summary"), counts[i]);
        if (*count && !text_equal(count, "0"))
            buffer_printf(&text, ", %s %s", counts[i], count);
    }
    return arena_string(arena, buffer_bytes(&text));
}

static Status timeline(const void *opaque, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"WHEN", "created-ms"},
                                          {"ACTION", "action"},
                                          {"STATE", "state"},
                                          {"BY", "origin"},
                                          {"SNAPSHOT", "snapshot-id"},
                                          {"DETAIL", "detail"},
                                          {0}};
    const HistoryOptions *options = opaque;
    Target target;
    json_t *reply;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    const char *path =
        client_query(target_path(&target, "timeline", arena), "pageSize", options->limit, arena);
    TRY(target_call(&target, "GET", client_query(path, "action", options->action, arena), NULL,
                    arena, &reply, err));
    const json_t *events = json_member(reply, "events");
    for (size_t i = 0; !options->client.json && i < json_array_size(events); i++)
        json_put_text(json_array_get(events, i), "detail",
                      detail_of(json_array_get(events, i), arena));
    return show_list(&options->client, reply, "events", columns);
}

static Status find_savepoint(const Target *target, const char *name, Arena *arena, json_t **out,
                             Error *err)
{
    json_t *reply;
    TRY(target_call(target, "GET", target_path(target, "savepoints", arena), NULL, arena, &reply,
                    err));
    const json_t *all = json_member(reply, "savepoints");
    Guess guess = {.typed = name};
    for (size_t i = 0; i < json_array_size(all); i++) {
        *out = json_array_get(all, i);
        if (text_equal(text_at(*out, "name"), name))
            return OK;
        guess_consider(&guess, text_at(*out, "name"));
    }
    return guess.best
               ? FAIL(err, ERR_NOT_FOUND, "there is no savepoint %s: did you mean %s?", name,
                      guess.best)
               : FAIL(err, ERR_NOT_FOUND,
                      "there is no savepoint %s: `frazil savepoint list` shows those that exist",
                      name);
}

static Status foretell_rollback(const HistoryOptions *options, const Target *target, const char *id,
                                Arena *arena, Error *err)
{
    const char *status = target_path(target, "status", arena);
    const char *at_head = client_query(status, "branch", options->branch, arena);
    json_t *now, *then;
    TRY(target_call(target, "GET", at_head, NULL, arena, &now, err));
    TRY(target_call(target, "GET",
                    id ? client_query(status, "snapshot-id", id, arena)
                       : client_query(at_head, "as-of", options->as_of, arena),
                    NULL, arena, &then, err));
    json_t *plan = json_give(json_object(), arena);
    json_put_text(plan, "snapshot-id", text_at(then, "snapshot-id"));
    json_put_text(plan, "previous-snapshot-id", text_at(now, "snapshot-id"));
    return show_outcome(&options->client, plan,
                        "Would roll %s back from snapshot %s with %s rows to %s with %s",
                        options->table, text_at(now, "snapshot-id"), shown_at(now, "rows", arena),
                        text_at(then, "snapshot-id"), shown_at(then, "rows", arena));
}

static Status rollback(const void *opaque, Arena *arena, Error *err)
{
    const HistoryOptions *options = opaque;
    if (!!options->snapshot_id + !!options->as_of + !!options->savepoint != 1)
        return FAIL(err, ERR_INVALID, "give one of --snapshot-id, --as-of and --savepoint");
    Target target;
    json_t *savepoint = NULL, *reply;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    if (options->savepoint)
        TRY(find_savepoint(&target, options->savepoint, arena, &savepoint, err));
    const char *id = savepoint ? text_at(savepoint, "snapshot-id") : options->snapshot_id;
    if (options->dry_run)
        return foretell_rollback(options, &target, id, arena, err);
    const char *path = client_view(target_path(&target, "rollback", arena), options->branch, id,
                                   options->as_of, arena);
    path = client_query(path, "restore-schema", options->restore_schema ? "true" : NULL, arena);
    TRY(target_call(&target, "POST", path, NULL, arena, &reply, err));
    return show_outcome(&options->client, reply, "Rolled %s back from snapshot %s to %s",
                        options->table, text_at(reply, "previous-snapshot-id"),
                        text_at(reply, "snapshot-id"));
}

static Status list(const void *opaque, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {
        {"NAME", "name"}, {"SNAPSHOT", "snapshot-id"}, {"COMMITTED", "snapshot-ms"}, {0}};
    const HistoryOptions *options = opaque;
    Target target;
    json_t *reply;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    TRY(target_call(&target, "GET", target_path(&target, "savepoints", arena), NULL, arena, &reply,
                    err));
    return show_list(&options->client, reply, "savepoints", columns);
}

static Status create(const void *opaque, Arena *arena, Error *err)
{
    const HistoryOptions *options = opaque;
    Target target;
    json_t *body = json_give(json_object(), arena), *reply;
    json_put_text(body, "name", options->name);
    json_put_text(body, "branch", options->branch);
    json_put_text(body, "snapshot-id", options->snapshot_id);
    json_put_text(body, "as-of", options->as_of);
    TRY(target_of(&options->client, options->table, arena, &target, err));
    TRY(target_call(&target, "POST", target_path(&target, "savepoints", arena), body, arena, &reply,
                    err));
    return show_outcome(&options->client, reply, "Savepoint %s is at snapshot %s", options->name,
                        text_at(reply, "snapshot-id"));
}

static Status delete_it(const void *opaque, Arena *arena, Error *err)
{
    const HistoryOptions *options = opaque;
    Target target;
    json_t *savepoint, *nothing;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    TRY(find_savepoint(&target, options->name, arena, &savepoint, err));
    const char *path =
        target_path(&target, client_path("savepoints/%s", options->name, arena), arena);
    if (!options->dry_run)
        TRY(target_call(&target, "DELETE", path, NULL, arena, &nothing, err));
    return show_outcome(&options->client, savepoint, "%s savepoint %s, at snapshot %s",
                        options->dry_run ? "Would delete" : "Deleted", options->name,
                        text_at(savepoint, "snapshot-id"));
}

#define WITH(flags) TAKES(flags, HistoryOptions)

const Command history_commands[] = {
    {"timeline", "Show a table's commits and service runs, newest first",
     "frazil timeline shop.orders --action commit", WITH(timeline_flags), timeline},
    {"rollback", "Take a table back to an earlier snapshot",
     "frazil rollback shop.orders --as-of 2026-03-31T22:00:00Z --dry-run", WITH(rollback_flags),
     rollback},
    {"savepoint create", "Tag a snapshot, to keep it and to roll back to it",
     "frazil savepoint create shop.orders before-backfill", WITH(create_flags), create},
    {"savepoint list", "List a table's savepoints", "frazil savepoint list shop.orders",
     WITH(list_flags), list},
    {"savepoint delete", "Remove a savepoint, so that its snapshot may expire",
     "frazil savepoint delete shop.orders before-backfill", WITH(delete_flags), delete_it},
    {0},
};
