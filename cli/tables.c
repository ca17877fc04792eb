// `frazil list`, `describe`, `create`, `import`, `drop` and `namespace …`
#include "base/text.h"
#include "cli/show.h"
#include "storage/iceberg/transform.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define FIRST_PARTITION_FIELD_ID 1000

typedef struct TableOptions {
    Client client;
    const char *table, *namespace, *key, *location, *format;
    Strings within, columns, partition_by, partition_types, properties;
    bool purge, dry_run;
} TableOptions;

#define MEMBER(name) offsetof(TableOptions, name)
// clang-format off
#define NAMESPACE_OPERAND {"namespace", "NAMESPACE", FLAG_OPERAND, MEMBER(namespace), NULL, NULL}
#define PROPERTY_FLAG {"property", "KEY=VALUE", FLAG_LIST, MEMBER(properties), NULL, "A property that it gets."}
// clang-format on

static const Flag list_flags[] = {
    {"within", "[NAMESPACE...]", FLAG_OPERANDS, MEMBER(within), NULL, NULL}, CLIENT_FLAGS};
static const Flag describe_flags[] = {TABLE_OPERAND, CLIENT_FLAGS};
static const Flag create_flags[] = {
    TABLE_OPERAND,
    {"columns", "COLUMN:TYPE...", FLAG_OPERANDS, MEMBER(columns), NULL, NULL},
    {"key", "A,B", FLAG_TEXT, MEMBER(key), NULL, "The columns of its primary key."},
    {"partition-by", "FIELD", FLAG_LIST, MEMBER(partition_by), NULL,
     "A column, or a transform of one such as day(at) or bucket[16](id)."},
    PROPERTY_FLAG,
    CLIENT_FLAGS,
};
static const Flag import_flags[] = {
    TABLE_OPERAND,
    {"location", "LOCATION", FLAG_OPERAND, MEMBER(location), NULL, NULL},
    {"format", "FORMAT", FLAG_TEXT, MEMBER(format), NULL,
     "delta, hudi, hudi-read-optimized, paimon, or hive for a folder."},
    {"key", "A,B", FLAG_TEXT, MEMBER(key), NULL, "The columns of its primary key."},
    {"partition-type", "COLUMN=TYPE", FLAG_LIST, MEMBER(partition_types), NULL,
     "The type of a column that only folders give."},
    PROPERTY_FLAG,
    CLIENT_FLAGS,
};
static const Flag drop_flags[] = {
    TABLE_OPERAND,
    {"purge", NULL, FLAG_SWITCH, MEMBER(purge), NULL,
     "Delete its files too, once their grace has passed."},
    DRY_RUN_FLAG(MEMBER(dry_run)),
    CLIENT_FLAGS,
};
static const Flag create_namespace_flags[] = {NAMESPACE_OPERAND, PROPERTY_FLAG, CLIENT_FLAGS};
static const Flag drop_namespace_flags[] = {NAMESPACE_OPERAND, DRY_RUN_FLAG(MEMBER(dry_run)),
                                            CLIENT_FLAGS};

static bool lies_within(const json_t *namespace, const json_t *outer)
{
    for (size_t i = 0; i < json_array_size(outer); i++)
        if (!json_equal(json_array_get(namespace, i), json_array_get(outer, i)))
            return false;
    return true;
}

static void add_entries(json_t *entries, const json_t *shelf, const char *key, const char *kind)
{
    const json_t *names = json_member(shelf, key);
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append_new(entries, json_pack("{sssOsO}", "kind", kind, "namespace",
                                                 json_member(shelf, "namespace"), "name",
                                                 json_array_get(names, i)));
}

