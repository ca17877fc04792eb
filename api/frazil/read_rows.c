// The routes that read rows: by their keys, by an indexed column, and all of them.
#include "api/frazil/handlers.h"
#include "api/frazil/parquet_reply.h"
#include "api/frazil/reading.h"
#include "storage/column/column_json.h"
#include "storage/index/secondary.h"
#include "storage/scan/table_scan.h"

#include <inttypes.h>

#define MATCHES_BUDGET ((size_t)256 << 20)

static void name_snapshot(Request *request, const TableView *view)
{
    if (view->snapshot)
        reply_header(request, "Frazil-Snapshot-Id",
                     arena_printf(&request->arena, "%" PRId64, view->snapshot->id));
}

// Both give the same rows, each in its form.
static Status stream_reply(Request *request, const TableView *view, ReplyStream lines, RowPull pull,
                           void *context, Error *err)
{
    bool is_parquet;
    TRY(wants_parquet(request, &is_parquet, err));
    if (is_parquet) {
        TRY(reply_with_parquet(request, &view->schema->type, pull, context, err));
    } else {
        reply_start(request, 200, NDJSON_MEDIA_TYPE);
        reply_stream(request, lines, context);
    }
    name_snapshot(request, view);
    return OK;
}

typedef struct Lookup {
    Indexes *indexes;
    TableView view;
    KeySpec key;
    RowTarget target;
    RowSource *source;
    bool locations;
    bool by_column; // So a value is answered by all its rows, or by none.
    Arena batch_arena;
    RowAddress *addresses; // Of the batch's keys that are not answered yet.
    size_t address_count, fetch_pace;
} Lookup;

static Status open_lookup(Request *request, Lookup **out, Error *err)
{
    const TableView *view;
    TRY(open_view(request, &view, err));
    Lookup *lookup = *out = ARENA_NEW(&request->arena, Lookup);
    lookup->indexes = api_server(request)->workshop.indexes;
    lookup->view = *view;
    arena_tie(&lookup->batch_arena, &request->arena);
    lookup->batch_arena.budget = MATCHES_BUDGET;
    const char *column = request_query(request, "by");
    lookup->by_column = column;
    if (column)
        TRY(index_view_of(view, column, &request->arena, &lookup->view, err));
    else if (!view->schema->key_ids.count) // The past may be from before the table had its key.
        lookup->view.schema = view->metadata->schema;
    TRY(api_query_bool(request, "locations", &lookup->locations, err));
    return key_spec_of_view(&lookup->view, &request->arena, &lookup->key, err);
}

// Where other writers left a key twice, the newest row answers.
static Status find_rows(Lookup *lookup, const Column *keys, Error *err)
{
    Arena *arena = &lookup->batch_arena;
    arena_release(arena);
    KeyHash *hashes = ARENA_ARRAY(arena, KeyHash, keys->count);
    key_hash_rows(&lookup->key, keys, hashes);
    IndexMatches matches;
    TRY(index_find(lookup->indexes, &lookup->view, hashes, keys->count, arena, &matches, err));
    lookup->address_count = lookup->by_column ? matches.count : keys->count;
    lookup->addresses = ARENA_ARRAY(arena, RowAddress, lookup->address_count);
    for (size_t i = matches.count; i-- > 0;)
        lookup->addresses[lookup->by_column ? i : matches.items[i].key] =
            (RowAddress){matches.items[i].file, matches.items[i].position};
    return OK;
}

static void write_locations(Buffer *out, const RowAddress *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!addresses[i].file) {
            buffer_append_text(out, "null\n");
            continue;
        }
        buffer_append_text(out, "{\"file\":");
        json_write_string(out, bytes_of(addresses[i].file->path));
        buffer_printf(out, ",\"position\":%" PRId64 "}\n", addresses[i].position);
    }
}

// Reads the rows of some of the keys that wait, and of at least one.
static Status fetch_answers(Lookup *lookup, Column *out, Error *err)
{
    TRY(rows_fetch_some(&lookup->view, lookup->addresses, lookup->address_count,
                        &lookup->fetch_pace, out, err));
    lookup->addresses += out->count;
    lookup->address_count -= out->count;
    return OK;
}

static Status write_answers(Lookup *lookup, Buffer *out, Error *err)
{
    if (lookup->locations) {
        write_locations(out, lookup->addresses, lookup->address_count);
        lookup->address_count = 0;
        return OK;
    }
    SCOPED(column_free) Column rows = column_of(&lookup->view.schema->type);
    TRY(fetch_answers(lookup, &rows, err));
    write_lines(out, &rows);
    return OK;
}

// Leaves keys waiting, unless all are answered.
static Status find_more(Lookup *lookup, Error *err)
{
    while (!lookup->address_count && lookup->source) {
        RowBatch keys;
        TRY(row_source_read(lookup->source, &keys, err));
        if (!keys.rows->count)
            return OK;
        TRY(find_rows(lookup, keys.rows, err));
    }
    return OK;
}

static Status stream_lookup(void *context, Buffer *out, Error *err)
{
    Lookup *lookup = context;
    TRY(find_more(lookup, err));
    return lookup->address_count ? write_answers(lookup, out, err) : OK;
}

static Status pull_lookup(void *context, Arena *arena, Column *out, Error *err)
{
    Lookup *lookup = context;
    if (lookup->locations)
        return FAIL(err, ERR_INVALID, "locations come only as NDJSON");
    Column *rows = column_in(arena, &lookup->view.schema->type);
    TRY(find_more(lookup, err));
    if (lookup->address_count)
        TRY(fetch_answers(lookup, rows, err));
    *out = *rows;
    return OK;
}

static void end_structs(Column *column)
{
    for (size_t i = 0; i < column->type->field_count; i++)
        end_structs(&column->children[i]);
    if (column->type->kind == TYPE_STRUCT)
        column_end_slot(column);
}

