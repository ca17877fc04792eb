#include "storage/formats/delta_log.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/column/column_json.h"
#include "storage/formats/source.h"
#include "storage/parquet/reader.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define VERSION_DIGITS 20
#define PART_DIGITS 10
#define CHECKPOINT_WORD ".checkpoint."
#define CHECKPOINT_BATCH 1024

Status delta_locate(const char *folder, const char *uri, Arena *arena, const char **out, Error *err)
{
    SCOPED(buffer_free) Buffer plain = {0};
    if (!percent_decode(bytes_of(uri), false, &plain) || !plain.size ||
        strlen(buffer_string(&plain)) != plain.size || !utf8_valid(buffer_bytes(&plain)))
        return FAIL(err, ERR_CORRUPT, "\"%.300s\" is not a URI", uri);
    const char *path = arena_string(arena, buffer_bytes(&plain));
    const bool is_absolute = uri[0] == '/' || text_starts_with(uri + strcspn(uri, ":/="), ":/");
    *out = location_canonical(is_absolute ? path : location_join(folder, path, arena), arena);
    return OK;
}

// ---- Which files to read ----

typedef struct Checkpoint {
    DeltaEntry entry;
    int64_t part_count;
} Checkpoint;

typedef struct Listing {
    const char *folder;
    Arena *arena;
    DeltaEntries commits;
    Map checkpoints; // By what the names of one's parts share.
} Listing;

static bool read_digits(const char *text, size_t count, int64_t *out)
{
    return strspn(text, "0123456789") == count && text_to_int64(bytes_at(text, count), out);
}

int64_t delta_log_version(const char *name)
{
    int64_t version;
    return !strchr(name, '/') && read_digits(name, VERSION_DIGITS, &version) && version < INT64_MAX
               ? version
               : -1;
}

static void add_checkpoint(Listing *listing, int64_t version, const char *name, ObjectInfo part)
{
    const char *tail = name + VERSION_DIGITS + strlen(CHECKPOINT_WORD);
    int64_t number, part_count = 1;
    if (read_digits(tail, PART_DIGITS, &number) && tail[PART_DIGITS] == '.' &&
        read_digits(tail + PART_DIGITS + 1, PART_DIGITS, &part_count))
        name = arena_printf(listing->arena, "%" PRId64 "/%" PRId64, version, part_count);
    MapEntry *found = map_entry(&listing->checkpoints, bytes_of(name), listing->arena);
    if (!found->value)
        found->value = ARENA_NEW(listing->arena, Checkpoint);
    Checkpoint *checkpoint = found->value;
    checkpoint->entry.version = version;
    checkpoint->part_count = part_count;
    VEC_PUSH(listing->arena, checkpoint->entry.parts, part);
}

static Status add_object(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Listing *listing = context;
    ObjectInfo part = *object;
    part.location = arena_strdup(listing->arena, object->location);
    const char *name = part.location + strlen(listing->folder) + 1;
    DeltaEntry commit = {.version = delta_log_version(name)};
    if (commit.version < 0)
        return OK;
    if (text_equal(name + VERSION_DIGITS, ".json")) {
        VEC_PUSH(listing->arena, commit.parts, part);
        VEC_PUSH(listing->arena, listing->commits, commit);
    } else if (part.size && text_starts_with(name + VERSION_DIGITS, CHECKPOINT_WORD) &&
               (text_ends_with(name, ".parquet") || text_ends_with(name, ".json"))) {
        add_checkpoint(listing, commit.version, name, part);
    }
    return OK;
}

static int by_version(const void *a, const void *b)
{
    const int64_t x = ((const DeltaEntry *)a)->version, y = ((const DeltaEntry *)b)->version;
    return (x > y) - (x < y);
}