// `within` is NULL for the whole catalog.
static Status add_shelves(json_t *entries, const json_t *shelves, const char *within, Arena *arena,
                          Error *err)
{
    json_t *outer = NULL;
    if (within)
        TRY(name_levels(within, arena, &outer, err));
    const size_t before = json_array_size(entries);
    Guess guess = {.typed = within ? within : ""};
    for (size_t i = 0; i < json_array_size(shelves); i++) {
        const json_t *shelf = json_array_get(shelves, i);
        json_t *namespace = json_member(shelf, "namespace");
        guess_consider(&guess, name_dotted(namespace, NULL, arena));
        if (!lies_within(namespace, outer))
            continue;
        json_array_append_new(entries,
                              json_pack("{sssO}", "kind", "namespace", "namespace", namespace));
        add_entries(entries, shelf, "tables", "table");
        add_entries(entries, shelf, "views", "view");
    }
    if (!within || json_array_size(entries) > before)
        return OK;
    return guess.best
               ? FAIL(err, ERR_NO_NAMESPACE, "there is no namespace %s: did you mean %s?", within,
                      guess.best)
               : FAIL(err, ERR_NO_NAMESPACE,
                      "there is no namespace %s: `frazil list` shows those that exist", within);
}

static Status read_entries(const Client *client, Strings within, Arena *arena, json_t **out,
                           Error *err)
{
    json_t *tree;
    *out = json_give(json_array(), arena);
    TRY(client_tree(client, arena, &tree, err));
    for (size_t i = 0; i < MAX(within.count, 1); i++)
        TRY(add_shelves(*out, json_member(tree, "namespaces"),
                        within.count ? within.items[i] : NULL, arena, err));
    return OK;
}

static Status list(const void *opaque, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"NAME", SHOWN_NAME}, {"KIND", "kind"}, {0}};
    const TableOptions *options = opaque;
    json_t *entries;
    TRY(read_entries(&options->client, options->within, arena, &entries, err));
    return show_list(&options->client, json_give(json_pack("{sO}", "entries", entries), arena),
                     "entries", columns);
}

static const json_t *item_with(const json_t *items, const char *key, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_equal(json_member(json_array_get(items, i), key), value))
            return json_array_get(items, i);
    return NULL;
}

static const char *type_shown(const json_t *type, Arena *arena)
{
    if (json_member(type, "element"))
        return arena_printf(arena, "list<%s>", type_shown(json_member(type, "element"), arena));
    if (json_member(type, "key"))
        return arena_printf(arena, "map<%s, %s>", type_shown(json_member(type, "key"), arena),
                            type_shown(json_member(type, "value"), arena));
    if (json_is_string(type))
        return json_string_value(type);
    const json_t *fields = json_member(type, "fields");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(fields); i++)
        text = arena_printf(arena, "%s%s%s: %s", text, i ? ", " : "",
                            text_at(json_array_get(fields, i), "name"),
                            type_shown(json_member(json_array_get(fields, i), "type"), arena));
    return arena_printf(arena, "struct<%s>", text);
}

// With dots for the structs around it; or NULL.
static const char *column_with(const json_t *type, const json_t *id, Arena *arena)
{
    const json_t *fields = json_member(type, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const char *inner = column_with(json_member(field, "type"), id, arena);
        if (inner || json_equal(json_member(field, "id"), id))
            return inner ? arena_printf(arena, "%s.%s", text_at(field, "name"), inner)
                         : text_at(field, "name");
    }
    return NULL;
}

// Of a key, which is a list of ids, or of a partition spec or a sort order.
static json_t *fields_shown(const json_t *schema, const json_t *fields, Arena *arena)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const char *transform = text_at(field, "transform");
        const char *name =
            column_with(schema, *transform ? json_member(field, "source-id") : field, arena);
        if (!name)
            continue;
        if (*transform && !text_equal(transform, "identity"))
            name = arena_printf(arena, "%s(%s)", transform, name);
        const bool descends = text_equal(text_at(field, "direction"), "desc");
        json_array_append_new(
            list, json_text(descends ? arena_printf(arena, "%s descending", name) : name));
    }
    return list;
}

