// Signs a client's own S3 request, if all that it does lies in a Scope. Safe from any thread.
//
// 1. Only what is listed is allowed: operations, query parameters and x-amz- headers.
// 2. What is signed is rebuilt from what was judged, so the store cannot read it another way.
// 3. Every x-amz- header is signed, and so is the body of a bulk delete.
// 4. A store that heeds unsigned headers lets a client turn a signed write into a copy of any
//    object. So the server's own keys sign only once signing_check_store() has passed.
#pragma once
#include "server/auth/scope.h"
#include "storage/store/sigv4.h"

// Borrowed for the call.
typedef struct Unsigned {
    const char *method, *uri;
    Properties headers;
    const char *body; // Or NULL.
} Unsigned;

typedef struct Signed {
    const char *uri;
    Strings headers;  // To be added, each as "name: value".
    bool is_reusable; // For any read of the same object.
} Signed;

// OK if the store refuses a listing in the scope for an x-amz- header that is not signed, and
// ERR_UNSUPPORTED if it does not. The scope is not empty.
MUST_USE Status signing_check_store(Store *store, const Scope *scope, Error *err);

// With `keys`, or the store's own if that is NULL. The store has an S3 root. A request that is not
// allowed is ERR_FORBIDDEN, and *out lives in `arena`.
MUST_USE Status signing_sign(Store *store, const Scope *scope, const AwsKeys *keys,
                             const Unsigned *request, Arena *arena, Signed *out, Error *err);
