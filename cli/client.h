// What the commands that act on a running server share. They speak only HTTP.
#pragma once
#include "base/json.h"
#include "cli/command.h"

// The first member of such a command's options, and its flags.
typedef struct Client {
    const char *server, *credential, *token, *ca_file;
} Client;

// clang-format off
#define CLIENT_FLAGS                                                                               \
    {"server", "URL", FLAG_TEXT, offsetof(Client, server), "http://127.0.0.1:8181",                \
     "The running frazil."},                                                                       \
    {"credential", "ID:SECRET", FLAG_TEXT, offsetof(Client, credential), NULL,                     \
     "Who is asking, where the server authenticates."},                                            \
    {"token", "TOKEN", FLAG_TEXT, offsetof(Client, token), NULL, "An access token instead."},      \
    {"ca-file", "FILE", FLAG_TEXT, offsetof(Client, ca_file), NULL,                                \
     "Certificates to trust for an https server. Default: the system's"}
// clang-format on

// Fills the one %s of `pattern` with the name, escaped as a path's segment.
const char *client_path(const char *pattern, const char *name, Arena *arena);

// `body` may be NULL. *out, held by `arena`, is NULL for an empty reply. A refusal is ERR_IO, with
// the server's message.
MUST_USE Status client_call(const Client *client, const char *method, const char *path,
                            const json_t *body, Arena *arena, json_t **out, Error *err);
// The same, and prints the reply on standard output.
MUST_USE Status client_show(const Client *client, const char *method, const char *path,
                            const json_t *body, Error *err);

// These set a member from a flag's value, unless the flag was not given. They fail with
// ERR_INVALID.
MUST_USE Status client_put_table(json_t *object, const char *key, const char *dotted, Error *err);
MUST_USE Status client_put_number(json_t *object, const char *key, const char *digits, Error *err);
MUST_USE Status client_put_pairs(json_t *object, const char *key, Strings pairs, Error *err);

// A JSON object from a file, or from standard input for "-".
MUST_USE Status client_read_file(const char *path, Arena *arena, json_t **out, Error *err);
