// The commands' part in things that are listed, added, shown and deleted under one path.
#pragma once
#include "cli/show.h"

typedef struct Collection {
    const char *noun, *path;
    const char *key;      // Of the array in a listing.
    const char *why_main; // Why each call refuses a --ref other than main; or NULL.
} Collection;

typedef struct Member {
    const Client *client;
    const Collection *collection;
    const char *name;
} Member;

// Each of these prints its outcome. `path` is the collection's, with any query.
MUST_USE Status collection_list(const Client *client, const Collection *collection,
                                const char *path, const ShownColumn *columns, Arena *arena,
                                Error *err);
MUST_USE Status collection_add(const Client *client, const Collection *collection,
                               const json_t *body, Arena *arena, Error *err);
MUST_USE Status member_show(const Member *member, const char *method, const char *tail,
                            const json_t *body, Arena *arena, Error *err);
MUST_USE Status member_delete(const Member *member, bool dry_run, Arena *arena, Error *err);

// Calls the member's path with `tail` after it. If it is missing, says which was probably meant.
MUST_USE Status member_call(const Member *member, const char *method, const char *tail,
                            const json_t *body, Arena *arena, json_t **out, Error *err);
