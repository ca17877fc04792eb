#include "server/recovery/findings.h"

#include "base/text.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/store/location.h"

#include <inttypes.h>

bool is_lasting_fault(Status status)
{
    return status == ERR_NOT_FOUND || status == ERR_CORRUPT || status == ERR_UNSUPPORTED ||
           status == ERR_FORBIDDEN || status == ERR_TOO_LARGE || status == ERR_INVALID;
}

typedef struct Listing {
    Findings *findings;
    MarkerNames names;
} Listing;

static void note_metadata_file(Findings *findings, const ObjectInfo *object)
{
    Arena *arena = findings->arena;
    const char *file = object->location;
    const Bytes folder = bytes_at(file, (size_t)(location_last_step(file) - file));
    ObjectInfo *last = map_get(&findings->folders, folder);
    if (!last) {
        last = ARENA_NEW(arena, ObjectInfo);
        map_put(&findings->folders, arena_copy(arena, folder), last, arena);
    } else if (object->modified_ms < last->modified_ms ||
               (object->modified_ms == last->modified_ms && strcmp(file, last->location) < 0)) {
        return;
    }
    *last = *object;
    last->location = arena_strdup(arena, file);
}

static Status note_object(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Listing *listing = context;
    Findings *findings = listing->findings;
    MarkerName name;
    if (marker_name_parse(object->location, findings->arena, &name)) {
        VEC_PUSH(findings->arena, listing->names, name);
        map_entry(&findings->marked, bytes_of(name.subject), findings->arena);
    } else if (metadata_file_version(object->location) >= 0) {
        note_metadata_file(findings, object);
    }
    return OK;
}

static int newest_first(const void *a, const void *b)
{
    const MarkerName *x = a, *y = b;
    return x->sequence == y->sequence  ? strcmp(x->home, y->home)
           : x->sequence > y->sequence ? -1
                                       : 1;
}

static bool is_in_warehouse(const Findings *findings, MarkerName name)
{
    SCOPED(arena_release) Arena scratch = {0};
    return text_equal(name.home, marker_home(findings->catalog->warehouse, &scratch));
}

static bool is_catalogs(const Findings *findings, MarkerName name)
{
    return text_equal(name.subject, CATALOG_SUBJECT) && is_in_warehouse(findings, name);
}

static Status choose_catalog(Findings *findings, MarkerNames names, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer choices = {0};
    Map ids = {0};
    bool has_own = false;
    for (size_t i = 0; i < names.count; i++)
        has_own |= is_catalogs(findings, names.items[i]);
    for (size_t i = 0; i < names.count; i++) {
        const int64_t *id = &names.items[i].catalog_id;
        if ((has_own && !is_catalogs(findings, names.items[i])) ||
            map_has(&ids, bytes_at(id, sizeof *id)))
            continue;
        map_entry(&ids, bytes_at(id, sizeof *id), &scratch);
        size_t count = 0;
        for (size_t j = 0; j < names.count; j++)
            count += names.items[j].catalog_id == *id;
        buffer_printf(&choices, " %016" PRIx64 " (%zu markers)", (uint64_t)*id, count);
        findings->catalog_id = *id;
    }
    return ids.entries.count <= 1
               ? OK
               : FAIL(err, ERR_CONFLICT,
                      "several catalogs have markers here; choose with --catalog-id:%s",
                      buffer_string(&choices));
}

Status findings_gather(Catalog *catalog, int64_t catalog_id, Arena *arena, Findings *out,
                       Error *err)
{
    *out = (Findings){.catalog = catalog, .arena = arena, .catalog_id = catalog_id};
    Listing listing = {.findings = out};
    const Strings *roots = store_roots(catalog->storage.store);
    for (size_t i = 0; i < roots->count; i++)
        TRY(store_list(catalog->storage.store, roots->items[i], note_object, &listing, err));
    VEC_SORT(listing.names, newest_first);
    if (!catalog_id)
        TRY(choose_catalog(out, listing.names, err));
    for (size_t i = 0; i < listing.names.count; i++) {
        const MarkerName name = listing.names.items[i];
        if (name.catalog_id != out->catalog_id || name.sequence <= 0)
            continue;
        if (text_equal(name.subject, JOURNAL_SUBJECT)) {
            if (is_in_warehouse(out, name))
                out->sequence = MAX(out->sequence, name.sequence);
            continue;
        }
        MapEntry *entry = map_entry(&out->subjects, bytes_of(name.subject), arena);
        if (!entry->value)
            entry->value = ARENA_NEW(arena, MarkerNames);
        VEC_PUSH(arena, *(MarkerNames *)entry->value, name);
    }
    return OK;
}

static MarkerNames names_of(const Findings *findings, const char *subject)
{
    const MarkerNames *names = map_get(&findings->subjects, bytes_of(subject));
    return names ? *names : (MarkerNames){0};
}

