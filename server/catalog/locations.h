// Which table a folder belongs to. Cleaners delete below a table's location, so:
//
// 1. A table owns its location, and every location that it had before, until it is dropped.
// 2. An owned folder lies below a root of the store, and covers no root and none of the server's
//    own files.
// 3. No folder that a table owns or uses lies in, or is, one that another table owns. A table uses
//    its write.data.path and write.metadata.path, and the folder that it was registered from.
// 4. Views and functions only use folders, under rules 2 and 3.
// 5. The source of an import overlaps no folder that is owned, holds none that is used, and
//    overlaps none of the imported table's. Imports may share one.
#pragma once
#include "server/catalog/entries.h"

// The database holds the numbers.
typedef enum ClaimKind {
    CLAIM_USED,
    CLAIM_OWNED,
    CLAIM_SOURCE, // The folder that a table was registered from, which it uses for that file alone.
    CLAIM_IMPORTED, // The folder of another format's table, which an imported one only reads.
} ClaimKind;

// As claims are kept: canonical, and with a slash at the end, so that w/t/ is a prefix of what lies
// in it and not of w/t2/.
const char *locations_folder(const char *location, Arena *arena);
// The folders that `after` owns or writes to and `before`, which may be NULL, did not.
Strings locations_new_folders(const Metadata *before, const Metadata *after, Arena *arena);

// ERR_FORBIDDEN outside the store's roots, and ERR_INVALID where another rule would break.
MUST_USE Status locations_check_owned(const Catalog *catalog, Source source, const char *uuid,
                                      const char *location, Error *err);
// The same for all that `after` owns or uses and `before`, which may be NULL, did not.
MUST_USE Status locations_check(const Catalog *catalog, Source source, const Metadata *before,
                                const Metadata *after, Error *err);
// Checks those, and records them.
MUST_USE Status locations_claim(const Catalog *catalog, Txn *txn, const Metadata *before,
                                const Metadata *after, Error *err);
// The same two for a folder, or a file, of a view or a function.
MUST_USE Status locations_check_used(const Catalog *catalog, Source source, const char *holder,
                                     const char *location, Error *err);
MUST_USE Status locations_claim_used(const Catalog *catalog, Txn *txn, const char *holder,
                                     const char *location, Error *err);
// Gives a table back the folders that it once owned, but those that break a rule by now.
MUST_USE Status locations_regain(const Catalog *catalog, Txn *txn, const char *uuid,
                                 Strings folders, Error *err);
MUST_USE Status locations_release(Txn *txn, const char *uuid, Error *err);

// Lets the catalog's listeners refuse a folder.
MUST_USE Status locations_ask_listeners(const Catalog *catalog, Txn *txn, const char *location,
                                        Error *err);

// Whether another holder has claimed the folder, one in it or one above it; or it could not be
// owned under rule 2.
MUST_USE Status locations_is_shared(const Catalog *catalog, Source source, const char *holder,
                                    const char *folder, bool *out, Error *err);
MUST_USE Status locations_refuse_taken(const char *location, Error *err); // Names no holder.

// All that a holder has claimed but an import's source, in the same form as below.
MUST_USE Status locations_claimed_by(Source source, const char *holder, Arena *arena, Strings *out,
                                     Error *err);
// The folders that a table owns, canonical and with a slash at the end. *out lives in `arena`.
MUST_USE Status locations_owned_by(Source source, const char *uuid, Arena *arena, Strings *out,
                                   Error *err);
