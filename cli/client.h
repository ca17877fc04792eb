// What the commands that act on a running server share. They speak only HTTP.
#pragma once
#include "base/http_client.h"
#include "cli/command.h"
#include "cli/names.h"

// The first member of such a command's options, and its flags.
typedef struct Client {
    const char *server, *credential, *token, *ca_file, *ref;
    bool json;
} Client;

// clang-format off
#define CLIENT_FLAGS                                                                               \
    {SERVER_FLAG, "URL", FLAG_TEXT, offsetof(Client, server), "http://127.0.0.1:8181",             \
     "The running frazil."},                                                                       \
    {"credential", "ID:SECRET", FLAG_TEXT, offsetof(Client, credential), NULL,                     \
     "Who is asking, where the server authenticates."},                                            \
    {"token", "TOKEN", FLAG_TEXT, offsetof(Client, token), NULL, "An access token instead."},      \
    {"ref", REF_VALUE, FLAG_TEXT, offsetof(Client, ref), NULL,                                     \
     "The catalog's branch or tag to work on. Default: main"},                                     \
    {"json", NULL, FLAG_SWITCH, offsetof(Client, json), NULL, "Print JSON, for scripts."},         \
    {"ca-file", "FILE", FLAG_TEXT, offsetof(Client, ca_file), NULL,                                \
     "Certificates to trust for an https server. Default: the system's"}
// For options with members of these names, whose offsets MEMBER() gives.
#define TABLE_OPERAND {"table", TABLE_VALUE, FLAG_OPERAND, MEMBER(table), NULL, NULL}
#define BRANCH_FLAG {"branch", "NAME", FLAG_TEXT, MEMBER(branch), NULL, "The table's branch. Default: main"}
#define SNAPSHOT_FLAGS                                                                             \
    {"snapshot-id", "ID", FLAG_TEXT, MEMBER(snapshot_id), NULL, "An earlier snapshot."},           \
    {"as-of", "TIME", FLAG_TEXT, MEMBER(as_of), NULL, "Or the one of this ISO time."}
// clang-format on
#define TABLE_VALUE "NAMESPACE.TABLE" // Shells complete a value of this name,
#define REF_VALUE "REF"               // and of this.
#define DEFAULT_REF "main"
#define REFS_PATH "/frazil/v1/refs"

// Fills the one %s of `pattern` with the name, escaped as a path's segment.
const char *client_path(const char *pattern, const char *name, Arena *arena);
// Adds a parameter to a path's query, unless the value is NULL.
const char *client_query(const char *path, const char *name, const char *value, Arena *arena);
// The same for the three that choose a snapshot.
const char *client_view(const char *path, const char *branch, const char *snapshot_id,
                        const char *as_of, Arena *arena);
bool client_is_on_main(const Client *client);
// `root`, which is /v1 or /frazil/v1, then the client's ref, then `tail`.
const char *client_ref_path(const Client *client, const char *root, const char *tail, Arena *arena);
// /v1/namespaces/… on the client's ref, for an array of levels.
const char *client_namespace_path(const Client *client, const json_t *levels, Arena *arena);

// Makes a call whose `url` is only a path, and adds the server and the credentials. The status says
// which exit code a failure deserves, and the message what to do. A missing table or namespace is
// ERR_NO_TABLE or ERR_NO_NAMESPACE, and a change whose answer was lost is ERR_OUTCOME_UNKNOWN.
MUST_USE Status client_send(const Client *client, HttpCall call, Arena *arena, HttpAnswer *out,
                            Error *err);
// The same in JSON. `body` may be NULL. *out, held by `arena`, is NULL for an empty reply, and
// after a failure too, except that it is the refusal with ERR_CONFLICT.
MUST_USE Status client_call(const Client *client, const char *method, const char *path,
                            const json_t *body, Arena *arena, json_t **out, Error *err);

// A table that was named as NAMESPACE.TABLE.
typedef struct Target {
    const Client *client;
    const char *dotted;
    json_t *name;
    const char *iceberg_path, *path; // Under /v1, and under /frazil/v1.
} Target;

MUST_USE Status target_of(const Client *client, const char *dotted, Arena *arena, Target *out,
                          Error *err);
const char *target_path(const Target *target, const char *tail, Arena *arena);
// Passes a call's status on. If the table is missing, says which was probably meant.
MUST_USE Status target_explain(const Target *target, Status status, Error *err);
MUST_USE Status target_call(const Target *target, const char *method, const char *path,
                            const json_t *body, Arena *arena, json_t **out, Error *err);

MUST_USE Status client_tree(const Client *client, Arena *arena, json_t **out, Error *err);
// The dotted names of all tables that the caller may know of.
MUST_USE Status client_table_names(const Client *client, Arena *arena, Strings *out, Error *err);

// These set a member from a flag's value, unless the flag was not given. They fail with
// ERR_INVALID.
MUST_USE Status client_put_table(json_t *object, const char *key, const char *dotted, Error *err);
MUST_USE Status client_put_number(json_t *object, const char *key, const char *digits, Error *err);
MUST_USE Status client_put_pairs(json_t *object, const char *key, Strings pairs, Error *err);

// A JSON object from a file, or from standard input for "-".
MUST_USE Status client_read_file(const char *path, Arena *arena, json_t **out, Error *err);
