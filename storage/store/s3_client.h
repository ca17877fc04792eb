// One S3 request: addressed, signed, and retried until it gets an answer that stands.
// Threads may share a client.
#pragma once
#include "base/http_client.h"
#include "storage/store/s3_text.h"
#include "storage/store/sigv4.h"
#include "storage/store/store.h"

typedef struct S3Client S3Client;

// Makes no request. The caller owns *out until s3_client_close().
MUST_USE Status s3_client_open(const StoreOptions *options, S3Client **out, Error *err);
void s3_client_close(S3Client *client); // Accepts NULL.
StoreS3Address s3_client_address(const S3Client *client);
// The server's own, to sign with now. Fails as aws_keyring_get() does.
MUST_USE Status s3_client_keys(S3Client *client, Arena *arena, AwsKeys *out, Error *err);

typedef struct S3Object {
    const char *bucket, *key; // An empty key names the bucket.
} S3Object;

typedef struct S3Url {
    const char *scheme, *host, *path; // The path is percent-encoded.
} S3Url;

S3Url s3_client_url(const S3Client *client, S3Object object, Arena *arena);

typedef struct S3Request {
    const char *method;
    S3Object object;
    const char *query;           // As Sigv4Request has it, or NULL.
    const char *header;          // One more, as "name: value", or NULL.
    const char *unsigned_header; // Likewise, for finding out what the store makes of one.
    Bytes body;
    const char *result; // The root element that the answer must have, or NULL if it is not XML.
    size_t answer_max;  // For a GET of an object, with `into` as HttpCall has them.
    uint8_t *into;
    bool completes; // A multipart upload.
    bool hurried;   // Somebody is waiting who would rather hear of a failure.
} S3Request;

// `http.status`, `code` and `in_doubt` are set after a failure too.
typedef struct S3Reply {
    HttpAnswer http;
    const Xml *result;
    const char *code; // S3's name for the last error, or "".
    bool in_doubt;    // An attempt that was not seen to succeed may have taken effect.
} S3Reply;

// A missing object is ERR_NOT_FOUND, a failed condition ERR_EXISTS, a range past the end
// ERR_CORRUPT, and a fault that outlasted the retries ERR_UNAVAILABLE.
MUST_USE Status s3_client_call(S3Client *client, const S3Request *request, Arena *arena,
                               S3Reply *out, Error *err);
