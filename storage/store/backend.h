// What a kind of store implements, and what a test wraps to inject faults. Each call keeps the
// promise of its namesake in store.h. store.c has already held the location to the roots, and adds
// it to every error.
#pragma once
#include "storage/store/store.h"

typedef struct StoreBackend StoreBackend;

// A canonical location, and the root that covers it. Both outlive a reader or writer made for it.
typedef struct StorePath {
    const char *root, *location;
} StorePath;

// A back end's own readers and writers start with these, which store.c fills.
struct StoreReader {
    StoreBackend *backend;
    const char *location;
    const Buffer *recalled; // All of the object, or NULL.
};

struct StoreWriter {
    StoreBackend *backend;
    const char *location;
    bool ended;          // Finished, or failed: with bytes missing, it must never be published.
    struct Store *store; // With `copy`, unless that is not to be remembered.
    Buffer *copy;
};

typedef struct StoreOperations {
    bool remote;
    void (*close)(StoreBackend *self);
    Status (*probe)(StoreBackend *self, StorePath root, Error *err);
    Status (*stat)(StoreBackend *self, StorePath path, ObjectInfo *out, Error *err);
    Status (*get)(StoreBackend *self, StorePath path, Arena *arena, Bytes *out, Error *err);
    Status (*reader_open)(StoreBackend *self, StorePath path, Arena *arena, StoreReader **out,
                          Error *err);
    Status (*read)(StoreReader *reader, int64_t offset, size_t size, uint8_t *out, Error *err);
    Status (*writer_open)(StoreBackend *self, StorePath path, Arena *arena, StoreWriter **out,
                          Error *err);
    Status (*write)(StoreWriter *writer, Bytes bytes, Error *err);
    Status (*writer_finish)(StoreWriter *writer, Error *err);
    Status (*list)(StoreBackend *self, StorePath folder, StoreVisitor visit, void *context,
                   Error *err);
    Status (*remove)(StoreBackend *self, const StorePath *paths, size_t count, Error *err);

    // NULL where there are no links, and no folders.
    Status (*check_links)(StoreBackend *self, StorePath path, Error *err);
    Status (*make_folder)(StoreBackend *self, StorePath folder, Error *err);
    bool (*has_lost)(StoreBackend *self, StorePath path);
    void (*prune)(StoreBackend *self, StorePath folder, const Strings *spared);
} StoreOperations;

struct StoreBackend {
    const StoreOperations *operations;
};

// A store whose one root, which is not an S3 location, is served by `backend`. It lives in `arena`
// and is not closed.
Store *store_of_backend(StoreBackend *backend, const char *root, Arena *arena);
