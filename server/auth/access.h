// What a caller may do. Nothing is allowed that was not granted, and a grant on the catalog or on a
// namespace holds for all that is in it. Grants are made on main's names, so on another catalog ref
// a thing falls under those of its home (server/catalog/homes.h). Safe from any thread.
#pragma once
#include "server/auth/roster.h"
#include "server/catalog/entries.h"

// Its parts live in the arena that it was identified into.
typedef struct Caller {
    const char *name;     // NULL where authentication is off.
    bool is_unrestricted; // Root, or anyone where authentication is off.
    const Roster *roster; // By which it was judged; NULL where authentication is off.
    VEC(const Role *) roles;
    VEC(const Holdings *) holdings; // Its own and its roles'.
    int64_t secret_id;              // That it stands on, or one of the two below.
    int64_t expires_ms;             // Of its token.
} Caller;

#define ROOT_SECRET_ID 0
#define NO_SECRET_ID (-1) // A caller with a token from an outside issuer.

// On all that is in a namespace, or in the catalog for "".
Privilege access_within(const Caller *caller, const char *namespace);
// On one table, view or function that main has there. `uuid` is NULL for a name that nothing has.
Privilege access_to(const Caller *caller, const char *namespace, const char *uuid);
// The same on any ref. On main it needs no query.
MUST_USE Status access_to_entry(const Caller *caller, const Catalog *catalog, const Entry *entry,
                                Privilege *out, Error *err);
// The same for a job or an event, which has the name that the thing had at its time.
MUST_USE Status access_to_record(const Caller *caller, const Catalog *catalog,
                                 const TableName *name, const char *uuid, int64_t time_ms,
                                 Privilege *out, Error *err);

bool access_to_refs(const Caller *caller, Privilege privilege); // To branch, or to merge.

// access_to_entry() by name, which is looked up unless what is inherited is `enough`. Engines ask
// for a view by a table's name and the other way round, so either kind stands for both.
typedef struct Access {
    Privilege privilege;
    const Entry *entry; // In `arena`, if one was looked up and found; or NULL.
} Access;

MUST_USE Status access_to_name(const Caller *caller, Catalog *catalog, EntryKey key,
                               Privilege enough, Arena *arena, Access *out, Error *err);

// On what was in a namespace at a time. A level that main has made since gives nothing.
MUST_USE Status access_to_former(const Caller *caller, const Catalog *catalog,
                                 const char *namespace, int64_t time_ms, Privilege *out,
                                 Error *err);

// Whether the caller may read the namespace or anything in it, and so may know that it exists.
MUST_USE Status access_sees(const Caller *caller, Catalog *catalog, int64_t ref,
                            const char *namespace, bool *out, Error *err);
// As entry_list(), but only the names that the caller may read, or the namespaces that it sees.
MUST_USE Status access_list(const Caller *caller, Catalog *catalog, EntryKey within, Page page,
                            Arena *arena, Strings *out, Error *err);
