// `frazil whoami`, `principal …`, `role …` and `grant …`
#include "base/text.h"
#include "cli/collection.h"

static const Collection principals = {"principal", "/frazil/v1/principals", "principals",
                                      "principals are the same on every ref"};
static const Collection roles = {"role", "/frazil/v1/roles", "roles",
                                 "roles are the same on every ref"};
static const Collection grants = {"grant", "/frazil/v1/grants", "grants",
                                  "a grant is made on main, and holds on every ref"};

typedef struct AccountOptions {
    Client client;
    const char *name, *role, *principal, *grace_ms, *privilege, *namespace, *table, *view;
    Strings roles;
    bool dry_run, catalog;
} AccountOptions;

#define MEMBER(name) offsetof(AccountOptions, name)
// clang-format off
#define OPERAND(member, shown) {#member, (shown), FLAG_OPERAND, MEMBER(member), NULL, NULL}
#define HOLDER_FLAGS(verb)                                                                         \
    {"principal", "NAME", FLAG_TEXT, MEMBER(principal), NULL, verb " this principal."},            \
    {"role", "NAME", FLAG_TEXT, MEMBER(role), NULL, verb " this role."}
// clang-format on

static const Flag plain_flags[] = {CLIENT_FLAGS};
static const Flag name_flags[] = {OPERAND(name, "NAME"), CLIENT_FLAGS};
static const Flag delete_flags[] = {OPERAND(name, "NAME"), DRY_RUN_FLAG(MEMBER(dry_run)),
                                    CLIENT_FLAGS};
static const Flag create_flags[] = {
    OPERAND(name, "NAME"),
    {"role", "ROLE", FLAG_LIST, MEMBER(roles), NULL, "A role that it has."},
    CLIENT_FLAGS,
};
static const Flag rotate_flags[] = {
    OPERAND(name, "NAME"),
    {"grace-ms", "N", FLAG_TEXT, MEMBER(grace_ms), "0",
     "How long the earlier secrets go on working."},
    DRY_RUN_FLAG(MEMBER(dry_run)),
    CLIENT_FLAGS,
};
static const Flag join_flags[] = {OPERAND(name, "NAME"), OPERAND(role, "ROLE"), CLIENT_FLAGS};
static const Flag leave_flags[] = {OPERAND(name, "NAME"), OPERAND(role, "ROLE"),
                                   DRY_RUN_FLAG(MEMBER(dry_run)), CLIENT_FLAGS};
static const Flag list_grant_flags[] = {HOLDER_FLAGS("Only those of"), CLIENT_FLAGS};
static const Flag create_grant_flags[] = {
    OPERAND(privilege, "read|write|manage|branch|merge"),
    HOLDER_FLAGS("To"),
    {"table", "NAMESPACE.TABLE", FLAG_TEXT, MEMBER(table), NULL, "On this table."},
    {"view", "NAMESPACE.VIEW", FLAG_TEXT, MEMBER(view), NULL, "On this view."},
    {"namespace", "NAMESPACE", FLAG_TEXT, MEMBER(namespace), NULL, "On all that is in this one."},
    {"catalog", NULL, FLAG_SWITCH, MEMBER(catalog), NULL,
     "On everything. A grant to branch or to merge is only on this."},
    CLIENT_FLAGS,
};
static const Flag delete_grant_flags[] = {OPERAND(name, "ID"), DRY_RUN_FLAG(MEMBER(dry_run)),
                                          CLIENT_FLAGS};

static Member named(const AccountOptions *options, const Collection *collection)
{
    return (Member){&options->client, collection, options->name};
}

static Status whoami(const void *client, Arena *arena, Error *err)
{
    json_t *reply;
    TRY(client_call(client, "GET", "/frazil/v1/whoami", NULL, arena, &reply, err));
    return show_object(client, reply);
}

static Status list_principals(const void *client, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {
        {"NAME", "name"}, {"CREATED", "created-ms"}, {"ROLES", "roles"}, {0}};
    return collection_list(client, &principals, principals.path, columns, arena, err);
}

static Status create_principal(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    const json_t *body = json_give(
        json_pack("{soso}", "name", json_text(options->name), "roles", json_texts(&options->roles)),
        arena);
    return collection_add(&options->client, &principals, body, arena, err);
}

static Status call_principal(const AccountOptions *options, const char *method, const char *tail,
                             Arena *arena, Error *err)
{
    const Member principal = named(options, &principals);
    return member_show(&principal, method, tail, NULL, arena, err);
}

static Status show_principal(const void *options, Arena *arena, Error *err)
{
    return call_principal(options, "GET", "", arena, err);
}

static Status show_what_ends(const AccountOptions *options, Arena *arena, Error *err)
{
    const Member principal = named(options, &principals);
    json_t *reply;
    TRY(member_call(&principal, "GET", "", NULL, arena, &reply, err));
    return show_outcome(&options->client, reply, "Would end the tokens of %s, and its secrets: %zu",
                        options->name, json_array_size(json_member(reply, "secrets")));
}

static Status rotate(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    if (options->dry_run)
        return show_what_ends(options, arena, err);
    return call_principal(
        options, "POST", client_query("/rotate", "grace-ms", options->grace_ms, arena), arena, err);
}

static Status revoke(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    return options->dry_run ? show_what_ends(options, arena, err)
                            : call_principal(options, "POST", "/revoke", arena, err);
}

static Status join(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    return call_principal(options, "POST", client_path("/roles/%s", options->role, arena), arena,
                          err);
}

