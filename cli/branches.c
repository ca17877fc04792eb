// `frazil branch …`: the branches and tags of the whole catalog.
#include "base/text.h"
#include "cli/collection.h"

static const Collection refs = {"ref", REFS_PATH, "refs", NULL};

typedef struct BranchOptions {
    Client client;
    const char *name, *other, *expected_head, *expected_target_head, *limit;
    bool tag, dry_run;
} BranchOptions;

#define MEMBER(name) offsetof(BranchOptions, name)
// clang-format off
#define REF_OPERAND {"name", REF_VALUE, FLAG_OPERAND, MEMBER(name), NULL, NULL}
#define OTHER_FLAG(name, help) {name, REF_VALUE, FLAG_TEXT, MEMBER(other), NULL, help " Default: --ref if that is another, or else main"}
#define HEAD_FLAG(whose) {"expected-head", "HEAD", FLAG_TEXT, MEMBER(expected_head), NULL, "Refuse unless " whose " head is still this."}
// clang-format on

static const Flag create_flags[] = {
    {"name", "NAME", FLAG_OPERAND, MEMBER(name), NULL, NULL},
    {"tag", NULL, FLAG_SWITCH, MEMBER(tag), NULL, "Make a tag, which cannot be written to."},
    OTHER_FLAG("from", "What it starts as."),
    HEAD_FLAG("that ref's"),
    CLIENT_FLAGS,
};
static const Flag list_flags[] = {CLIENT_FLAGS};
static const Flag diff_flags[] = {
    REF_OPERAND, OTHER_FLAG("against", "Since it parted from this ref, or was merged with it."),
    CLIENT_FLAGS};
static const Flag log_flags[] = {
    REF_OPERAND,
    {"limit", "N", FLAG_TEXT, MEMBER(limit), "20", "How many of the newest, up to 1000."},
    CLIENT_FLAGS,
};
static const Flag merge_flags[] = {
    REF_OPERAND,
    OTHER_FLAG("into", "The branch that gets its changes."),
    HEAD_FLAG("the source's"),
    {"expected-target-head", "HEAD", FLAG_TEXT, MEMBER(expected_target_head), NULL,
     "Refuse unless the target's head is still this."},
    DRY_RUN_FLAG(MEMBER(dry_run)),
    CLIENT_FLAGS,
};
static const Flag delete_flags[] = {REF_OPERAND, HEAD_FLAG("its"), DRY_RUN_FLAG(MEMBER(dry_run)),
                                    CLIENT_FLAGS};

// Whoever works on a branch must not find that a merge went to main instead.
static const char *other_ref(const BranchOptions *options)
{
    const char *current = options->client.ref;
    return options->other                                   ? options->other
           : current && !text_equal(current, options->name) ? current
                                                            : DEFAULT_REF;
}

static Status call_ref(const BranchOptions *options, const char *method, const char *tail,
                       const json_t *body, Arena *arena, json_t **out, Error *err)
{
    return member_call(&(Member){&options->client, &refs, options->name}, method, tail, body, arena,
                       out, err);
}

static const char *counted(const json_t *items, const char *noun, Arena *arena)
{
    const size_t count = json_array_size(items);
    return arena_printf(arena, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

static Status create(const void *opaque, Arena *arena, Error *err)
{
    const BranchOptions *options = opaque;
    const char *type = options->tag ? "tag" : "branch";
    json_t *body = json_give(json_object(), arena), *reply;
    json_put_text(body, "name", options->name);
    json_put_text(body, "type", type);
    json_put_text(body, "from", other_ref(options));
    json_put_text(body, "expected-head", options->expected_head);
    TRY(client_call(&options->client, "POST", refs.path, body, arena, &reply, err));
    return show_outcome(&options->client, reply, "Created %s %s from %s; its head is %s", type,
                        options->name, other_ref(options), text_at(reply, "head"));
}

static Status list(const void *client, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"NAME", "name"},
                                          {"TYPE", "type"},
                                          {"HEAD", "head"},
                                          {"FROM", "from"},
                                          {"CREATED", "created-ms"},
                                          {"BY", "created-by"},
                                          {0}};
    return collection_list(client, &refs, refs.path, columns, arena, err);
}

