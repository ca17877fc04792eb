// `frazil doctor` and `frazil dropped …`
#include "base/text.h"
#include "cli/show.h"

#define DROPPED "dropped-tables"

typedef struct DoctorOptions {
    Client client;
    const char *table, *as;
    bool abandon_newer;
} DoctorOptions;

#define MEMBER(name) offsetof(DoctorOptions, name)

static const Flag doctor_flags[] = {
    {"table", "NAMESPACE.TABLE", FLAG_TEXT, MEMBER(table), NULL, "Only this table."},
    {"abandon-newer", NULL, FLAG_SWITCH, MEMBER(abandon_newer), NULL,
     "Give up metadata files newer than the recovered ones. They become orphans."},
    CLIENT_FLAGS,
};
static const Flag list_flags[] = {CLIENT_FLAGS};
static const Flag restore_flags[] = {
    {"table", "NAMESPACE.TABLE|UUID", FLAG_OPERAND, MEMBER(table), NULL, NULL},
    {"as", "NAME", FLAG_TEXT, MEMBER(as), NULL, "A new name, in the same namespace."},
    CLIENT_FLAGS,
};

static const char *dotted_name(const json_t *table, Arena *arena)
{
    return name_dotted(json_member(table, "namespace"), text_at(table, "name"), arena);
}

static void print_findings(const json_t *table, const char *key, const char *label)
{
    const json_t *list = json_member(table, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        screen_say(stdout, "       %s: %s", label, text ? text : "");
    }
}

static void print_diagnosis(const json_t *table)
{
    SCOPED(arena_release) Arena arena = {0};
    const char *hold = text_at(table, "hold");
    const char *checked =
        json_is_true(json_member(table, "dropped"))
            ? "its purge"
            : arena_printf(&arena, "%lld files, %lld indexed rows",
                           json_integer_value(json_member(table, "files")),
                           json_integer_value(json_member(table, "indexed-rows")));
    screen_say(stdout, "%-6s %s: %s%s",
               json_is_true(json_member(table, "passed")) ? "ok" : "FAILED",
               dotted_name(table, &arena), checked,
               text_equal(hold, "lifted")  ? "; deletion resumes"
               : text_equal(hold, "stays") ? "; deletion stays on hold"
                                           : "");
    print_findings(table, "problems", "problem");
    print_findings(table, "notes", "note");
}

static Status doctor(const void *opaque, Arena *arena, Error *err)
{
    const DoctorOptions *options = opaque;
    json_t *reply, *tables;
    Target target = {.client = &options->client,
                     .path = client_ref_path(&options->client, "/frazil/v1", "", arena)};
    if (options->table)
        TRY(target_of(&options->client, options->table, arena, &target, err));
    const char *path = client_query(target_path(&target, "doctor", arena), "abandon-newer",
                                    options->abandon_newer ? "true" : NULL, arena);
    const Status status = client_call(&options->client, "POST", path, NULL, arena, &reply, err);
    TRY(options->table ? target_explain(&target, status, err) : status);
    TRY(json_need_array(reply, "tables", &tables, err));
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(tables); i++) {
        failed += !json_is_true(json_member(json_array_get(tables, i), "passed"));
        if (!options->client.json)
            print_diagnosis(json_array_get(tables, i));
    }
    if (options->client.json)
        show_json(reply);
    return failed
               ? FAIL(err, ERR_CORRUPT, "%zu of %zu tables failed", failed, json_array_size(tables))
               : OK;
}

static Status read_dropped(const Client *client, Arena *arena, json_t **out, Error *err)
{
    return client_call(client, "GET", client_ref_path(client, "/frazil/v1", "/" DROPPED, arena),
                       NULL, arena, out, err);
}

static Status list(const void *client, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"UUID", "table-uuid"},
                                          {"RESTORABLE UNTIL", "restorable-until-ms"},
                                          {"PURGE", "purge"},
                                          {"TABLE", SHOWN_NAME},
                                          {0}};
    json_t *reply;
    TRY(read_dropped(client, arena, &reply, err));
    return show_list(client, reply, DROPPED, columns);
}

static Status restore(const void *opaque, Arena *arena, Error *err)
{
    const DoctorOptions *options = opaque;
    json_t *reply, *body = json_give(json_object(), arena);
    json_put_text(body, "name", options->as);
    TRY(read_dropped(&options->client, arena, &reply, err));
    const json_t *tables = json_member(reply, DROPPED);
    for (size_t i = 0; i < json_array_size(tables); i++) { // The last to be dropped comes first.
        const json_t *table = json_array_get(tables, i);
        const char *uuid = text_at(table, "table-uuid");
        if (!text_equal(options->table, uuid) &&
            !text_equal(options->table, dotted_name(table, arena)))
            continue;
        const char *path = arena_printf(
            arena, "/frazil%s%s",
            client_namespace_path(&options->client, json_member(table, "namespace"), arena),
            client_path("/dropped-tables/%s/restore", uuid, arena));
        TRY(client_call(&options->client, "POST", path, body, arena, &reply, err));
        return show_outcome(&options->client, reply, "Restored %s", dotted_name(reply, arena));
    }
    return FAIL(err, ERR_NOT_FOUND, "%s is not among the dropped tables that you can restore",
                options->table);
}

const Command doctor_commands[] = {
    {"doctor", "Check tables' files and indexes, and let deletion resume after a recovery",
     "frazil doctor --table shop.orders", TAKES(doctor_flags, DoctorOptions), doctor},
    {"dropped list", "List the dropped tables that can be restored", "frazil dropped list",
     TAKES(list_flags, DoctorOptions), list},
    {"dropped restore", "Bring back a dropped table",
     "frazil dropped restore shop.orders --as orders_old", TAKES(restore_flags, DoctorOptions),
     restore},
    {0},
};
