// `frazil doctor` and `frazil dropped …`
#include "base/text.h"
#include "cli/client.h"

#include <time.h>

#define DROPPED "/frazil/v1/dropped-tables"

typedef struct DoctorOptions {
    Client client;
    const char *table, *as;
    bool abandon_newer, json;
} DoctorOptions;

#define MEMBER(name) offsetof(DoctorOptions, name)

static const Flag doctor_flags[] = {
    {"table", "NAMESPACE.TABLE", FLAG_TEXT, MEMBER(table), NULL, "Only this table."},
    {"abandon-newer", NULL, FLAG_SWITCH, MEMBER(abandon_newer), NULL,
     "Give up metadata files newer than the recovered ones. They become orphans."},
    {"json", NULL, FLAG_SWITCH, MEMBER(json), NULL, "Print the report as JSON."},
    CLIENT_FLAGS,
};
static const Flag list_flags[] = {CLIENT_FLAGS};
static const Flag restore_flags[] = {
    {"table", "NAMESPACE.TABLE|UUID", FLAG_OPERAND, MEMBER(table), NULL, NULL},
    {"as", "NAME", FLAG_TEXT, MEMBER(as), NULL, "A new name, in the same namespace."},
    CLIENT_FLAGS,
};

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_member(object, key));
    return text ? text : "";
}

static const char *namespace_of(const json_t *table, const char *separator, Arena *arena)
{
    const json_t *levels = json_member(table, "namespace");
    const char *joined = "";
    for (size_t i = 0; i < json_array_size(levels); i++) {
        const char *level = json_string_value(json_array_get(levels, i));
        joined = arena_printf(arena, "%s%s%s", joined, i ? separator : "", level ? level : "");
    }
    return joined;
}

static const char *dotted_name(const json_t *table, Arena *arena)
{
    return arena_printf(arena, "%s.%s", namespace_of(table, ".", arena), text_at(table, "name"));
}

static const char *namespace_path(const json_t *table, Arena *arena)
{
    return client_path("/frazil/v1/namespaces/%s", namespace_of(table, "\x1f", arena), arena);
}

static void print_findings(const json_t *table, const char *key, const char *label, Arena *arena)
{
    const json_t *list = json_member(table, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        command_print_line(arena_printf(arena, "       %s: %s", label, text ? text : ""));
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
    command_print_line(arena_printf(&arena, "%-6s %s: %s%s",
                                    json_is_true(json_member(table, "passed")) ? "ok" : "FAILED",
                                    dotted_name(table, &arena), checked,
                                    text_equal(hold, "lifted")  ? "; deletion resumes"
                                    : text_equal(hold, "stays") ? "; deletion stays on hold"
                                                                : ""));
    print_findings(table, "problems", "problem", &arena);
    print_findings(table, "notes", "note", &arena);
}

static Status doctor(const void *opaque, Error *err)
{
    const DoctorOptions *options = opaque;
    SCOPED(arena_release) Arena arena = {0};
    json_t *named = json_give(json_object(), &arena), *reply, *tables;
    TRY(client_put_table(named, "table", options->table, err));
    const json_t *table = json_member(named, "table");
    const char *path =
        arena_printf(&arena, "%s%s/doctor%s", table ? namespace_path(table, &arena) : "/frazil/v1",
                     table ? client_path("/tables/%s", text_at(table, "name"), &arena) : "",
                     options->abandon_newer ? "?abandon-newer=true" : "");
    TRY(client_call(&options->client, "POST", path, NULL, &arena, &reply, err));
    TRY(json_need_array(reply, "tables", &tables, err));
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(tables); i++) {
        failed += !json_is_true(json_member(json_array_get(tables, i), "passed"));
        if (!options->json)
            print_diagnosis(json_array_get(tables, i));
    }
    if (options->json && (json_dumpf(reply, stdout, JSON_INDENT(2)) != 0 || puts("") == EOF))
        return FAIL(err, ERR_IO, "cannot write to standard output");
    return failed
               ? FAIL(err, ERR_CORRUPT, "%zu of %zu tables failed", failed, json_array_size(tables))
               : OK;
}

static Status read_dropped(const Client *client, Arena *arena, json_t **out, Error *err)
{
    json_t *reply;
    TRY(client_call(client, "GET", DROPPED, NULL, arena, &reply, err));
    return json_need_array(reply, "dropped-tables", out, err);
}

static Status list(const void *client, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    json_t *tables;
    TRY(read_dropped(client, &arena, &tables, err));
    printf("%-36s  %-20s  %-5s  %s\n", "UUID", "RESTORABLE UNTIL", "PURGE", "TABLE");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        const time_t until = json_integer_value(json_member(table, "restorable-until-ms")) / 1000;
        struct tm parts;
        char when[40] = "";
        if (gmtime_r(&until, &parts))
            strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", &parts);
        command_print_line(arena_printf(
            &arena, "%-36s  %-20s  %-5s  %s", text_at(table, "table-uuid"), when,
            json_is_true(json_member(table, "purge")) ? "yes" : "no", dotted_name(table, &arena)));
    }
    return OK;
}

static Status restore(const void *opaque, Error *err)
{
    const DoctorOptions *options = opaque;
    SCOPED(arena_release) Arena arena = {0};
    json_t *tables, *body = json_give(json_object(), &arena);
    json_put_text(body, "name", options->as);
    TRY(read_dropped(&options->client, &arena, &tables, err));
    for (size_t i = 0; i < json_array_size(tables); i++) { // The last to be dropped comes first.
        const json_t *table = json_array_get(tables, i);
        const char *uuid = text_at(table, "table-uuid");
        if (text_equal(options->table, uuid) ||
            text_equal(options->table, dotted_name(table, &arena)))
            return client_show(
                &options->client, "POST",
                arena_printf(&arena, "%s%s", namespace_path(table, &arena),
                             client_path("/dropped-tables/%s/restore", uuid, &arena)),
                body, err);
    }
    return FAIL(err, ERR_NOT_FOUND, "%s is not among the dropped tables that you can restore",
                options->table);
}

#define TAKES(list) (list), COUNT_OF(list), sizeof(DoctorOptions)

const Command doctor_commands[] = {
    {"doctor", "Check tables' files and indexes, and let deletion resume after a recovery",
     "frazil doctor --table shop.orders", TAKES(doctor_flags), doctor},
    {"dropped list", "List the dropped tables that can be restored", "frazil dropped list",
     TAKES(list_flags), list},
    {"dropped restore", "Bring back a dropped table",
     "frazil dropped restore shop.orders --as orders_old", TAKES(restore_flags), restore},
    {0},
};
