// The routes that compare and merge catalog refs.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "api/frazil/refs.h"
#include "api/guard.h"
#include "base/text.h"
#include "server/catalog/table_versions.h"
#include "server/catalog/tables.h"
#include "server/refs/merge.h"

#define SUMMARIES_MAX 200 // Tables of one diff whose metadata is read.

// A namespace's own level is its last.
static const char *namespace_of(const Entry *entry, Arena *arena)
{
    return entry->uuid ? entry->key.namespace
                       : namespace_child(entry->key.namespace, entry->key.name, arena);
}

static Status held_on(Request *request, const Entry *entry, Privilege *out, Error *err)
{
    if (entry->uuid)
        return access_to_entry(request->caller, api_catalog(request), entry, out, err);
    *out = access_within(request->caller, namespace_of(entry, &request->arena));
    return OK;
}

static void put_name(json_t *json, const Entry *entry, Arena *arena)
{
    json_put(json, "namespace", api_namespace_to_json(namespace_of(entry, arena)));
    json_put_text(json, "name", entry->uuid ? entry->key.name : NULL);
}

static json_t *subject_to_json(const Entry *entry, Arena *arena)
{
    json_t *json = json_pack("{ss}", "kind", entry->key.kind);
    put_name(json, entry, arena);
    json_put_text(json, "uuid", text_equal(entry->key.kind, ENTRY_TABLE) ? entry->uuid : NULL);
    return json;
}

// A table that cannot be read still shows as changed.
static void put_summary(Request *request, json_t *json, const Entry *entry)
{
    SCOPED(arena_release) Arena scratch = {0};
    Table table;
    if (catalog_load_version(api_catalog(request), entry, entry->key.ref, &scratch, &table,
                             &(Error){0}) != OK)
        return;
    const Snapshot *head = metadata_head(table.metadata, MAIN_BRANCH);
    json_put(json, "snapshot-id", snapshot_id_to_json(snapshot_id_of(head)));
    json_put_int(json, "schema-id", table.metadata->schema->id);
    if (head)
        json_put(json, "summary", properties_to_json(&head->summary));
}

static void put_state(Request *request, json_t *json, const char *key, const Entry *entry,
                      bool summarizes)
{
    Privilege held;
    // This cannot fail, since it also answers a merge that has landed.
    if (!entry->found || held_on(request, entry, &held, &(Error){0}) != OK || held < PRIVILEGE_READ)
        return;
    json_t *state = json_object();
    json_put(json, key, state);
    put_name(state, entry, &request->arena);
    json_put_text(state, "metadata-location", entry->metadata_file);
    if (entry->properties)
        json_put(state, "properties", json_loads(entry->properties, 0, NULL));
    if (summarizes && text_equal(entry->key.kind, ENTRY_TABLE))
        put_summary(request, state, entry);
}

static json_t *change_to_json(Request *request, const Difference *difference, bool summarizes)
{
    const Entry *before = &difference->before, *after = &difference->after;
    json_t *json = subject_to_json(difference_entry(difference), &request->arena);
    json_put_text(json, "change",
                  !before->found                           ? "created"
                  : !after->found                          ? "dropped"
                  : entry_has_same_contents(before, after) ? "renamed"
                                                           : "changed");
    put_state(request, json, "before", before, summarizes);
    put_state(request, json, "after", after, summarizes);
    return json;
}

Status get_ref_diff(Request *request, Error *err)
{
    const char *against = request_query(request, "against");
    Differences differences;
    int64_t head;
    TRY(check_query(request, KNOWN("against"), false, err));
    against = against ? against : MAIN_REF_NAME;
    TRY(diff_since_base(api_catalog(request)->db, request_parameter(request, "name", false),
                        against, &request->arena, &differences, &head, err));
    json_t *changes = json_give(json_array(), &request->arena);
    for (size_t i = 0; i < differences.count; i++) {
        Privilege held;
        TRY(held_on(request, difference_entry(&differences.items[i]), &held, err));
        if (held >= PRIVILEGE_READ)
            json_array_append_new(changes,
                                  change_to_json(request, &differences.items[i],
                                                 json_array_size(changes) < SUMMARIES_MAX));
    }
    reply_json(request, 200,
               json_pack("{sososO}", "head", head_to_json(head), "against", json_text(against),
                         "changes", changes));
    return OK;
}

// On the thing and, if it arrives, on the namespace that it comes to.
static Status need(Request *request, const Entry *entry, Privilege privilege, bool arrives,
                   Error *err)
{
    Privilege held;
    TRY(held_on(request, entry, &held, err));
    if (held >= privilege &&
        (!arrives ||
         access_within(request->caller, namespace_of(entry, &request->arena)) >= privilege))
        return OK;
    return guard_refuse(request, privilege,
                        held >= PRIVILEGE_READ ? entry_key_described(entry->key, &request->arena)
                                               : "something that the merge would change",
                        err);
}