static const char *detail_of(const json_t *change, Arena *arena)
{
    static const ShownColumn facts[] = {{"name", SHOWN_NAME},
                                        {"schema", "schema-id"},
                                        {"stored rows", "summary.total-records"},
                                        {"snapshot", "snapshot-id"},
                                        {"properties", "properties"}};
    const json_t *before = json_member(change, "before"), *after = json_member(change, "after");
    SCOPED(buffer_free) Buffer text = {0};
    if (json_is_true(json_member(change, "combined")))
        buffer_append_text(&text, "has both sides' changes");
    for (size_t i = 0; before && after && i < COUNT_OF(facts); i++) {
        const char *old = shown_at(before, facts[i].path, arena);
        const char *new = shown_at(after, facts[i].path, arena);
        if (!text_equal(old, new))
            buffer_printf(&text, "%s%s %s -> %s", text.size ? ", " : "", facts[i].title,
                          *old ? old : "none", *new ? new : "none");
    }
    return arena_string(arena, buffer_bytes(&text));
}

// Those of a diff, or of a merge with its conflicts after them.
static void print_changes(const json_t *reply, Arena *arena)
{
    const json_t *changes = json_member(reply, "changes");
    const json_t *conflicts = json_member(reply, "conflicts");
    SCOPED(grid_end) Grid grid = {.has_titles = true};
    if (json_array_size(changes) || json_array_size(conflicts))
        GRID_ROW(&grid, "CHANGE", "KIND", "NAME", "DETAIL");
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        GRID_ROW(&grid, text_at(change, "change"), text_at(change, "kind"),
                 shown_at(change, SHOWN_NAME, arena), detail_of(change, arena));
    }
    for (size_t i = 0; i < json_array_size(conflicts); i++) {
        const json_t *conflict = json_array_get(conflicts, i);
        GRID_ROW(&grid, "CONFLICT", text_at(conflict, "kind"),
                 shown_at(conflict, SHOWN_NAME, arena), text_at(conflict, "reason"));
    }
}

static Status read_diff(const BranchOptions *options, Arena *arena, json_t **out, Error *err)
{
    return call_ref(options, "GET", client_query("/diff", "against", other_ref(options), arena),
                    NULL, arena, out, err);
}

static Status diff(const void *opaque, Arena *arena, Error *err)
{
    const BranchOptions *options = opaque;
    json_t *reply;
    TRY(read_diff(options, arena, &reply, err));
    if (!options->client.json)
        print_changes(reply, arena);
    return show_outcome(&options->client, reply, "%s has %s against %s; its head is %s",
                        options->name, counted(json_member(reply, "changes"), "change", arena),
                        other_ref(options), text_at(reply, "head"));
}

static const char *event_detail(const json_t *event, Arena *arena)
{
    if (json_member(event, "from") || json_member(event, "source"))
        return arena_printf(arena, "from %s%s", text_at(event, "from"),
                            shown_at(event, "source", arena));
    return json_member(event, "snapshot-id")
               ? arena_printf(arena, "snapshot %s", text_at(event, "snapshot-id"))
               : "";
}

static Status show_log(const void *opaque, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {{"HEAD", "cursor"},
                                          {"WHEN", "time-ms"},
                                          {"ACTION", "action"},
                                          {"KIND", "kind"},
                                          {"NAME", SHOWN_NAME},
                                          {"DETAIL", "detail"},
                                          {0}};
    const BranchOptions *options = opaque;
    json_t *reply;
    TRY(call_ref(options, "GET", client_query("/log", "pageSize", options->limit, arena), NULL,
                 arena, &reply, err));
    const json_t *events = json_member(reply, "events");
    for (size_t i = 0; !options->client.json && i < json_array_size(events); i++)
        json_put_text(json_array_get(events, i), "detail",
                      event_detail(json_array_get(events, i), arena));
    return show_list(&options->client, reply, "events", columns);
}

