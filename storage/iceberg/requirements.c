// The requirements of a commit. Messages begin as the reference catalog's do, since clients and
// the compatibility kit match on them.
#include "storage/iceberg/update.h"

#include "base/text.h"
#include "storage/iceberg/part.h"

#include <strings.h>

#define UNMET(err, ...) FAIL((err), ERR_CONFLICT, "Requirement failed: " __VA_ARGS__)

// The requirements that compare one id.
static const struct {
    const char *type, *key, *noun;
} id_requirements[] = {
    {"assert-last-assigned-field-id", "last-assigned-field-id", "last assigned field id"},
    {"assert-last-assigned-partition-id", "last-assigned-partition-id",
     "last assigned partition id"},
    {"assert-current-schema-id", "current-schema-id", "current schema"},
    {"assert-default-spec-id", "default-spec-id", "default partition spec"},
    {"assert-default-sort-order-id", "default-sort-order-id", "default sort order"},
};

static Status check_id(const Metadata *base, const json_t *json, size_t which, Error *err)
{
    int32_t expected;
    TRY(json_need_int32(json, id_requirements[which].key, &expected, err));
    if (!base)
        return UNMET(err, "table does not exist");
    const int32_t actual[COUNT_OF(id_requirements)] = {base->last_column_id,
                                                       base->last_partition_id, base->schema->id,
                                                       base->spec->id, base->sort_order->id};
    if (actual[which] != expected)
        return UNMET(err, "%s changed: expected id %d != %d", id_requirements[which].noun, expected,
                     actual[which]);
    return OK;
}

static Status check_uuid(const Metadata *base, const json_t *json, Error *err)
{
    const char *uuid;
    TRY(json_need_string(json, "uuid", &uuid, err));
    if (!base)
        return UNMET(err, "table does not exist");
    if (strcasecmp(uuid, base->uuid) != 0)
        return UNMET(err, "UUID does not match: expected %s != %.200s", base->uuid, uuid);
    return OK;
}

static Status check_ref(const Metadata *base, const json_t *json, Error *err)
{
    const char *name;
    int64_t id = NO_SNAPSHOT;
    TRY(json_need_string(json, "ref", &name, err));
    TRY(json_maybe_int64(json, "snapshot-id", &id, err));
    const SnapshotRef *ref = base ? metadata_ref(base, name) : NULL;
    if (id == (ref ? ref->snapshot_id : NO_SNAPSHOT))
        return OK;
    if (!ref)
        return UNMET(err, "branch or tag %.200s is missing, expected %lld", name, (long long)id);
    const char *type = ref->is_branch ? "branch" : "tag";
    if (id == NO_SNAPSHOT)
        return UNMET(err, "%s %.200s was created concurrently", type, name);
    return UNMET(err, "%s %.200s has changed: expected id %lld != %lld", type, name, (long long)id,
                 (long long)ref->snapshot_id);
}

static Status check_one(const Metadata *base, const json_t *json, Error *err)
{
    const char *type;
    TRY(part_check_object(json, "a requirement", err));
    TRY(json_need_string(json, "type", &type, err));
    if (text_equal(type, "assert-create"))
        return base ? UNMET(err, "table already exists") : OK;
    if (text_equal(type, "assert-table-uuid"))
        return check_uuid(base, json, err);
    if (text_equal(type, "assert-ref-snapshot-id"))
        return check_ref(base, json, err);
    for (size_t i = 0; i < COUNT_OF(id_requirements); i++)
        if (text_equal(type, id_requirements[i].type))
            return check_id(base, json, i, err);
    return FAIL(err, ERR_INVALID, "Unrecognized update requirement for a table: %.200s", type);
}

Status requirements_check(const Metadata *base, const json_t *requirements, Error *err)
{
    if (requirements && !json_is_array(requirements))
        return FAIL(err, ERR_INVALID, "\"requirements\" must be an array");
    Status outcome = OK;
    for (size_t i = 0; i < json_array_size(requirements); i++) {
        Error cause;
        const Status status = check_one(base, json_array_get(requirements, i), &cause);
        if (status == ERR_INVALID)
            return FAIL(err, ERR_INVALID, "%s (requirement %zu)", cause.message, i + 1);
        if (status != OK && outcome == OK) {
            outcome = status;
            *err = cause;
        }
    }
    return outcome;
}

bool requirements_assert_create(const json_t *requirements)
{
    for (size_t i = 0; i < json_array_size(requirements); i++) {
        const json_t *type = json_object_get(json_array_get(requirements, i), "type");
        if (text_equal(json_string_value(type), "assert-create"))
            return true;
    }
    return false;
}
