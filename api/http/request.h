// One HTTP request and its reply. It belongs to its connection's thread, and everything borrowed
// from it lives until the reply has been sent.
#pragma once
#include "api/http/proxies.h"
#include "base/json.h"
#include "base/spool.h"

#define JSON_MEDIA_TYPE "application/json"

typedef struct NamedText {
    const char *name, *value;
} NamedText;

typedef VEC(NamedText) NamedTexts;

// Appends the next part of a streamed reply, or nothing at its end. If the first call fails, that
// is the reply; a later failure cuts the connection, so that no client takes a part for the whole.
typedef Status (*ReplyStream)(void *context, Buffer *out, Error *err);

typedef struct Reply {
    unsigned code;
    NamedTexts headers;
    VEC(Bytes) pieces;
    ReplyStream stream;
    void *stream_context;
    const char *error_type;  // Replaces the usual type of a handler's failure.
    const char *oauth_error; // Gives a failure OAuth2's shape, with this code.
    Status failure;          // With its message, once reply_failure() has made the reply.
    const char *message;
} Reply;

typedef struct Request {
    Arena arena;   // Released once the reply has been sent.
    void *context; // HttpOptions.context.
    const char *method;
    const char *path;            // As sent. Each segment decodes to UTF-8 with no NUL.
    NamedTexts parameters;       // Of the route's path, as sent.
    NamedTexts query;            // Decoded. A name with no `=` has an empty value.
    Bytes body;                  // A NUL follows it.
    Spool *spool;                // The body instead, on a route that takes large ones.
    json_t *json;                // The body, once it has been parsed.
    const struct Caller *caller; // NULL for a stranger.
    const char *caller_name;     // For the access log; or NULL.
    const char *about;           // What the body named, for the audit log; or NULL.
    const struct Entry *entry;   // What the path names, if the rule looked it up; or NULL.
    int64_t ref; // The catalog ref that the path names; 0 until it has been looked up.
    bool is_on_tag;
    Reply reply;
    struct MHD_Connection *connection;
    const _Atomic bool *stopping;
    const Proxies *proxies;
    const struct Traffic *traffic;
} Request;

// These return NULL for what is absent.
const char *request_header(const Request *request, const char *name); // In any case.
const char *request_query(const Request *request, const char *name);
// Decoded once. Clients differ on whether a bare `+` is a plus sign or a space.
const char *request_parameter(Request *request, const char *name, bool plus_is_space);

bool request_has_parameter(const Request *request, const char *name);

// The segments of a trailing `{name+}` parameter, each decoded, with `+` as a plus sign.
Strings request_parameter_parts(Request *request, const char *name);

// Numeric, with no port. Behind a trusted proxy, it is that of the proxy's client.
const char *request_peer_address(Request *request);
// Whether the client has closed its connection. Safe from any thread while the handler runs.
bool request_peer_has_gone(const Request *request);
// Whether the server is waiting for this request to end, so that it can stop.
bool request_should_hurry(const Request *request);

// Percent-decodes into `arena`. False unless that gives UTF-8 with no NUL.
bool url_decode(Bytes text, bool plus_is_space, Arena *arena, const char **out);

// A handler that succeeds has started a reply. `media_type` is NULL when there is no body.
void reply_start(Request *request, unsigned code, const char *media_type);
void reply_header(Request *request, const char *name, const char *value); // Copies both.
// Adds to the body without copying: the bytes are constant, or held by the request's arena.
void reply_add(Request *request, Bytes piece);
// The body comes from `stream`. Keep what it needs in the request's arena.
void reply_stream(Request *request, ReplyStream stream, void *context);
size_t reply_size(const Reply *reply);                           // Of what was added to the body.
void reply_json(Request *request, unsigned code, json_t *value); // Takes the reference.
