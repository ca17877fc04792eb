#include "server/ingest/schema_registry.h"

#include "base/clock.h"
#include "base/http_client.h"
#include "base/json.h"
#include "base/map.h"
#include "base/text.h"
#include "storage/text/encoding.h"

#include <inttypes.h>

#define ANSWER_SIZE_MAX ((size_t)4 << 20)
#define REFERENCES_MAX 64
#define SCHEMA_NOT_FOUND 40403

typedef struct Registry {
    const RegistrySettings *settings;
    HttpClient *client;
    Strings headers;
    Arena arena;
    Map known; // By id.
} Registry;

typedef struct Known {
    uint32_t id;
    const AvroType *type; // Or NULL, and why not:
    const char *fault;
} Known;

// A schema may use types that other subjects define. They are parsed as the fields of one record.
typedef struct Gathered {
    Arena *arena;
    Map paths;
    Buffer fields;
} Gathered;

static Status fetch(Registry *registry, const char *path, Arena *arena, json_t **out, Error *err)
{
    const char *url = registry->settings->url;
    const int size = (int)strlen(url) - text_ends_with(url, "/");
    const HttpCall call = {.method = "GET",
                           .url = arena_printf(arena, "%.*s%s", size, url, path),
                           .headers = registry->headers,
                           .timeouts = {5 * SECOND_MS, 5 * SECOND_MS, 10 * SECOND_MS},
                           .answer_max = ANSWER_SIZE_MAX};
    HttpAnswer answer;
    if (http_client_call(registry->client, &call, arena, &answer, err) != OK) {
        error_prefix(err, "the schema registry");
        return ERR_UNAVAILABLE;
    }
    if (json_parse(answer.body, arena, out, err) != OK)
        *out = NULL;
    if (answer.status == 404 &&
        json_integer_value(json_object_get(*out, "error_code")) == SCHEMA_NOT_FOUND)
        return FAIL(err, ERR_INVALID, "the registry has no such schema");
    if (answer.status != 200 || !json_is_string(json_object_get(*out, "schema")))
        return FAIL(err, ERR_UNAVAILABLE, "the schema registry answers %d, with no schema",
                    answer.status);
    return OK;
}

static Status gather(Registry *registry, const char *path, Gathered *gathered, Error *err)
{
    Arena *arena = gathered->arena;
    if (map_has(&gathered->paths, bytes_of(path)))
        return OK;
    if (gathered->paths.entries.count > REFERENCES_MAX)
        return FAIL(err, ERR_INVALID, "it refers to more than %d others", REFERENCES_MAX);
    map_entry(&gathered->paths, bytes_of(path), arena);
    json_t *answer, *references = NULL;
    const char *kind = "AVRO", *schema;
    TRY(fetch(registry, path, arena, &answer, err));
    TRY(json_maybe_string(answer, "schemaType", &kind, err));
    if (!text_equal(kind, "AVRO"))
        return FAIL(err, ERR_INVALID, "it is %.20s, and not Avro", kind);
    TRY(json_maybe_array(answer, "references", &references, err));
    for (size_t i = 0; i < json_array_size(references); i++) {
        const char *subject;
        int64_t version;
        TRY(json_need_string(json_array_get(references, i), "subject", &subject, err));
        TRY(json_need_int64(json_array_get(references, i), "version", &version, err));
        SCOPED(buffer_free) Buffer other = {0};
        buffer_append_text(&other, "/subjects/");
        percent_encode(&other, bytes_of(subject), "");
        buffer_printf(&other, "/versions/%" PRId64, version);
        TRY(gather(registry, arena_strdup(arena, buffer_string(&other)), gathered, err));
    }
    TRY(json_need_string(answer, "schema", &schema, err));
    buffer_printf(&gathered->fields, "%s{\"name\":\"part\",\"type\":%s}",
                  gathered->fields.size ? "," : "", schema);
    return OK;
}

static Status load(Registry *registry, uint32_t id, const AvroType **out, Error *err)
{
    Gathered gathered = {0};
    SCOPED(arena_release) Arena scratch = {0};
    gathered.arena = &scratch;
    buffer_tie(&gathered.fields, &scratch);
    TRY(gather(registry, arena_printf(&scratch, "/schemas/ids/%" PRIu32, id), &gathered, err));
    const char *text =
        arena_printf(&scratch, "{\"type\":\"record\",\"name\":\"_\",\"fields\":[%s]}",
                     buffer_string(&gathered.fields));
    const AvroType *all;
    if (avro_schema_parse(bytes_of(text), &registry->arena, &all, err) != OK)
        return ERR_INVALID;
    if (all->fields.count != gathered.paths.entries.count)
        return FAIL(err, ERR_INVALID, "it is not one Avro schema");
    *out = all->fields.items[all->fields.count - 1].type;
    return OK;
}

static Status find(void *context, uint32_t id, const AvroType **out, Error *err)
{
    Registry *registry = context;
    Known *known = map_get(&registry->known, bytes_at(&id, sizeof id));
    if (!known) {
        if (registry->arena.size > ENCODING_BYTES_MAX) // Whoever tries again opens a new one.
            return FAIL(err, ERR_UNAVAILABLE, "too many schemas are held");
        const AvroType *type = NULL;
        const Status status = load(registry, id, &type, err);
        if (status != ERR_INVALID)
            TRY(status);
        known = ARENA_NEW(&registry->arena, Known);
        *known = (Known){id, type, type ? NULL : arena_strdup(&registry->arena, err->message)};
        map_put(&registry->known, bytes_at(&known->id, sizeof id), known, &registry->arena);
    }
    *out = known->type;
    return *out ? OK : FAIL(err, ERR_INVALID, "%s", known->fault);
}

static void registry_close(void *handle)
{
    Registry *registry = handle;
    http_client_close(registry->client);
    arena_release(&registry->arena);
}

AvroSchemas schema_registry_open(const RegistrySettings *settings, Arena *arena)
{
    if (!settings->url)
        return (AvroSchemas){0};
    Registry *registry = ARENA_NEW(arena, Registry);
    *registry = (Registry){settings, .client = http_client_open(settings->ca_file)};
    arena_defer(arena, registry_close, registry);
    SCOPED(buffer_free) Buffer header = {0};
    if (settings->token) {
        buffer_printf(&header, "Authorization: Bearer %s", settings->token);
    } else if (settings->user) {
        buffer_append_text(&header, "Authorization: Basic ");
        base64_append(&header,
                      bytes_of(arena_printf(arena, "%s:%s", settings->user,
                                            settings->password ? settings->password : "")));
    }
    if (header.size)
        VEC_PUSH(arena, registry->headers, arena_strdup(arena, buffer_string(&header)));
    return (AvroSchemas){find, registry};
}