static Status leave(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    if (!options->dry_run)
        return call_principal(options, "DELETE", client_path("/roles/%s", options->role, arena),
                              arena, err);
    const Member principal = named(options, &principals);
    json_t *reply;
    TRY(member_call(&principal, "GET", "", NULL, arena, &reply, err));
    const json_t *held = json_member(reply, "roles");
    bool has_role = false;
    for (size_t i = 0; i < json_array_size(held); i++)
        has_role |= text_equal(json_string_value(json_array_get(held, i)), options->role);
    return show_outcome(&options->client, reply, "Would take %s from %s%s", options->role,
                        options->name, has_role ? "" : ", which does not have it");
}

static Status delete_from(const Collection *collection, const AccountOptions *options, Arena *arena,
                          Error *err)
{
    const Member member = named(options, collection);
    return member_delete(&member, options->dry_run, arena, err);
}

static Status delete_principal(const void *options, Arena *arena, Error *err)
{
    return delete_from(&principals, options, arena, err);
}

static Status list_roles(const void *client, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"NAME", "name"}, {"PRINCIPALS", "principals"}, {0}};
    return collection_list(client, &roles, roles.path, columns, arena, err);
}

static Status create_role(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    const json_t *body = json_give(json_pack("{so}", "name", json_text(options->name)), arena);
    return collection_add(&options->client, &roles, body, arena, err);
}

static Status delete_role(const void *options, Arena *arena, Error *err)
{
    return delete_from(&roles, options, arena, err);
}

static Status list_grants(const void *opaque, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"ID", "id"},       {"PRINCIPAL", "principal"},
                                          {"ROLE", "role"},   {"PRIVILEGE", "privilege"},
                                          {"ON", SHOWN_NAME}, {0}};
    const AccountOptions *options = opaque;
    const char *path = client_query(grants.path, "principal", options->principal, arena);
    return collection_list(&options->client, &grants,
                           client_query(path, "role", options->role, arena), columns, arena, err);
}

static Status create_grant(const void *opaque, Arena *arena, Error *err)
{
    const AccountOptions *options = opaque;
    if (!options->principal == !options->role)
        return FAIL(err, ERR_INVALID, "give one of --principal and --role");
    const Bytes privilege = bytes_of(options->privilege);
    if (!options->catalog &&
        (text_is_word(privilege, "branch") || text_is_word(privilege, "merge")))
        return FAIL(err, ERR_INVALID, "a grant to %s is on the whole catalog: give --catalog",
                    options->privilege);
    if (!!options->table + !!options->view + !!options->namespace + options->catalog != 1)
        return FAIL(err, ERR_INVALID, "give one of --table, --view, --namespace and --catalog");
    json_t *body = json_give(json_object(), arena), *name;
    json_put_text(body, "privilege", options->privilege);
    json_put_text(body, "principal", options->principal);
    json_put_text(body, "role", options->role);
    if (options->catalog) {
        json_put(body, "catalog", json_true());
    } else if (options->namespace) {
        TRY(name_levels(options->namespace, arena, &name, err));
        json_put(body, "namespace", json_incref(name));
    } else {
        TRY(name_of_table(options->table ? options->table : options->view, arena, &name, err));
        json_put(body, "namespace", json_incref(json_member(name, "namespace")));
        json_put_text(body, options->table ? "table" : "view", text_at(name, "name"));
    }
    return collection_add(&options->client, &grants, body, arena, err);
}

static Status delete_grant(const void *options, Arena *arena, Error *err)
{
    return delete_from(&grants, options, arena, err);
}

#define WITH(flags) TAKES(flags, AccountOptions)

const Command account_commands[] = {
    {"whoami", "Show who the server takes you for", "frazil whoami --credential etl:SECRET",
     WITH(plain_flags), whoami},
    {"principal create", "Make a principal, and show its credential this once",
     "frazil principal create etl --role loaders", WITH(create_flags), create_principal},
    {"principal list", "List the principals", "frazil principal list", WITH(plain_flags),
     list_principals},
    {"principal show", "Show a principal", "frazil principal show etl", WITH(name_flags),
     show_principal},
    {"principal rotate", "Give a principal a new secret",
     "frazil principal rotate etl --grace-ms 3600000", WITH(rotate_flags), rotate},
    {"principal revoke", "End all of a principal's secrets and tokens",
     "frazil principal revoke etl", WITH(delete_flags), revoke},
    {"principal join", "Give a principal a role", "frazil principal join etl loaders",
     WITH(join_flags), join},
    {"principal leave", "Take a role from a principal", "frazil principal leave etl loaders",
     WITH(leave_flags), leave},
    {"principal delete", "Delete a principal, with its grants", "frazil principal delete etl",
     WITH(delete_flags), delete_principal},
    {"role create", "Make a role", "frazil role create loaders", WITH(name_flags), create_role},
    {"role list", "List the roles, and who has each", "frazil role list", WITH(plain_flags),
     list_roles},
    {"role delete", "Delete a role, with its grants", "frazil role delete loaders",
     WITH(delete_flags), delete_role},
    {"grant create",
     "Let a principal or a role read, write or manage something, or branch or merge",
     "frazil grant create write --role loaders --namespace shop", WITH(create_grant_flags),
     create_grant},
    {"grant list", "List the grants on what you manage", "frazil grant list --role loaders",
     WITH(list_grant_flags), list_grants},
    {"grant delete", "Take a grant back", "frazil grant delete 7", WITH(delete_grant_flags),
     delete_grant},
    {0},
};
