#include "server/recovery/marker.h"

#include "base/text.h"
#include "storage/store/location.h"

#include <inttypes.h>
#include <stdlib.h>

#define FORMAT_VERSION 1
#define UNPROVEN_MAX 100 // The newest. One is enough to keep the table held.
#define TABLE_BYTES_MAX ((size_t)1 << 20)
#define CATALOG_BYTES_MAX ((size_t)1 << 30)

const char *marker_home(const char *location, Arena *arena)
{
    return location_join(location_canonical(location, arena), "", arena);
}

const char *marker_file(MarkerName name, Arena *arena)
{
    return arena_printf(arena, "%s" MARKER_FOLDER "%s.%016" PRIx64 ".%019" PRId64 ".json",
                        name.home, name.subject, (uint64_t)name.catalog_id, name.sequence);
}

bool marker_name_parse(const char *file, Arena *arena, MarkerName *out)
{
    const char *step = location_last_step(file);
    const size_t before = (size_t)(step - file), folder = strlen(MARKER_FOLDER);
    if (before <= folder || !text_starts_with(step - folder - 1, "/" MARKER_FOLDER))
        return false;
    const Strings parts = text_split(step, '.', arena);
    if (parts.count != 4 || !text_to_int64(bytes_of(parts.items[2]), &out->sequence))
        return false;
    out->home = arena_string(arena, bytes_at(file, before - folder));
    out->subject = parts.items[0];
    out->catalog_id = (int64_t)strtoull(parts.items[1], NULL, 16);
    return text_equal(marker_file(*out, arena), file);
}

static Status put_entry(json_t *json, const Entry *entry, Arena *arena, Error *err)
{
    json_put_text(json, "kind", entry->key.kind);
    json_put_text(json, "namespace", entry->key.namespace);
    json_put_text(json, "name", entry->key.name);
    json_put_int(json, "created-ms", entry->created_ms);
    json_put(json, "adopted", json_boolean(entry->adopted));
    json_put_text(json, "uuid", entry->uuid);
    json_put_text(json, "metadata-file", entry->metadata_file);
    json_t *properties;
    if (!entry->properties)
        return OK;
    TRY(json_parse(bytes_of(entry->properties), arena, &properties, err));
    json_put(json, "properties", json_incref(properties));
    return OK;
}

Status marker_write(Store *store, MarkerName name, const Marker *marker, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *json = json_give(json_object(), &scratch);
    json_put_int(json, "version", FORMAT_VERSION);
    json_put_text(json, "location", marker->location);
    if (!marker->location)
        json_put(json, "entries", json_array());
    for (size_t i = 0; i < marker->entries.count; i++) {
        json_t *entry = marker->location ? json : json_object();
        if (!marker->location)
            json_array_append_new(json_member(json, "entries"), entry);
        TRY(put_entry(entry, &marker->entries.items[i], &scratch, err));
    }
    if (marker->dropped_ms) {
        json_put_int(json, "dropped-ms", marker->dropped_ms);
        json_put_int(json, "until-ms", marker->until_ms);
        json_put(json, "purge", json_boolean(marker->purge));
    }
    if (marker->refs.count)
        json_put(json, "refs", json_texts(&marker->refs));
    if (marker->unproven.count)
        json_put(json, "unproven", json_array());
    for (size_t i = 0; i < MIN(marker->unproven.count, UNPROVEN_MAX); i++) {
        const char *file = marker->unproven.items[marker->unproven.count - 1 - i];
        json_array_append_new(json_member(json, "unproven"), json_string(file));
    }
    SCOPED(buffer_free) Buffer text = {0};
    json_write(&text, json);
    const Status status =
        store_create(store, marker_file(name, &scratch), buffer_bytes(&text), err);
    return status == ERR_EXISTS ? OK : status;
}

