// The route that says how a snapshot's rows are spread over files and partitions.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "storage/column/calendar.h"
#include "storage/column/value_text.h"

#include <inttypes.h>

#define SMALLEST_BOUND (INT64_C(4) << 10)
#define BOUND_GROWTH_BITS 2
#define BOUND_COUNT 10 // Up to 1 GiB, and then comes a group with no bound.
#define PARTITIONS_DEFAULT 100

typedef struct Share {
    const ContentFile *first;
    FileTotals totals;
} Share;

typedef VEC(Share *) Shares;

static int64_t bound_of(size_t group)
{
    return SMALLEST_BOUND << BOUND_GROWTH_BITS * group;
}

static json_t *sizes_to_json(FileList files)
{
    FileTotals groups[BOUND_COUNT + 1] = {0};
    for (size_t i = 0; i < files.count; i++) {
        size_t group = 0;
        while (group < BOUND_COUNT && files.items[i]->size > bound_of(group))
            group++;
        file_totals_add(&groups[group], files.items[i]);
    }
    json_t *list = json_array();
    for (size_t group = 0; group <= BOUND_COUNT; group++) {
        json_t *json = json_object();
        json_put(json, "up-to-bytes",
                 group < BOUND_COUNT ? json_integer(bound_of(group)) : json_null());
        json_put_int(json, "data-files", groups[group].data_files);
        json_put_int(json, "bytes", groups[group].size);
        json_array_append_new(list, json);
    }
    return list;
}

static int largest_first(const void *a, const void *b)
{
    const Share *x = *(Share *const *)a, *y = *(Share *const *)b;
    return x->totals.size != y->totals.size
               ? (x->totals.size < y->totals.size) - (x->totals.size > y->totals.size)
               : bytes_compare(x->first->partition_key, y->first->partition_key);
}

static Shares share_out(FileList files, Arena *arena)
{
    Map by_partition = {0};
    Shares shares = {0};
    for (size_t i = 0; i < files.count; i++) {
        MapEntry *entry = map_entry(&by_partition, files.items[i]->partition_key, arena);
        if (!entry->value) {
            Share *share = entry->value = ARENA_NEW(arena, Share);
            share->first = files.items[i];
            VEC_PUSH(arena, shares, share);
        }
        file_totals_add(&((Share *)entry->value)->totals, files.items[i]);
    }
    VEC_SORT(shares, largest_first);
    return shares;
}

// As engines spell it in a folder's name: a month is 2026-03, and not a count from 1970.
static json_t *value_to_json(Transform transform, const Type *type, Value value)
{
    if (value.kind == VALUE_NULL || type->kind == TYPE_UNKNOWN)
        return json_null();
    SCOPED(buffer_free) Buffer text = {0};
    if (transform.kind == TRANSFORM_YEAR) {
        buffer_printf(&text, "%04" PRId64, 1970 + value.integer);
    } else if (transform.kind == TRANSFORM_MONTH) {
        buffer_printf(&text, "%04" PRId64 "-%02" PRId64, 1970 + floor_divide(value.integer, 12),
                      floor_modulo(value.integer, 12) + 1);
    } else if (transform.kind == TRANSFORM_HOUR) {
        value_format(&text, &(Type){.kind = TYPE_DATE},
                     value_integer(floor_divide(value.integer, 24)));
        buffer_printf(&text, "-%02" PRId64, floor_modulo(value.integer, 24));
    } else {
        value_format(&text, transform.kind == TRANSFORM_DAY ? &(Type){.kind = TYPE_DATE} : type,
                     value);
    }
    return json_text(buffer_string(&text));
}

static json_t *share_to_json(const Metadata *metadata, const Share *share)
{
    SCOPED(arena_release) Arena scratch = {0};
    const PartitionSpec *spec = metadata_spec(metadata, share->first->spec_id);
    const Type type = metadata_partition_type(metadata, spec, &scratch);
    json_t *json = json_object(), *values = json_object();
    for (size_t i = 0; i < spec->fields.count; i++)
        json_put(values, spec->fields.items[i].name,
                 value_to_json(spec->fields.items[i].transform, &type.fields[i].type,
                               share->first->partition[i]));
    json_put(json, "partition", values);
    json_put_int(json, "spec-id", spec->id);
    json_put_int(json, "data-files", share->totals.data_files);
    json_put_int(json, "records", share->totals.records);
    json_put_int(json, "bytes", share->totals.size);
    return json;
}

Status get_layout(Request *request, Error *err)
{
    const TableView *view;
    int64_t limit = PARTITIONS_DEFAULT;
    TRY(check_query(request, KNOWN(VIEW_PARAMETERS, "limit"), false, err));
    TRY(api_query_int(request, "limit", 0, INT64_MAX, &limit, err));
    TRY(open_view(request, &view, err));
    const FileList files = fileset_data_files(view->files, &request->arena);
    const Shares shares = share_out(files, &request->arena);

    json_t *reply = json_object(), *partitions = json_array();
    for (size_t i = 0; i < MIN(shares.count, (size_t)limit); i++)
        json_array_append_new(partitions, share_to_json(view->metadata, shares.items[i]));
    json_put(reply, "snapshot-id", snapshot_id_to_json(snapshot_id_of(view->snapshot)));
    json_put(reply, "file-sizes", sizes_to_json(files));
    json_put_int(reply, "partition-count", (int64_t)shares.count);
    json_put(reply, "partitions", partitions);
    reply_json(request, 200, reply);
    return OK;
}
