// What the handlers of every route share: the server behind them, and the reading of requests.
// Results live in the request's arena. A malformed request is ERR_INVALID.
#pragma once
#include "api/http/router.h"
#include "server/server.h"

// The context of the HTTP server.
typedef struct Api {
    Server *server;
    Routes routes;
    Catalog *catalog; // One request's own handle; NULL for the server's.
    bool is_on_loopback;
    Strings allowed_hosts; // Names that it answers to besides; see origin.h.
} Api;

Server *api_server(const Request *request);
Catalog *api_catalog(const Request *request);

// From the path's `{prefix}`, which names a catalog ref, and its `{namespace}` and `{table}`.
// A bare `+` is a plus sign if that names something, and otherwise a space.
MUST_USE Status api_ref(Request *request, int64_t *out, Error *err);
MUST_USE Status api_refuse_tag(Request *request, Error *err); // For a route that changes anything.
MUST_USE Status api_namespace(Request *request, int64_t *out_ref, const char **out, Error *err);
MUST_USE Status api_table_name(Request *request, TableName *out, Error *err);
// The same for any kind of entry, which is also the name of its parameter.
MUST_USE Status api_entry_name(Request *request, const char *kind, TableName *out, Error *err);
MUST_USE Status api_load_table(Request *request, Table *out, Error *err);

// What the table's files are read through (server/catalog/confinement.h).
MUST_USE Status api_storage(Request *request, const Table *table, Storage *out, Error *err);

// The query's `parent`, which is "" for the top.
MUST_USE Status api_parent(Request *request, int64_t *out_ref, const char **out, Error *err);

MUST_USE Status api_json_body(Request *request, json_t **out, Error *err); // An object.

// The name of a table, view or function to be: its namespace is in the path, the rest in the body.
MUST_USE Status api_new_name(Request *request, json_t **out_body, TableName *out, Error *err);
// The identifier that is this member of `object`, in the path's catalog ref.
MUST_USE Status api_identifier(Request *request, const json_t *object, const char *key,
                               TableName *out, Error *err);
MUST_USE Status api_rename(Request *request, TableName *out_from, TableName *out_to, Error *err);

// The header Idempotency-Key; NULL when it is absent or empty.
MUST_USE Status api_idempotency_key(const Request *request, const char **out, Error *err);

// These leave *out as it is when the query lacks the name. Booleans may be in any case.
MUST_USE Status api_query_bool(const Request *request, const char *name, bool *out, Error *err);
MUST_USE Status api_query_int(const Request *request, const char *name, int64_t least, int64_t most,
                              int64_t *out, Error *err);

// Who made the request, from where, and its method and path.
AuditEntry api_audit_entry(Request *request);

// A namespace as JSON has it, an array of levels. The caller owns the array.
json_t *api_namespace_to_json(const char *namespace);