static void print_columns(const json_t *schema, Arena *arena)
{
    SCOPED(grid_end) Grid grid = {.has_titles = true};
    const json_t *fields = json_member(schema, "fields");
    GRID_ROW(&grid, "COLUMN", "TYPE", "NULLS", "COMMENT");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        GRID_ROW(&grid, text_at(field, "name"), type_shown(json_member(field, "type"), arena),
                 json_is_true(json_member(field, "required")) ? "required" : "optional",
                 text_at(field, "doc"));
    }
}

static Status describe(const void *opaque, Arena *arena, Error *err)
{
    static const char *const copied[] = {"format-version", "location", "table-uuid", "properties"};
    const TableOptions *options = opaque;
    Target target;
    json_t *reply, *facts = json_give(json_object(), arena);
    TRY(target_of(&options->client, options->table, arena, &target, err));
    TRY(target_call(&target, "GET", client_query(target.iceberg_path, "snapshots", "refs", arena),
                    NULL, arena, &reply, err));
    const json_t *metadata = json_member(reply, "metadata");
    if (options->client.json)
        return show_object(&options->client, metadata);
    const json_t *schema = item_with(json_member(metadata, "schemas"), "schema-id",
                                     json_member(metadata, "current-schema-id"));
    const json_t *spec = item_with(json_member(metadata, "partition-specs"), "spec-id",
                                   json_member(metadata, "default-spec-id"));
    const json_t *order = item_with(json_member(metadata, "sort-orders"), "order-id",
                                    json_member(metadata, "default-sort-order-id"));
    json_put(facts, "key",
             fields_shown(schema, json_member(schema, "identifier-field-ids"), arena));
    json_put(facts, "partitioned by", fields_shown(schema, json_member(spec, "fields"), arena));
    json_put(facts, "sorted by", fields_shown(schema, json_member(order, "fields"), arena));
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        if (json_member(metadata, copied[i]))
            json_put(facts, copied[i], json_incref(json_member(metadata, copied[i])));
    print_columns(schema, arena);
    putchar('\n');
    return show_object(&options->client, facts);
}

static Status find_column(const json_t *fields, const char *flag, const char *name, json_t **out,
                          Error *err)
{
    json_auto_t *wanted = json_text(name);
    *out = (json_t *)item_with(fields, "name", wanted);
    return *out ? OK : FAIL(err, ERR_INVALID, "--%s: there is no column \"%s\"", flag, name);
}

static Status put_schema(json_t *body, const TableOptions *options, Arena *arena, Error *err)
{
    json_t *fields = json_array(), *key_ids = json_array(), *field;
    json_put(
        body, "schema",
        json_pack("{sssoso}", "type", "struct", "fields", fields, "identifier-field-ids", key_ids));
    if (!options->columns.count)
        return FAIL(
            err, ERR_INVALID,
            "name its columns, as in id:long, or make it from a file with `frazil upsert --key`");
    for (size_t i = 0; i < options->columns.count; i++) {
        const char *column = options->columns.items[i], *colon = strrchr(column, ':');
        if (!colon || colon == column)
            return FAIL(err, ERR_INVALID, "\"%s\" is not COLUMN:TYPE, as in id:long", column);
        const char *name = arena_string(arena, bytes_at(column, (size_t)(colon - column)));
        json_array_append_new(fields, json_pack("{sIsososb}", "id", (json_int_t)i + 1, "name",
                                                json_text(name), "type", json_text(colon + 1),
                                                "required", false));
    }
    const Strings key = text_split(options->key ? options->key : "", ',', arena);
    for (size_t i = 0; i < key.count; i++) {
        TRY(find_column(fields, "key", key.items[i], &field, err));
        json_put(field, "required", json_true());
        json_array_append(key_ids, json_member(field, "id"));
    }
    return OK;
}

