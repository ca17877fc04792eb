// The updates that change schemas, partition specs and sort orders. The table picks their ids: a
// duplicate keeps the id that it has, and anything else gets the highest plus one.
#include "storage/iceberg/update_private.h"

#include "storage/iceberg/part.h"

#define LAST_ADDED (-1)

// A copy of the update's member `key`, whose id the table can then set.
static Status copy_member(Builder *builder, const json_t *update, const char *key, json_t **out,
                          Error *err)
{
    json_t *member;
    TRY(json_need_object(update, key, &member, err));
    *out = part_copy(member, &builder->scratch);
    return OK;
}

static Status need_schema(const Builder *builder, const char *what, Error *err)
{
    if (!builder->next.schema)
        return FAIL(err, ERR_INVALID, "Attempting to add %s before a schema is added", what);
    return OK;
}

Status update_add_schema(Builder *builder, const json_t *update, Error *err)
{
    Metadata *next = &builder->next;
    int64_t id = 0;
    for (size_t i = 0; i < next->schemas.count; i++)
        id = MAX(id, (int64_t)next->schemas.items[i]->id + 1);
    json_t *json;
    const Schema *schema;
    int32_t last_column_id = 0;
    TRY(copy_member(builder, update, "schema", &json, err));
    json_put_int(json, "schema-id", id);
    TRY(schema_from_json(json, &builder->scratch, &schema, err));
    TRY(schema_check_version(schema, next->format_version, err));
    TRY(json_maybe_int32(update, "last-column-id", &last_column_id, err));
    if (last_column_id > FIELD_ID_USER_MAX)
        return FAIL(err, ERR_INVALID, "Invalid last column ID: %d is reserved", last_column_id);

    last_column_id = MAX(last_column_id, schema->highest_field_id);
    builder->changed |= last_column_id > next->last_column_id;
    next->last_column_id = MAX(next->last_column_id, last_column_id);
    for (size_t i = 0; i < next->schemas.count; i++) {
        builder->last_schema = next->schemas.items[i];
        if (bytes_equal(builder->last_schema->shape, schema->shape))
            return OK;
    }
    VEC_PUSH(&builder->scratch, next->schemas, schema);
    builder->last_schema = schema;
    builder->changed = true;
    if (!next->schema)
        next->schema = schema;
    return OK;
}

Status update_set_current_schema(Builder *builder, const json_t *update, Error *err)
{
    int32_t id;
    TRY(json_need_int32(update, "schema-id", &id, err));
    if (id == LAST_ADDED && !builder->last_schema)
        return FAIL(err, ERR_INVALID, "Cannot set last added schema: no schema has been added");
    const Schema *schema =
        metadata_schema(&builder->next, id == LAST_ADDED ? builder->last_schema->id : id);
    if (!schema)
        return FAIL(err, ERR_INVALID, "Cannot set current schema to unknown schema: %d", id);
    builder->changed |= schema != builder->next.schema;
    builder->next.schema = schema;
    return OK;
}

Status update_remove_schemas(Builder *builder, const json_t *update, Error *err)
{
    Metadata *next = &builder->next;
    json_t *ids;
    TRY(json_need_array(update, "schema-ids", &ids, err));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id;
        TRY(part_id(json_array_get(ids, i), "schema-ids", &id, err));
        if (next->schema && next->schema->id == id)
            return FAIL(err, ERR_INVALID, "Cannot remove the current schema");
        for (size_t at = next->schemas.count; at-- > 0;) {
            if (next->schemas.items[at]->id == id) {
                VEC_REMOVE(next->schemas, at);
                builder->changed = true;
            }
        }
    }
    return OK;
}

// The id that an earlier spec gave to the same transform of the same column, or -1.
static int32_t earlier_field_id(const Metadata *metadata, const PartitionField *field)
{
    for (size_t i = 0; i < metadata->specs.count; i++) {
        const PartitionSpec *spec = metadata->specs.items[i];
        for (size_t at = 0; at < spec->fields.count; at++) {
            const PartitionField *old = &spec->fields.items[at];
            if (old->source_id == field->source_id && old->transform.kind != TRANSFORM_UNKNOWN &&
                old->transform.kind == field->transform.kind &&
                old->transform.parameter == field->transform.parameter)
                return old->field_id;
        }
    }
    return -1;
}

// Field ids are optional in a request. From v2 on an id names the same field in every spec, so
// they cannot simply count from the first.
static Status read_spec(Builder *builder, json_t *json, const PartitionSpec **out, Error *err)
{
    TRY(spec_from_json(json, &builder->scratch, out, err));
    if (builder->next.format_version == 1)
        return OK;
    int64_t last_id = builder->next.last_partition_id;
    for (size_t i = 0; i < (*out)->fields.count; i++) {
        json_t *field = json_array_get(json_member(json, "fields"), i);
        if (json_member(field, "field-id"))
            continue;
        const int32_t earlier = earlier_field_id(&builder->next, &(*out)->fields.items[i]);
        json_put_int(field, "field-id", earlier != -1 ? earlier : ++last_id);
    }
    return spec_from_json(json, &builder->scratch, out, err);
}

static Status check_new_spec(const Builder *builder, const PartitionSpec *spec, Error *err)
{
    TRY(spec_check(spec, &builder->next.schema->type, err));
    for (size_t i = 0; builder->next.format_version == 1 && i < spec->fields.count; i++)
        if (spec->fields.items[i].field_id != PARTITION_FIELD_ID_FIRST + (int32_t)i)
            return FAIL(err, ERR_INVALID,
                        "Spec does not use sequential IDs that are required in v1: %.*s",
                        BYTES_SHOWN(spec->fields_text));
    return OK;
}

