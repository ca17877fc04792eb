#include "cli/collection.h"

#include "base/text.h"

static Status call(const Client *client, const Collection *collection, const char *method,
                   const char *path, const json_t *body, Arena *arena, json_t **out, Error *err)
{
    if (collection->why_main && !client_is_on_main(client))
        return FAIL(
            err, ERR_INVALID,
            "%s, so this cannot be done on %s: leave out --ref and FRAZIL_REF, or give --ref main",
            collection->why_main, client->ref);
    return client_call(client, method, path, body, arena, out, err);
}

Status collection_list(const Client *client, const Collection *collection, const char *path,
                       const ShownColumn *columns, Arena *arena, Error *err)
{
    json_t *reply;
    TRY(call(client, collection, "GET", path, NULL, arena, &reply, err));
    return show_list(client, reply, collection->key, columns);
}

Status collection_add(const Client *client, const Collection *collection, const json_t *body,
                      Arena *arena, Error *err)
{
    json_t *reply;
    TRY(call(client, collection, "POST", collection->path, body, arena, &reply, err));
    return show_object(client, reply);
}

static void suggest(const Member *member, Arena *arena, Error *err)
{
    json_t *reply;
    Error cause;
    if (client_call(member->client, "GET", member->collection->path, NULL, arena, &reply, &cause) !=
        OK)
        return;
    const json_t *items = json_member(reply, member->collection->key);
    Guess guess = {.typed = member->name};
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_member(json_array_get(items, i), "name"))
            guess_consider(&guess, text_at(json_array_get(items, i), "name"));
    cause = *err;
    if (guess.best && !text_equal(guess.best, member->name))
        error_set(err, "%s: did you mean %s?", cause.message, guess.best);
}

Status member_call(const Member *member, const char *method, const char *tail, const json_t *body,
                   Arena *arena, json_t **out, Error *err)
{
    const char *path = arena_printf(arena, "%s%s%s", member->collection->path,
                                    client_path("/%s", member->name, arena), tail);
    const Status status =
        call(member->client, member->collection, method, path, body, arena, out, err);
    if (status == ERR_NOT_FOUND)
        suggest(member, arena, err);
    return status;
}

Status member_show(const Member *member, const char *method, const char *tail, const json_t *body,
                   Arena *arena, Error *err)
{
    json_t *reply;
    TRY(member_call(member, method, tail, body, arena, &reply, err));
    return show_object(member->client, reply);
}

Status member_delete(const Member *member, bool dry_run, Arena *arena, Error *err)
{
    json_t *reply;
    TRY(member_call(member, dry_run ? "GET" : "DELETE", "", NULL, arena, &reply, err));
    TRY(show_outcome(member->client, reply, "%s %s %s", dry_run ? "Would delete" : "Deleted",
                     member->collection->noun, member->name));
    return dry_run && !member->client->json ? show_object(member->client, reply) : OK;
}