static Status merge(const void *opaque, Arena *arena, Error *err)
{
    const BranchOptions *options = opaque;
    const char *into = other_ref(options);
    json_t *body = json_give(json_object(), arena), *reply;
    json_put_text(body, "into", into);
    json_put_text(body, "expected-head", options->expected_head);
    json_put_text(body, "expected-target-head", options->expected_target_head);
    json_put(body, "dry-run", json_boolean(options->dry_run));
    const Status status = call_ref(options, "POST", "/merge", body, arena, &reply, err);
    const json_t *conflicts = json_member(reply, "conflicts");
    if (!json_array_size(conflicts)) {
        TRY(status);
        if (!options->client.json)
            print_changes(reply, arena);
        return show_outcome(&options->client, reply, "%s %s from %s into %s, whose head is %s",
                            options->dry_run ? "Would merge" : "Merged",
                            counted(json_member(reply, "changes"), "change", arena), options->name,
                            into, text_at(reply, "target-head"));
    }
    if (options->client.json) {
        show_json(reply);
    } else {
        json_object_del(reply, "changes"); // None was made.
        print_changes(reply, arena);
    }
    return FAIL(err, ERR_CONFLICT, "%s has %s with %s, and nothing was changed", options->name,
                counted(conflicts, "conflict", arena), into);
}

// Shows what only this ref may have.
static Status foretell_deletion(const BranchOptions *options, Arena *arena, Error *err)
{
    json_t *reply;
    if (text_equal(options->name, DEFAULT_REF))
        return FAIL(err, ERR_UNPROCESSABLE, DEFAULT_REF " cannot be deleted");
    TRY(read_diff(options, arena, &reply, err));
    if (options->expected_head && !text_equal(options->expected_head, text_at(reply, "head")))
        return FAIL(err, ERR_CONFLICT, "the head of %s is %s, not %s", options->name,
                    text_at(reply, "head"), options->expected_head);
    if (!options->client.json)
        print_changes(reply, arena);
    return show_outcome(&options->client, reply, "Would delete %s, which has %s against %s",
                        options->name, counted(json_member(reply, "changes"), "change", arena),
                        other_ref(options));
}

static Status delete_it(const void *opaque, Arena *arena, Error *err)
{
    const BranchOptions *options = opaque;
    json_t *nothing;
    if (options->dry_run)
        return foretell_deletion(options, arena, err);
    TRY(call_ref(options, "DELETE",
                 client_query("", "expected-head", options->expected_head, arena), NULL, arena,
                 &nothing, err));
    return show_outcome(&options->client, NULL, "Deleted %s", options->name);
}

#define WITH(flags) TAKES(flags, BranchOptions)

const Command branch_commands[] = {
    {"branch create", "Make a branch or a read-only tag of the whole catalog",
     "frazil branch create year-end --tag --from backfill", WITH(create_flags), create},
    {"branch list", "List the catalog's branches and tags", "frazil branch list", WITH(list_flags),
     list},
    {"branch diff", "Show what a branch has changed", "frazil branch diff backfill --against main",
     WITH(diff_flags), diff},
    {"branch log", "Show the changes that led to a branch or a tag, newest first",
     "frazil branch log backfill --limit 5", WITH(log_flags), show_log},
    {"branch merge", "Bring all of a branch's changes to another at once, or list the conflicts",
     "frazil branch merge backfill --into main --dry-run", WITH(merge_flags), merge},
    {"branch delete", "Delete a branch or a tag, and the files that only it holds",
     "frazil branch delete backfill --dry-run", WITH(delete_flags), delete_it},
    {0},
};