Status findings_of_catalog(Findings *findings, Word *out, Error *err)
{
    const MarkerNames names = names_of(findings, CATALOG_SUBJECT);
    *out = (Word){0};
    for (size_t i = 0; i < names.count; i++) {
        if (!is_catalogs(findings, names.items[i]))
            continue;
        out->sequence = names.items[i].sequence;
        return marker_read(findings->catalog->storage.store, names.items[i], findings->arena,
                           &out->marker, err);
    }
    return OK;
}

#define REJECT(findings, ...)                                                                      \
    VEC_PUSH((findings)->arena, (findings)->rejections,                                            \
             arena_printf((findings)->arena, __VA_ARGS__))

// A folder's newest marker of a table.
typedef struct Claim {
    MarkerName name;
    Marker marker;
    const char *points_to; // The home of its location.
} Claim;

typedef VEC(Claim) Claims;

static const Claim *claim_at(Claims claims, const char *home)
{
    for (size_t i = 0; i < claims.count; i++) {
        if (text_equal(claims.items[i].name.home, home))
            return &claims.items[i];
    }
    return NULL;
}

static bool is_at_home(const Claim *claim)
{
    return text_equal(claim->name.home, claim->points_to);
}

static Status read_claims(Findings *findings, const char *uuid, Claims *out, Error *err)
{
    const MarkerNames names = names_of(findings, uuid);
    for (size_t i = 0; i < names.count; i++) {
        Claim claim = {.name = names.items[i]};
        if (claim_at(*out, claim.name.home))
            continue;
        const Status status = marker_read(findings->catalog->storage.store, claim.name,
                                          findings->arena, &claim.marker, err);
        if (is_lasting_fault(status)) {
            REJECT(findings, "%s", err->message);
            continue;
        }
        TRY(status);
        claim.points_to = marker_home(claim.marker.location, findings->arena);
        VEC_PUSH(findings->arena, *out, claim);
    }
    return OK;
}

// In a folder that is certainly the table's; or else the only one that says that it is.
static const Claim *first_claim(Findings *findings, Claims claims, const char *uuid, Strings homes)
{
    Arena *arena = findings->arena;
    for (size_t i = 0; i < claims.count; i++) {
        for (size_t j = 0; j < homes.count; j++) {
            if (text_equal(claims.items[i].name.home, homes.items[j]))
                return &claims.items[i];
        }
    }
    if (homes.count)
        return NULL;
    const Claim *found = claim_at(
        claims, marker_home(location_join(findings->catalog->warehouse, uuid, arena), arena));
    if (found)
        return found;
    for (size_t i = 0; i < claims.count; i++) {
        if (is_at_home(&claims.items[i]) && found)
            return NULL;
        found = is_at_home(&claims.items[i]) ? &claims.items[i] : found;
    }
    return found ? found : claims.items;
}

static Status bear_out(Findings *findings, const Claim *claim, Word *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Entry *entry = &claim->marker.entries.items[0];
    const Metadata *metadata;
    Status status = metadata_load(findings->catalog->storage.store, entry->metadata_file, &scratch,
                                  &metadata, err);
    if (status == OK && (!text_equal(metadata->uuid, entry->uuid) ||
                         !text_equal(marker_home(metadata->location, &scratch), claim->name.home)))
        status = FAIL(err, ERR_CORRUPT, "%s is not of the table at %s", entry->metadata_file,
                      claim->name.home);
    if (!is_lasting_fault(status))
        return status;
    out->fault = arena_strdup(findings->arena, err->message);
    return OK;
}

Status findings_of_table(Findings *findings, const char *uuid, Strings homes, Word *out, Error *err)
{
    Claims claims = {0};
    *out = (Word){0};
    TRY(read_claims(findings, uuid, &claims, err));
    const Claim *claim = first_claim(findings, claims, uuid, homes);
    for (size_t moves = 0; claim && !is_at_home(claim); moves++) {
        const Claim *next = moves < claims.count ? claim_at(claims, claim->points_to) : NULL;
        if (!next)
            REJECT(findings, "table %s has moved to %s, where no marker of it was found", uuid,
                   claim->points_to);
        claim = next;
    }
    for (size_t i = 0; i < claims.count; i++) {
        if (&claims.items[i] != claim && is_at_home(&claims.items[i]))
            REJECT(findings, "%s: another location also claims this table",
                   marker_file(claims.items[i].name, findings->arena));
    }
    if (!claim)
        return OK;
    *out = (Word){.sequence = claim->name.sequence, .marker = claim->marker};
    for (size_t i = 0; i < claims.count; i++) {
        if (&claims.items[i] == claim || !is_at_home(&claims.items[i]))
            VEC_PUSH(findings->arena, out->homes, claims.items[i].name.home);
    }
    return claim->marker.entries.count ? bear_out(findings, claim, out, err) : OK;
}