// What holds a whole state, ascending.
static DeltaEntries bases_of(const Listing *listing)
{
    DeltaEntries bases = {0};
    if (listing->commits.count && listing->commits.items[0].version == 0)
        VEC_PUSH(listing->arena, bases, listing->commits.items[0]);
    for (size_t i = 0; i < listing->checkpoints.entries.count; i++) {
        const Checkpoint *checkpoint = listing->checkpoints.entries.items[i].value;
        if ((int64_t)checkpoint->entry.parts.count == checkpoint->part_count)
            VEC_PUSH(listing->arena, bases, checkpoint->entry);
    }
    VEC_SORT(bases, by_version);
    return bases;
}

Status delta_log_list(Store *store, const char *table, int64_t known, int64_t count, Arena *arena,
                      DeltaEntries *out, Error *err)
{
    Listing listing = {.folder = location_join(table, DELTA_LOG_FOLDER, arena), .arena = arena};
    TRY(store_list(store, listing.folder, add_object, &listing, err));
    VEC_SORT(listing.commits, by_version);
    const DeltaEntries commits = listing.commits, bases = bases_of(&listing);
    if (!commits.count && !bases.count)
        return FAIL(err, ERR_INVALID, "%s is no Delta table: its _delta_log has no commit", table);
    const int64_t newest = MAX(commits.count ? commits.items[commits.count - 1].version : 0,
                               bases.count ? bases.items[bases.count - 1].version : 0);
    int64_t missing = newest;
    for (size_t i = commits.count; i && commits.items[i - 1].version == missing; i--)
        missing--;
    const DeltaEntry *base = NULL;
    for (size_t i = 0; i < bases.count; i++) {
        const int64_t version = bases.items[i].version;
        if (version >= missing && (!base || version <= MAX(known, newest - count + 1)))
            base = &bases.items[i];
    }
    if (!base)
        return FAIL(err, ERR_CORRUPT,
                    "%s has a gap: version %" PRId64 " is missing, and no checkpoint covers it",
                    listing.folder, missing);
    *out = (DeltaEntries){0};
    VEC_PUSH(arena, *out, *base);
    for (size_t i = 0; i < commits.count; i++)
        if (commits.items[i].version > base->version)
            VEC_PUSH(arena, *out, commits.items[i]);
    return OK;
}

// ---- Their actions ----

typedef struct Reading {
    Store *store;
    const char *sidecars; // Their folder; NULL within one.
    const Type *columns;
    DeltaVisitor visit;
    void *context;
} Reading;

static Status read_parquet(const Reading *reading, const ObjectInfo *part, Error *err);

// Iceberg's JSON has a map as two arrays, and a commit has it as an object.
static void fold_map(json_t *holder, const char *member)
{
    const json_t *map = json_member(holder, member), *keys = json_member(map, "keys");
    if (!keys)
        return;
    json_t *object = json_object();
    for (size_t i = 0; i < json_array_size(keys); i++)
        json_put(object, json_string_value(json_array_get(keys, i)),
                 json_incref(json_array_get(json_member(map, "values"), i)));
    json_put(holder, member, object);
}

static Status take_action(const Reading *reading, Bytes text, bool is_row, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *action;
    TRY(json_parse(text, &scratch, &action, err));
    if (!json_is_object(action))
        return FAIL(err, ERR_CORRUPT, "an action is not a JSON object");
    if (is_row) {
        fold_map(json_member(action, "add"), "partitionValues");
        fold_map(json_member(action, "metaData"), "configuration");
    }
    const json_t *sidecar = json_member(action, "sidecar");
    if (!sidecar || !reading->sidecars)
        return reading->visit(reading->context, action, err);
    const Reading inner = {reading->store, NULL, reading->columns, reading->visit,
                           reading->context};
    const char *uri;
    ObjectInfo part;
    TRY(json_need_string(sidecar, "path", &uri, err));
    TRY(json_need_int64(sidecar, "sizeInBytes", &part.size, err));
    TRY(delta_locate(reading->sidecars, uri, &scratch, &part.location, err));
    return read_parquet(&inner, &part, err);
}