static Status add_entry(const json_t *json, Arena *arena, Entries *entries, Error *err)
{
    Entry entry = {.key.ref = MAIN_REF, .found = true};
    TRY(json_need_string(json, "kind", &entry.key.kind, err));
    TRY(json_need_string(json, "namespace", &entry.key.namespace, err));
    TRY(json_need_string(json, "name", &entry.key.name, err));
    TRY(json_need_int64(json, "created-ms", &entry.created_ms, err));
    TRY(json_need_bool(json, "adopted", &entry.adopted, err));
    if (text_equal(entry.key.kind, ENTRY_NAMESPACE)) {
        json_t *properties;
        Buffer text = {0};
        TRY(json_need_object(json, "properties", &properties, err));
        json_write(&text, properties);
        entry.properties = (const char *)buffer_move(&text, arena).data;
    } else {
        TRY(json_need_string(json, "uuid", &entry.uuid, err));
        TRY(json_need_string(json, "metadata-file", &entry.metadata_file, err));
    }
    VEC_PUSH(arena, *entries, entry);
    return OK;
}

static Status parse_table(const json_t *json, const char *uuid, Arena *arena, Marker *out,
                          Error *err)
{
    TRY(json_need_string(json, "location", &out->location, err));
    TRY(json_maybe_int64(json, "dropped-ms", &out->dropped_ms, err));
    TRY(json_maybe_int64(json, "until-ms", &out->until_ms, err));
    TRY(json_maybe_bool(json, "purge", &out->purge, err));
    json_t *unproven = NULL;
    TRY(json_maybe_array(json, "unproven", &unproven, err));
    for (size_t i = 0; i < MIN(json_array_size(unproven), UNPROVEN_MAX); i++) {
        const char *file = json_string_value(json_array_get(unproven, i));
        if (!file)
            return FAIL(err, ERR_INVALID, "an unproven file must be a string");
        VEC_PUSH(arena, out->unproven, file);
    }
    if (out->dropped_ms && !json_member(json, "kind"))
        return OK;
    TRY(add_entry(json, arena, &out->entries, err));
    const Entry *entry = &out->entries.items[0];
    if (!text_equal(entry->key.kind, ENTRY_TABLE) || !text_equal(entry->uuid, uuid))
        return FAIL(err, ERR_INVALID, "it is not about table %s", uuid);
    return OK;
}

static Status parse(Bytes text, const char *subject, Arena *arena, Marker *out, Error *err)
{
    json_t *json, *entries;
    int64_t version;
    TRY(json_parse(text, arena, &json, err));
    TRY(json_need_int64(json, "version", &version, err));
    if (version != FORMAT_VERSION)
        return FAIL(err, ERR_UNSUPPORTED, "it has format %" PRId64 ": run a newer frazil", version);
    if (!text_equal(subject, CATALOG_SUBJECT))
        return parse_table(json, subject, arena, out, err);
    TRY(json_need_array(json, "entries", &entries, err));
    for (size_t i = 0; i < json_array_size(entries); i++)
        TRY(add_entry(json_array_get(entries, i), arena, &out->entries, err));
    const json_t *refs = json_member(json, "refs");
    for (size_t i = 0; i < json_array_size(refs); i++)
        if (json_is_string(json_array_get(refs, i)))
            VEC_PUSH(arena, out->refs, json_string_value(json_array_get(refs, i)));
    return OK;
}

Status marker_read(Store *store, MarkerName name, Arena *arena, Marker *out, Error *err)
{
    SCOPED(arena_release)
    Arena scratch = arena_with_budget(text_equal(name.subject, CATALOG_SUBJECT) ? CATALOG_BYTES_MAX
                                                                                : TABLE_BYTES_MAX);
    const char *file = marker_file(name, &scratch);
    Bytes text;
    *out = (Marker){0};
    TRY(store_get(store, file, &scratch, &text, err));
    const Status status = parse(text, name.subject, arena, out, err);
    TRY_WITH(status == ERR_INVALID ? ERR_CORRUPT : status, err, "reading %s", file);
    return OK;
}
