// Write-once objects on local disk or S3, named by their full location in any spelling.
// Threads may share a Store and a StoreReader; a StoreWriter belongs to one at a time.
// Every error names the object. A location outside the roots is ERR_FORBIDDEN, whether it gets
// there by "..", by a symbolic link or plainly. A root may be, or pass through, a link; below a
// root none is followed, wherever it leads, since it would give one file two names.
#pragma once
#include "base/buffer.h"

typedef struct Store Store;
typedef struct StoreReader StoreReader;
typedef struct StoreWriter StoreWriter;

typedef struct StoreOptions {
    Strings roots;           // Absolute paths, file: or s3: locations. Local ones are created.
    const char *s3_endpoint; // NULL: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, or else AWS itself.
    const char *s3_region;   // NULL: from the usual AWS variables and files.
    bool s3_instance_credentials; // Also ask the container's or the instance's role for keys.
    // 0: the default. The time-outs of one request, and the wait before its first retry.
    int64_t s3_stall_ms, s3_total_ms, s3_backoff_ms;
} StoreOptions;

// Copies the options and makes no request. The caller owns *out until store_close().
MUST_USE Status store_open(const StoreOptions *options, Store **out, Error *err);
void store_close(Store *store); // Accepts NULL.

// Canonical and with no closing slash, in the order given; borrowed from the store.
const Strings *store_roots(const Store *store);

// A handle on the same store, which lives in `arena` and borrows `folders`. Whatever lies in none
// of them is ERR_FORBIDDEN through it, whether or not it exists.
Store *store_confined(Store *store, Strings folders, Arena *arena);
Store *store_widened(Store *confined, Strings more, Arena *arena); // A like handle, with more.
Store *store_whole(Store *store); // The store that a handle was made from.
// OK unless the handle is confined and the object is out of its reach. It is for those who would
// answer from a cache, and makes no request.
MUST_USE Status store_check_reach(const Store *store, const char *location, Error *err);

// OK when the location is a root or lies below one.
MUST_USE Status store_check_allowed(Store *store, const char *location, Error *err);
// OK when the store that holds this root answers.
MUST_USE Status store_probe(Store *store, const char *root, Error *err);

// What clients need to reach the same S3; borrowed from the store. Both are NULL without an S3
// root, and the endpoint also for AWS itself. A custom endpoint is addressed path-style.
typedef struct StoreS3Address {
    const char *endpoint, *region;
} StoreS3Address;
StoreS3Address store_s3_address(const Store *store);
struct S3Client *store_s3_client(const Store *store); // Borrowed from it; NULL without an S3 root.

typedef struct ObjectInfo {
    const char *location; // Canonical.
    int64_t size, modified_ms;
} ObjectInfo;

// A missing object is ERR_NOT_FOUND in these three.
MUST_USE Status store_stat(Store *store, const char *location, Arena *arena, ObjectInfo *out,
                           Error *err);
// Reads a whole object, or fails with ERR_TOO_LARGE when it would pass the arena's budget.
MUST_USE Status store_get(Store *store, const char *location, Arena *arena, Bytes *out, Error *err);
// For ranged reads; *out is closed with `arena`. S3 may report a missing object only when read.
MUST_USE Status store_reader_open(Store *store, const char *location, Arena *arena,
                                  StoreReader **out, Error *err);
// Reads exactly `size` bytes. An object that ends before them is ERR_CORRUPT.
MUST_USE Status store_read(StoreReader *reader, int64_t offset, size_t size, uint8_t *out,
                           Error *err);
// Whether each read is a round trip, so that a few large ones beat many small ones.
bool store_reader_is_remote(const StoreReader *reader);

// Durably writes a new object, or fails with ERR_EXISTS. It appears whole or not at all.
// After ERR_OUTCOME_UNKNOWN the object may exist.
MUST_USE Status store_create(Store *store, const char *location, Bytes body, Error *err);

// A batching handle on the same store, which lives in `arena`. Through it, store_create_soon() may
// only keep the object, where store_get() finds it, until store_flush() writes them all at once and
// fails as store_create() does. Through any other handle it is store_create().
Store *store_batching(Store *store, Arena *arena);
MUST_USE Status store_create_soon(Store *store, const char *location, Bytes body, Error *err);
MUST_USE Status store_flush(Store *store, Error *err);
// The last small objects that batching handles wrote to S3 stay in memory, since the next write to
// a table reads them. This handle, which lives in `arena`, takes them from there; no other does.
Store *store_recalling(Store *store, Arena *arena);
// Drops an object from memory. If it was only kept, it is never written.
void store_forget(Store *store, const char *location);

// As store_create(), but streamed, in bounded memory. Releasing `arena` abandons an unfinished
// object.
MUST_USE Status store_writer_open(Store *store, const char *location, Arena *arena,
                                  StoreWriter **out, Error *err);
MUST_USE Status store_write(StoreWriter *writer, Bytes bytes, Error *err);
MUST_USE Status store_writer_finish(StoreWriter *writer, Error *err);

// Visits every object below a folder, at any depth and in any order; a missing folder is empty.
// Links, special files and S3's folder markers are not objects.
// `object` is borrowed for the call, and a visitor's failure ends the walk.
typedef Status (*StoreVisitor)(void *context, const ObjectInfo *object, Error *err);
MUST_USE Status store_list(Store *store, const char *folder, StoreVisitor visit, void *context,
                           Error *err);

// Deletes objects below the folder `within`, and refuses all of them if one lies elsewhere,
// through a symbolic link too. A missing object counts as deleted. After a failure some may be
// gone. Only server/reclaim calls this.
MUST_USE Status store_delete(Store *store, const char *within, const char *const *locations,
                             size_t count, Error *err);
// Makes a local folder and those above it, for another program to write in. S3 needs none.
MUST_USE Status store_make_folder(Store *store, const char *folder, Error *err);
// Whether a local object is certainly gone, at the cost of one system call. S3 is not asked.
bool store_has_lost(Store *store, const char *location);
// Removes a local folder's empty subfolders, and then the folder if it is empty, but never a root.
// Best effort, and safe while others write there.
void store_prune(Store *store, const char *folder);
