// The store's back end for S3 and the stores that imitate it.
#pragma once
#include "storage/store/backend.h"

// Makes no request. The caller owns *out until its close operation, and *address borrows from it.
MUST_USE Status s3_open(const StoreOptions *options, StoreBackend **out, StoreS3Address *address,
                        Error *err);

struct S3Client *s3_client_of(StoreBackend *backend); // Borrowed from it.

// Fails unless a canonical s3: location starts with a possible name of a bucket.
MUST_USE Status s3_check_bucket(const char *location, Error *err);