// clang-format off
#define COLUMN(called, of) {.name = (called), .type = {.kind = TYPE_##of}}
#define NESTED(called, of, members) \
    {.name = (called), .type = {.kind = TYPE_##of, .fields = (members), .field_count = COUNT_OF(members)}}

// The columns of a checkpoint that matter. Its tombstones do not.
static const Field texts[] = {COLUMN("element", STRING)};
static const Field pairs[] = {{.name = "key", .required = true, .type = {.kind = TYPE_STRING}},
                              COLUMN("value", STRING)};
static const Field vector[] = {COLUMN("storageType", STRING), COLUMN("pathOrInlineDv", STRING),
                               COLUMN("offset", LONG), COLUMN("sizeInBytes", LONG),
                               COLUMN("cardinality", LONG)};
static const Field add[] = {COLUMN("path", STRING), NESTED("partitionValues", MAP, pairs),
                            COLUMN("size", LONG), NESTED("deletionVector", STRUCT, vector)};
static const Field format[] = {COLUMN("provider", STRING)};
static const Field metadata[] = {COLUMN("id", STRING), NESTED("format", STRUCT, format),
                                 COLUMN("schemaString", STRING),
                                 NESTED("partitionColumns", LIST, texts),
                                 NESTED("configuration", MAP, pairs)};
static const Field protocol[] = {COLUMN("minReaderVersion", LONG),
                                 NESTED("readerFeatures", LIST, texts)};
static const Field sidecar[] = {COLUMN("path", STRING), COLUMN("sizeInBytes", LONG)};
static const Field actions[] = {NESTED("add", STRUCT, add), NESTED("metaData", STRUCT, metadata),
                                NESTED("protocol", STRUCT, protocol),
                                NESTED("sidecar", STRUCT, sidecar)};
static const Field checkpoint = NESTED("", STRUCT, actions);
// clang-format on

static Status read_parquet(const Reading *reading, const ObjectInfo *part, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer text = {0};
    const Projection projection = {.type = reading->columns, .by_name = true};
    const ParquetFile *file;
    ParquetReader *reader;
    TRY(parquet_open(reading->store, part->location, part->size, &scratch, &file, err));
    TRY(parquet_reader_open(reading->store, file, &projection, &scratch, &reader, err));
    Column *batch = column_in(&scratch, projection.type);
    for (size_t rows = 1; rows; column_clear(batch)) {
        TRY(parquet_read(reader, CHECKPOINT_BATCH, batch, &rows, err));
        for (size_t i = 0; i < rows; i++, text.size = 0) {
            column_write_json(&text, batch, i);
            TRY_WITH(take_action(reading, buffer_bytes(&text), true, err), err, "%s",
                     part->location);
        }
    }
    return OK;
}

static Status read_lines(const Reading *reading, const ObjectInfo *part, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Bytes text;
    TRY(source_get(reading->store, part->location, &scratch, &text, err));
    if (!text.size)
        return FAIL(err, ERR_CORRUPT, "%s is empty", part->location);
    for (size_t at = 0, number = 1; at < text.size; number++) {
        const uint8_t *end = memchr(text.data + at, '\n', text.size - at);
        const Bytes line =
            bytes_at(text.data + at, (end ? (size_t)(end - text.data) : text.size) - at);
        if (line.size && !bytes_equal(line, bytes_of("\r")))
            TRY_WITH(take_action(reading, line, false, err), err, "%s, line %zu", part->location,
                     number);
        at += line.size + 1;
    }
    return OK;
}

Status delta_log_visit(Store *store, const char *table, const DeltaEntry *entry, DeltaVisitor visit,
                       void *context, Error *err)
{
    return delta_log_visit_as(store, table, entry, &checkpoint.type, visit, context, err);
}

Status delta_log_visit_as(Store *store, const char *table, const DeltaEntry *entry,
                          const Type *columns, DeltaVisitor visit, void *context, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Reading reading = {store, location_join(table, DELTA_LOG_FOLDER "/_sidecars", &scratch),
                             columns, visit, context};
    for (size_t i = 0; i < entry->parts.count; i++) {
        const ObjectInfo *part = &entry->parts.items[i];
        TRY(text_ends_with(part->location, ".json") ? read_lines(&reading, part, err)
                                                    : read_parquet(&reading, part, err));
    }
    return OK;
}