static Status parse_key(Request *request, const KeySpec *key, const char *const *parts, Column *out,
                        Error *err)
{
    for (size_t i = 0; i < key->fields.count; i++) {
        const Field *field = key->fields.items[i];
        Value value;
        TRY_WITH(row_value_parse(&field->type, bytes_of(parts[i]), body_options(request),
                                 &request->arena, &value, err),
                 err, "key column %s", field->name);
        if (value.kind == VALUE_NULL)
            return FAIL(err, ERR_INVALID, "key column %s cannot be null", field->name);
        column_append((Column *)column_find(out, field->id), value);
    }
    end_structs(out);
    return OK;
}

static Status key_from_path(Request *request, const KeySpec *key, Column *out, Error *err)
{
    const Strings parts = request_parameter_parts(request, "key");
    if (parts.count != key->fields.count) {
        SCOPED(buffer_free) Buffer form = {0};
        for (size_t i = 0; i < key->fields.count; i++)
            buffer_printf(&form, "/{%s}", key->fields.items[i]->name);
        return FAIL(err, ERR_INVALID,
                    "This table's rows are at rows%s, with a slash in a value as %%2F",
                    buffer_string(&form));
    }
    return parse_key(request, key, parts.items, out, err);
}

Status get_row(Request *request, Error *err)
{
    Lookup *lookup;
    TRY(check_query(request, KNOWN(VIEW_PARAMETERS, "locations"), true, err));
    TRY(open_lookup(request, &lookup, err));
    Column *key = column_in(&request->arena, &lookup->key.type);
    TRY(key_from_path(request, &lookup->key, key, err));
    TRY(find_rows(lookup, key, err));

    SCOPED(buffer_free) Buffer text = {0};
    if (!lookup->addresses->file) {
        column_write_json(&text, key, 0);
        return FAIL(err, ERR_NO_ROW, "No row has the key %.*s", BYTES_SHOWN(buffer_bytes(&text)));
    }
    bool is_parquet;
    TRY(wants_parquet(request, &is_parquet, err));
    if (is_parquet)
        return stream_reply(request, &lookup->view, NULL, pull_lookup, lookup, err);
    TRY(write_answers(lookup, &text, err));
    reply_start(request, 200, JSON_MEDIA_TYPE);
    name_snapshot(request, &lookup->view);
    reply_add(request, buffer_move(&text, &request->arena));
    return OK;
}

Status lookup_rows(Request *request, Error *err)
{
    Lookup *lookup;
    TRY(check_query(request, KNOWN(VIEW_PARAMETERS, "locations", "by"), true, err));
    TRY(open_lookup(request, &lookup, err));
    TRY(row_source_open(request->spool, body_options(request), &request->arena, &lookup->source,
                        err));
    lookup->target = (RowTarget){.type = &lookup->key.type,
                                 .key_ids = lookup->view.schema->key_ids.items,
                                 .key_count = lookup->view.schema->key_ids.count,
                                 .sparse = true,
                                 .ignores_others = true};
    if (lookup->by_column) {
        lookup->target.key_ids = &lookup->key.fields.items[0]->id;
        lookup->target.key_count = 1;
    }
    // Every key is checked first, since a reply that has begun can no longer be a 400.
    TRY(row_source_start(lookup->source, &lookup->target, err));
    RowBatch keys;
    do
        TRY(row_source_read(lookup->source, &keys, err));
    while (keys.rows->count);
    TRY(row_source_start(lookup->source, &lookup->target, err));
    return stream_reply(request, &lookup->view, stream_lookup, pull_lookup, lookup, err);
}

typedef struct Listing {
    TableScan *scan;
    int64_t left;
} Listing;

static Status pull_rows(void *context, Arena *arena, Column *out, Error *err)
{
    (void)arena;
    Listing *listing = context;
    if (!listing->left)
        return OK;
    const Column *rows;
    TRY(table_scan_read(listing->scan, (size_t)MIN(listing->left, BATCH_ROWS), &rows, err));
    listing->left -= (int64_t)rows->count;
    *out = *rows;
    return OK;
}

static Status stream_rows(void *listing, Buffer *out, Error *err)
{
    Column rows = {0};
    TRY(pull_rows(listing, NULL, &rows, err));
    write_lines(out, &rows);
    return OK;
}

static Status list_by_column(Request *request, int64_t limit, Error *err)
{
    const char *value = request_query(request, "value");
    if (!value || !request_query(request, "by"))
        return FAIL(err, ERR_INVALID, "by and value go together: by=COLUMN&value=VALUE");
    Lookup *lookup;
    TRY(open_lookup(request, &lookup, err));
    Column *key = column_in(&request->arena, &lookup->key.type);
    TRY(parse_key(request, &lookup->key, &value, key, err));
    TRY(find_rows(lookup, key, err));
    lookup->address_count = MIN(lookup->address_count, (size_t)limit);
    return stream_reply(request, &lookup->view, stream_lookup, pull_lookup, lookup, err);
}

Status list_rows(Request *request, Error *err)
{
    const TableView *view;
    Listing *listing = ARENA_NEW(&request->arena, Listing);
    listing->left = INT64_MAX;
    TRY(check_query(request, KNOWN(VIEW_PARAMETERS, "limit", "by", "value", "format"), false, err));
    TRY(api_query_int(request, "limit", 0, INT64_MAX, &listing->left, err));
    if (request_query(request, "by") || request_query(request, "value"))
        return list_by_column(request, listing->left, err);
    TRY(open_view(request, &view, err));
    listing->scan = table_scan_open(view, &view->schema->type, &request->arena);
    return stream_reply(request, view, stream_rows, pull_rows, listing, err);
}
