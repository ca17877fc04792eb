// AWS Signature Version 4. Safe from any thread.
#pragma once
#include "base/arena.h"

typedef struct AwsKeys {
    const char *id, *secret;
    const char *token; // NULL for long-term keys.
} AwsKeys;

typedef struct Sigv4Request {
    const char *method;
    const char *path;  // Percent-encoded, as it is sent.
    const char *query; // The same, as `name=value` pairs in order of name; may be empty.
    Bytes body;
    const char *body_hash; // Stands for the body, unless it is NULL.
    const char *region, *service;
    int64_t time_ms;
} Sigv4Request;

const char *sigv4_hash(Bytes bytes, Arena *arena); // SHA-256, in hex.

// Signs all of `headers`, each "name: value" with its name in lower case and `host` among them.
// Adds the date, the body's hash, the session token and the authorization, and reorders them.
void sigv4_sign(const Sigv4Request *request, const AwsKeys *keys, Arena *arena, Strings *headers);
