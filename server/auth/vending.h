// Temporary S3 keys that reach only a Scope, from STS's AssumeRole. Threads may share a Vending.
// Keys are kept in memory alone, and no error quotes one.
#pragma once
#include "server/auth/scope.h"
#include "storage/store/sigv4.h"

typedef struct VendingOptions {
    bool is_on;
    const char *role_arn; // NULL will do for MinIO.
    const char *endpoint; // NULL: the store's own, or else AWS's for its region.
    int64_t lifetime_seconds;
    bool allows_kms;
} VendingOptions;

typedef struct Vending Vending;

// Copies the options, borrows the store and makes no request. The caller owns *out until
// vending_close().
MUST_USE Status vending_open(Store *store, const VendingOptions *options, Vending **out,
                             Error *err);
void vending_close(Vending *vending); // Accepts NULL.

typedef struct Vended {
    AwsKeys keys;
    int64_t expires_ms;
    int64_t renew_ms; // Half-way there: from then on they are handed out only if STS fails.
} Vended;

// For a scope that is not empty. The store's own logs will show the principal's name. *out is held
// by `arena`. Whatever keeps STS from giving keys is ERR_UNAVAILABLE.
MUST_USE Status vending_get(Vending *vending, const char *principal, const Scope *scope,
                            Arena *arena, const Vended **out, Error *err);