static Status add_spec(Builder *builder, json_t *json, Error *err)
{
    Metadata *next = &builder->next;
    int64_t id = 0;
    for (size_t i = 0; i < next->specs.count; i++)
        id = MAX(id, (int64_t)next->specs.items[i]->id + 1);
    json_put_int(json, "spec-id", id);
    const PartitionSpec *spec;
    TRY(read_spec(builder, json, &spec, err));
    for (size_t i = 0; i < next->specs.count; i++) {
        builder->last_spec = next->specs.items[i];
        if (bytes_equal(builder->last_spec->shape, spec->shape))
            return OK;
    }
    TRY(check_new_spec(builder, spec, err));
    VEC_PUSH(&builder->scratch, next->specs, spec);
    next->last_partition_id = MAX(next->last_partition_id, spec_highest_field_id(spec));
    builder->last_spec = spec;
    builder->changed = true;
    if (!next->spec)
        next->spec = spec;
    return OK;
}

Status update_add_spec(Builder *builder, const json_t *update, Error *err)
{
    json_t *json;
    TRY(copy_member(builder, update, "spec", &json, err));
    TRY(need_schema(builder, "a partition spec", err));
    return add_spec(builder, json, err);
}

Status update_set_default_spec(Builder *builder, const json_t *update, Error *err)
{
    int32_t id;
    TRY(json_need_int32(update, "spec-id", &id, err));
    if (id == LAST_ADDED && !builder->last_spec)
        return FAIL(err, ERR_INVALID, "Cannot set last added spec: no spec has been added");
    const PartitionSpec *spec =
        metadata_spec(&builder->next, id == LAST_ADDED ? builder->last_spec->id : id);
    if (!spec)
        return FAIL(err, ERR_INVALID, "Cannot set default spec to unknown spec: %d", id);
    builder->changed |= spec != builder->next.spec;
    builder->next.spec = spec;
    return OK;
}

Status update_remove_partition_specs(Builder *builder, const json_t *update, Error *err)
{
    Metadata *next = &builder->next;
    json_t *ids;
    TRY(json_need_array(update, "spec-ids", &ids, err));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id;
        TRY(part_id(json_array_get(ids, i), "spec-ids", &id, err));
        if (next->spec && next->spec->id == id)
            return FAIL(err, ERR_INVALID, "Cannot remove the default partition spec");
        for (size_t at = next->specs.count; at-- > 0;) {
            if (next->specs.items[at]->id == id) {
                VEC_REMOVE(next->specs, at);
                builder->changed = true;
            }
        }
    }
    return OK;
}

static Status add_sort_order(Builder *builder, json_t *json, Error *err)
{
    Metadata *next = &builder->next;
    int64_t id = 1; // 0 always means unsorted.
    for (size_t i = 0; i < next->sort_orders.count; i++)
        id = MAX(id, (int64_t)next->sort_orders.items[i]->id + 1);
    json_put_int(json, "order-id", json_array_size(json_member(json, "fields")) ? id : 0);
    const SortOrder *order;
    TRY(sort_order_from_json(json, &builder->scratch, &order, err));
    for (size_t i = 0; i < next->sort_orders.count; i++) {
        builder->last_sort_order = next->sort_orders.items[i];
        if (bytes_equal(builder->last_sort_order->shape, order->shape))
            return OK;
    }
    TRY(sort_order_check(order, &next->schema->type, err));
    VEC_PUSH(&builder->scratch, next->sort_orders, order);
    builder->last_sort_order = order;
    builder->changed = true;
    if (!next->sort_order)
        next->sort_order = order;
    return OK;
}

Status update_add_sort_order(Builder *builder, const json_t *update, Error *err)
{
    json_t *json;
    TRY(copy_member(builder, update, "sort-order", &json, err));
    TRY(need_schema(builder, "a sort order", err));
    return add_sort_order(builder, json, err);
}

Status update_set_default_sort_order(Builder *builder, const json_t *update, Error *err)
{
    int32_t id;
    TRY(json_need_int32(update, "sort-order-id", &id, err));
    if (id == LAST_ADDED && !builder->last_sort_order)
        return FAIL(err, ERR_INVALID,
                    "Cannot set last added sort order: no sort order has been added");
    const SortOrder *order =
        metadata_sort_order(&builder->next, id == LAST_ADDED ? builder->last_sort_order->id : id);
    if (!order)
        return FAIL(err, ERR_INVALID, "Cannot set default sort order to unknown order: %d", id);
    builder->changed |= order != builder->next.sort_order;
    builder->next.sort_order = order;
    return OK;
}

Status builder_finish_layout(Builder *builder, Error *err)
{
    const Metadata *base = builder->base, *next = &builder->next;
    if (!next->schema)
        return FAIL(err, ERR_INVALID, "a new table needs an add-schema update");
    if (!next->spec)
        TRY(add_spec(builder, json_give(json_pack("{s[]}", "fields"), &builder->scratch), err));
    if (!next->sort_order)
        TRY(add_sort_order(builder, json_give(json_pack("{s[]}", "fields"), &builder->scratch),
                           err));
    // What a registered table came with is not held against commits that leave it alone.
    const bool new_schema = !base || next->schema != base->schema;
    if (new_schema || next->spec != base->spec)
        TRY(spec_check(next->spec, &next->schema->type, err));
    if (new_schema || next->sort_order != base->sort_order)
        TRY(sort_order_check(next->sort_order, &next->schema->type, err));
    return OK;
}
