// Outgoing HTTP and HTTPS, on pooled, kept-alive connections. Redirects are never followed.
// Threads may share a client. Nothing is initialised before the first call is made.
#pragma once
#include "base/arena.h"

typedef struct HttpClient HttpClient;

// `ca_file` replaces the system's trusted certificates; it may be NULL, and is copied.
HttpClient *http_client_open(const char *ca_file);
void http_client_close(HttpClient *client); // Accepts NULL.

// All must be positive. A stall, during which no byte moves, is rounded up to whole seconds.
typedef struct HttpTimeouts {
    int64_t connect_ms, stall_ms, total_ms;
} HttpTimeouts;

typedef struct HttpCall {
    const char *method;
    const char *url; // Sent as it is, with "." and ".." steps.
    Strings headers; // Each is "Name: value".
    Bytes body;      // For PUT and POST.
    HttpTimeouts timeouts;
    size_t answer_max; // The longest 2xx body to accept. Other bodies are cut at 64 KB.
    uint8_t *into;     // Where a 2xx body goes, with room for `answer_max`; NULL: the arena.
    bool direct;       // Ignore the environment's proxy settings.
    bool unverified;   // Take any certificate. Only for a call that sends and learns no secret.
    // Either may be NULL. The first hears how much of the body has been sent. The second takes a
    // 2xx body as it comes, of any length, which then is kept nowhere.
    void (*on_sent)(void *context, size_t size);
    void (*on_received)(void *context, Bytes part);
    void *context;
} HttpCall;

typedef struct HttpAnswer {
    int status;
    Strings headers;
    Bytes body; // In the arena, a NUL follows it.
    // How often the whole request may have reached the server; set after a failure too. It can
    // pass 1, since a request is resent when a kept-alive connection closes without a word.
    int deliveries;
} HttpAnswer;

// OK for a whole answer of any status. ERR_UNAVAILABLE is a failure of the network or a time-out,
// ERR_TOO_LARGE a body past `answer_max`, and ERR_IO or ERR_INVALID one that a retry cannot mend.
// Errors never quote a header.
MUST_USE Status http_client_call(HttpClient *client, const HttpCall *call, Arena *arena,
                                 HttpAnswer *out, Error *err);

// The value of the first header with this name, in any case, or NULL. Borrowed from the answer.
const char *http_answer_header(const HttpAnswer *answer, const char *name);