static Status put_spec(json_t *body, Strings given, Arena *arena, Error *err)
{
    json_t *fields = json_array(), *column;
    const json_t *columns = json_member(json_member(body, "schema"), "fields");
    json_put(body, "partition-spec", json_pack("{so}", "fields", fields));
    for (size_t i = 0; i < given.count; i++) {
        const char *text = given.items[i], *name = text, *transform = "identity", *label = text;
        const char *open = text_ends_with(text, ")") ? strchr(text, '(') : NULL;
        if (open) {
            transform = arena_string(arena, bytes_at(text, (size_t)(open - text)));
            name = arena_string(arena, bytes_at(open + 1, strlen(open) - 2));
            label = arena_printf(arena, "%s_%.*s", name, (int)strcspn(transform, "["), transform);
        }
        Transform parsed;
        if (transform_parse(transform, &parsed, err) != OK || parsed.kind == TRANSFORM_UNKNOWN)
            return FAIL(
                err, ERR_INVALID,
                "--partition-by: \"%s\" is not year, month, day, hour, bucket[N] or truncate[N]",
                transform);
        TRY(find_column(columns, "partition-by", name, &column, err));
        json_array_append_new(
            fields, json_pack("{sOsIsoso}", "source-id", json_member(column, "id"), "field-id",
                              (json_int_t)i + FIRST_PARTITION_FIELD_ID, "name", json_text(label),
                              "transform", json_text(transform)));
    }
    return OK;
}

static Status make_namespace(const Client *client, json_t *levels, Strings properties, Arena *arena,
                             json_t **out, Error *err)
{
    json_t *body = json_give(json_pack("{sO}", "namespace", levels), arena);
    TRY(client_put_pairs(body, "properties", properties, err));
    return client_call(client, "POST", client_ref_path(client, "/v1", "/namespaces", arena), body,
                       arena, out, err);
}

// Posts the table's name and `body` to a route of its namespace, which is made if it is missing.
static Status post_new_table(const TableOptions *options, const char *root, const char *route,
                             json_t *body, Arena *arena, json_t **out, Error *err)
{
    json_t *name;
    TRY(name_of_table(options->table, arena, &name, err));
    json_put_text(body, "name", text_at(name, "name"));
    TRY(client_put_pairs(body, "properties", options->properties, err));
    json_t *levels = json_member(name, "namespace");
    const char *path = arena_printf(arena, "%s%s/%s", root,
                                    client_namespace_path(&options->client, levels, arena), route);
    Status status = client_call(&options->client, "POST", path, body, arena, out, err);
    if (status == ERR_NO_NAMESPACE) {
        status = make_namespace(&options->client, levels, (Strings){0}, arena, out, err);
        if (status == OK || status == ERR_CONFLICT)
            status = client_call(&options->client, "POST", path, body, arena, out, err);
    }
    return status;
}

static Status create(const void *opaque, Arena *arena, Error *err)
{
    const TableOptions *options = opaque;
    json_t *reply, *body = json_give(json_object(), arena);
    TRY(put_schema(body, options, arena, err));
    TRY(put_spec(body, options->partition_by, arena, err));
    TRY(post_new_table(options, "", "tables", body, arena, &reply, err));
    return show_outcome(&options->client, json_member(reply, "metadata"), "Created %s",
                        options->table);
}

// The server has a current directory of its own, and takes no ".." step.
static Status put_source(json_t *body, const char *source, Error *err)
{
    char resolved[PATH_MAX];
    const bool is_relative = *source != '/' && !strstr(source, ":/");
    if (is_relative && !realpath(source, resolved))
        return FAIL(err, ERR_INVALID, "%s: %s", source, strerror(errno));
    json_put_text(body, "location", is_relative ? resolved : source);
    return OK;
}