// What the same change would need, if it were made on the target itself.
static Status permit(void *context, const MergeItem *item, Error *err)
{
    Request *request = context;
    const Entry *before = &item->ours.before, *after = &item->ours.after;
    const Entry *theirs = difference_entry(&item->theirs);
    if (!before->found && !after->found) // It can only be a conflict, which would name it.
        return theirs == &item->theirs.before ? OK
                                              : need(request, theirs, PRIVILEGE_READ, false, err);
    if (!merge_item_changes(item))
        return OK;
    const bool moves = !before->found || !after->found || !entry_has_same_name(before, after);
    if (before->found)
        TRY(need(request, before, moves || !before->uuid ? PRIVILEGE_MANAGE : PRIVILEGE_WRITE,
                 false, err));
    if (!after->found || !moves)
        return OK;
    // As the source has it: on main, its new name would vouch for a table that main had dropped.
    return need(request, before->found ? after : theirs, PRIVILEGE_WRITE, true, err);
}

static Status read_merge(Request *request, Merge *out, Error *err)
{
    json_t *body;
    *out = (Merge){
        .from = request_parameter(request, "name", false), .permit = permit, .context = request};
    TRY(check_query(request, KNOWN("dry-run"), false, err));
    TRY(api_json_body(request, &body, err));
    TRY(check_members(body, "A merge",
                      KNOWN("into", "expected-head", "expected-target-head", "dry-run"), err));
    TRY(json_need_string(body, "into", &out->into, err));
    TRY(read_head_member(request, body, "expected-head", &out->expected_head, err));
    TRY(read_head_member(request, body, "expected-target-head", &out->expected_target_head, err));
    bool in_query = false;
    TRY(api_query_bool(request, "dry-run", &in_query, err));
    TRY(json_maybe_bool(body, "dry-run", &out->dry_run, err));
    out->dry_run |= in_query;
    return OK;
}

static const Entry *subject_of(const MergeItem *item)
{
    return item->ours.before.found ? &item->ours.before : difference_entry(&item->theirs);
}

// Clients that show only the message still learn of the first few.
static json_t *conflicts_to_error(const Merge *merge, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    buffer_printf(&text, "Cannot merge %s into %s, and nothing was changed", merge->from,
                  merge->into);
    for (size_t i = 0, shown = 0; i < merge->items.count && shown < 3; i++) {
        const MergeItem *item = &merge->items.items[i];
        if (item->conflict)
            buffer_printf(&text, "%s %s: %s", shown++ ? ";" : ":",
                          entry_key_described(subject_of(item)->key, arena), item->conflict);
    }
    if (merge->conflict_count > 3)
        buffer_printf(&text, "; and %zu more", merge->conflict_count - 3);
    return json_pack("{sosssi}", "message", json_text(buffer_string(&text)), "type",
                     "MergeConflictException", "code", 409);
}

Status merge_ref(Request *request, Error *err)
{
    Merge merge;
    TRY(read_merge(request, &merge, err));
    request->about = arena_printf(&request->arena, "into %.200s%s", merge.into,
                                  merge.dry_run ? ", as a dry run" : "");
    Catalog catalog = *api_catalog(request);
    catalog.for_manager = access_within(request->caller, "") == PRIVILEGE_MANAGE;
    TRY(merge_refs(api_server(request)->coordinator, &catalog, &merge, &request->arena, err));

    json_t *changes = json_array(), *conflicts = json_array();
    for (size_t i = 0; i < merge.items.count; i++) {
        const MergeItem *item = &merge.items.items[i];
        if (!merge_item_changes(item))
            continue;
        json_t *json = item->conflict ? subject_to_json(subject_of(item), &request->arena)
                                      : change_to_json(request, &item->ours, false);
        json_put_text(json, "reason", item->conflict);
        if (!item->conflict)
            json_put(json, "combined", json_boolean(item->is_combined));
        json_array_append_new(item->conflict ? conflicts : changes, json);
    }
    const bool is_refused = merge.conflict_count && !merge.dry_run;
    json_t *reply =
        json_pack("{sbsosososo}", "merged", !merge.conflict_count && !merge.dry_run, "head",
                  head_to_json(merge.source_head), "target-head", head_to_json(merge.target_head),
                  "changes", changes, "conflicts", conflicts);
    if (is_refused)
        json_put(reply, "error", conflicts_to_error(&merge, &request->arena));
    reply_json(request, is_refused ? 409 : 200, reply);
    return OK;
}
