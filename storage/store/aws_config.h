// Settings and keys, from where AWS's own tools keep them. Safe from any thread.
// No error holds a key.
#pragma once
#include "base/http_client.h"
#include "storage/store/sigv4.h"

// An environment variable, or NULL when it is unset or empty.
const char *aws_variable(const char *name);
// From the variables, or else the profile, or else us-east-1.
const char *aws_region(Arena *arena);

typedef struct AwsKeyring AwsKeyring;

// Looks for nothing yet. `http` is borrowed, and used only `with_roles`.
AwsKeyring *aws_keyring_open(HttpClient *http, bool with_roles);
void aws_keyring_close(AwsKeyring *keyring); // Accepts NULL.

// The keys to sign with now: the environment's, the profile's, or the container's or instance's
// role's. Having none is ERR_FORBIDDEN, and a role that does not answer is ERR_UNAVAILABLE.
MUST_USE Status aws_keyring_get(AwsKeyring *keyring, Arena *arena, AwsKeys *out, Error *err);
// Makes the next call look for keys again, since those in hand were refused as too old.
void aws_keyring_doubt(AwsKeyring *keyring);