static Status import(const void *opaque, Arena *arena, Error *err)
{
    const TableOptions *options = opaque;
    json_t *reply, *body = json_give(json_object(), arena);
    if (!options->format)
        return FAIL(err, ERR_INVALID,
                    "say what the source is, with --format delta, hudi, paimon or hive");
    const Strings key = text_split(options->key ? options->key : "", ',', arena);
    TRY(put_source(body, options->location, err));
    json_put_text(body, "format", options->format);
    json_put(body, "key", json_texts(&key));
    TRY(client_put_pairs(body, "partition-types", options->partition_types, err));
    TRY(post_new_table(options, "/frazil", "import", body, arena, &reply, err));
    const long long added = json_integer_value(json_member(reply, "added-snapshots"));
    return added ? show_outcome(&options->client, reply, "Imported %lld snapshot%s into %s", added,
                                added == 1 ? "" : "s", options->table)
                 : show_outcome(&options->client, reply, "%s is up to date", options->table);
}

static Status drop(const void *opaque, Arena *arena, Error *err)
{
    const TableOptions *options = opaque;
    const char *files =
        options->purge ? "its files go once their grace has passed" : "its files stay";
    Target target;
    json_t *reply;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    if (options->dry_run) {
        TRY(target_call(&target, "GET", target_path(&target, "status", arena), NULL, arena, &reply,
                        err));
        return show_outcome(&options->client, reply, "Would drop %s, with %s rows in %s; %s",
                            options->table, shown_at(reply, "rows", arena),
                            shown_at(reply, "bytes", arena), files);
    }
    const char *path =
        client_query(target.iceberg_path, "purgeRequested", options->purge ? "true" : NULL, arena);
    TRY(target_call(&target, "DELETE", path, NULL, arena, &reply, err));
    return show_outcome(&options->client, reply,
                        "Dropped %s; %s. For a while, `frazil dropped restore` brings it back",
                        options->table, files);
}

static Status create_namespace(const void *opaque, Arena *arena, Error *err)
{
    const TableOptions *options = opaque;
    json_t *levels, *reply;
    TRY(name_levels(options->namespace, arena, &levels, err));
    TRY(make_namespace(&options->client, levels, options->properties, arena, &reply, err));
    return show_outcome(&options->client, reply, "Created namespace %s", options->namespace);
}

static Status drop_namespace(const void *opaque, Arena *arena, Error *err)
{
    const TableOptions *options = opaque;
    const char *name = options->namespace;
    json_t *levels, *entries, *nothing;
    TRY(name_levels(name, arena, &levels, err));
    TRY(read_entries(&options->client, (Strings){&name, 1, 1}, arena, &entries, err));
    if (json_array_size(entries) > 1)
        return FAIL(err, ERR_CONFLICT,
                    "namespace %s is not empty: `frazil list` shows what is in it", name);
    if (!options->dry_run)
        TRY(client_call(&options->client, "DELETE",
                        client_namespace_path(&options->client, levels, arena), NULL, arena,
                        &nothing, err));
    return show_outcome(&options->client, NULL, "%s namespace %s",
                        options->dry_run ? "Would drop" : "Dropped", name);
}

#define WITH(flags) TAKES(flags, TableOptions)

const Command table_commands[] = {
    {"list", "List namespaces, tables and views", "frazil list shop", WITH(list_flags), list},
    {"describe", "Show a table's columns, key, partitioning and properties",
     "frazil describe shop.orders", WITH(describe_flags), describe},
    {"create", "Make a table, and its namespace if that is missing",
     "frazil create shop.orders id:long item:string at:timestamptz --key id --partition-by "
     "'day(at)'",
     WITH(create_flags), create},
    {"import", "Make a table over another format's files, or bring it up to date",
     "frazil import shop.orders s3://lake/delta/orders --format delta --key id", WITH(import_flags),
     import},
    {"drop", "Drop a table", "frazil drop shop.orders --purge --dry-run", WITH(drop_flags), drop},
    {"namespace create", "Make a namespace", "frazil namespace create shop.eu",
     WITH(create_namespace_flags), create_namespace},
    {"namespace drop", "Drop an empty namespace", "frazil namespace drop shop.eu",
     WITH(drop_namespace_flags), drop_namespace},
    {0},
};
