// The metadata of tables, views and functions, and the requests that make and change it. Whatever
// is accepted must load again. Parts, one of:
// - "table" or "view"; a metadata file; the body of a commit
// - "new table" or "new view"; the body of a request to create one; the body of a commit
// - "function"; its metadata
#include "base/clock.h"
#include "storage/iceberg/function_metadata.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/iceberg/update.h"
#include "storage/iceberg/view_metadata.h"
#include "storage/write/constraints.h"
#include "storage/write/merge_rules.h"
#include "storage/write/ordering.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

#define UUID "9c12d441-03fe-4693-9a96-a0705ddf69c1"
#define LOCATION "mem://w/t"
#define FILE_NAME LOCATION "/metadata/00007-a.metadata.json"
#define COMMIT_FAULTS (REQUEST_FAULTS | 1U << ERR_CONFLICT | 1U << ERR_UNSUPPORTED)

// What writes and services ask of any table. Each may refuse it.
static void use_table(const Metadata *table, Arena *arena, Error *err)
{
    Settings settings;
    MergeRules rules;
    KeySpec key;
    const Ordering *ordering;
    const char *cluster_by = properties_get(&table->properties, "frazil.cluster.by");
    for (size_t i = 0; i < table->specs.count; i++)
        metadata_partition_type(table, table->specs.items[i], arena);
    const Status statuses[] = {settings_read(&table->properties, &settings, err),
                               merge_rules_of(table, arena, &rules, err),
                               key_spec_of(table, table->schema, arena, &key, err),
                               ordering_of(table, cluster_by, arena, &ordering, err),
                               constraints_check_definitions(NULL, table, err)};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        status_among(statuses[i], COMMIT_FAULTS, "using the table", err);
}

static void must_load(const Metadata *sealed, Arena *arena, Error *err)
{
    const Metadata *loaded;
    MUST(metadata_parse(sealed->text, sealed->file, arena, &loaded, err));
    assert(loaded->schema->id == sealed->schema->id && loaded->spec->id == sealed->spec->id);
    assert(loaded->snapshots.count == sealed->snapshots.count);
    assert(loaded->refs.count == sealed->refs.count);
    assert(loaded->last_sequence_number == sealed->last_sequence_number);
    must_equal(loaded->schema->shape, sealed->schema->shape);

    Bytes pieces[3];
    SCOPED(buffer_free) Buffer text = {0};
    json_t *json;
    metadata_text_of_refs(sealed, arena, pieces);
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        buffer_append_bytes(&text, pieces[i]);
    MUST(json_parse(buffer_bytes(&text), arena, &json, err));
}

static Status new_table(Bytes body, Arena *arena, const Metadata **out, Error *err)
{
    json_t *json, *schema;
    TRY(json_parse(body, arena, &json, err));
    TRY(json_need_object(json, "schema", &schema, err));
    NewTable table = {UUID, LOCATION, schema, json_member(json, "partition-spec"),
                      .sort_order = json_member(json, "write-order")};
    TRY_REQUEST(
        properties_from_json(json_member(json, "properties"), arena, &table.properties, err));
    TRY_REQUEST(metadata_create(&table, clock_now_ms(), arena, out, err));
    *out = metadata_seal(*out, NULL, arena);
    must_load(*out, arena, err);
    return OK;
}

typedef struct Commit {
    json_t *requirements, *updates;
} Commit;

static Status read_commit(Bytes body, Arena *arena, Commit *out, Error *err)
{
    json_t *json;
    TRY(json_parse(body, arena, &json, err));
    TRY(json_need_array(json, "requirements", &out->requirements, err));
    return json_need_array(json, "updates", &out->updates, err);
}

static Status change_table(const Metadata *base, Bytes body, Arena *arena, Error *err)
{
    Commit commit;
    const Metadata *next;
    if (base)
        use_table(base, arena, err);
    TRY(read_commit(body, arena, &commit, err));
    TRY_REQUEST(updates_check(commit.updates, err));
    status_among(requirements_check(base, commit.requirements, err), COMMIT_FAULTS, "require", err);
    TRY(status_among(metadata_update(base, commit.updates, clock_now_ms(), arena, &next, err),
                     COMMIT_FAULTS, "update", err));
    if (next != base) {
        use_table(next, arena, err);
        must_load(metadata_seal(next, base, arena), arena, err);
    }
    return OK;
}

static Status change_view(const Input *input, json_t *json, Arena *arena, Error *err)
{
    const json_t *base = json, *next;
    if (input_is(input, "view")) {
        TRY_REQUEST(view_metadata_check(base, err));
    } else {
        json_t *schema, *version;
        TRY(json_need_object(json, "schema", &schema, err));
        TRY(json_need_object(json, "view-version", &version, err));
        const NewView view = {UUID, LOCATION, schema, version, json_member(json, "properties")};
        TRY_REQUEST(view_metadata_create(&view, clock_now_ms(), arena, &base, err));
        MUST(view_metadata_check(base, err));
    }
    Commit commit;
    TRY(read_commit(input->parts[2], arena, &commit, err));
    TRY(status_among(view_metadata_update(base, commit.requirements, commit.updates, clock_now_ms(),
                                          arena, &next, err),
                     COMMIT_FAULTS, "update", err));
    MUST(view_metadata_check(next, err));
    return OK;
}

static Status new_function(const json_t *draft, Arena *arena, Error *err)
{
    const json_t *made, *again;
    TRY_REQUEST(function_metadata_create(draft, UUID, LOCATION, 1, arena, &made, err));
    MUST(function_metadata_create(made, UUID, LOCATION, 1, arena, &again, err));
    assert(json_equal(made, again));
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    const Metadata *base = NULL;
    if (input_is(input, "table") || input_is(input, "new table")) {
        if (input_is(input, "new table"))
            TRY(new_table(input->parts[1], arena, &base, err));
        else if (input->parts[1].size)
            TRY_FILE(metadata_parse(input->parts[1], FILE_NAME, arena, &base, err));
        return change_table(base, input->parts[2], arena, err);
    }
    json_t *json;
    TRY(metadata_file_parse(input->parts[1], arena, &json, err));
    return input_is(input, "function") ? new_function(json, arena, err)
                                       : change_view(input, json, arena, err);
}
