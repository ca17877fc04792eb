#include "server/jobs/service.h"

#include "base/text.h"
#include "base/windows.h"
#include "server/catalog/confinement.h"
#include "server/catalog/table_versions.h"
#include "storage/iceberg/paimon_owner.h"

#define INDEXED_VERSIONS_MAX 8 // A ref with an older one indexes its files again when it is used.
#define OWN_CACHE_SIZE ((size_t)32 << 20)

#define SERVICE_ADDRESS(name) &name##_service,
const Service *const services[SERVICE_COUNT] = {EACH_SERVICE(SERVICE_ADDRESS)};

const Service *service_find(const char *name)
{
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        if (text_equal(services[i]->name, name))
            return services[i];
    }
    return NULL;
}

Status subject_load(Workshop *workshop, int64_t ref, const char *uuid, Arena *arena, Subject *out,
                    Error *err)
{
    *out = (Subject){.workshop = workshop, .arena = arena, .now_ms = clock_now_ms()};
    TRY(catalog_load_table_by_uuid(workshop->catalog, ref, uuid, arena, &out->table, err));
    Policy policy;
    const Status status = policy_load(workshop->catalog->db, &out->table, arena, &policy, err);
    out->properties = policy.properties;
    out->origins = policy.origins;
    out->settings = policy.settings;
    return status;
}

Status subject_confine(const Subject *subject, Catalog **out, Error *err)
{
    return catalog_confine(subject->workshop->catalog, subject->table.metadata->uuid,
                           subject->arena, out, err);
}

Status subject_share_index(const Subject *subject, IndexUpkeep *upkeep, Error *err)
{
    const Metadata **others = ARENA_ARRAY(subject->arena, const Metadata *, INDEXED_VERSIONS_MAX);
    upkeep->others = others;
    upkeep->only_covers = subject->table.sharing == SHARING_WITH_MAIN;
    if (!subject->table.sharing || upkeep->only_covers)
        return OK;
    return catalog_load_others(subject->workshop->catalog, &subject->table, subject->arena, others,
                               INDEXED_VERSIONS_MAX, &upkeep->other_count, err);
}

const char *subject_window(const Subject *subject)
{
    const char *own = properties_get(&subject->properties, WINDOW_PROPERTY);
    return own ? own : subject->workshop->window;
}

int64_t service_next_start(const Service *service, const Subject *subject, int64_t time_ms)
{
    if (!service->is_heavy && !service->can_wait)
        return time_ms;
    int64_t start_ms;
    Error unused; // Settings that were read have a well-formed window.
    return windows_next(subject_window(subject), time_ms, &start_ms, &unused) == OK ? start_ms
                                                                                    : NEVER_MS;
}

bool subject_is_following(const Subject *subject)
{
    return subject->settings.import_interval_ms >= 0 &&
           properties_get(&subject->table.metadata->properties, IMPORT_SOURCE_PROPERTY);
}

bool subject_has_services(const Subject *subject)
{
    if (paimon_owns(subject->table.metadata))
        return false;
    const int64_t enabled = subject->settings.services_enabled;
    return enabled == SWITCH_UNSET ? !subject->table.adopted : enabled == SWITCH_ON;
}

static void close_cache(void *cache)
{
    cache_close(cache);
}

Status run_open_view(Run *run, const Subject *subject, TableView *out, Error *err)
{
    Catalog *catalog;
    TRY(subject_confine(subject, &catalog, err));
    Storage storage = catalog->storage;
    if (run->job.requested) {
        storage.cache = cache_open(OWN_CACHE_SIZE);
        arena_defer(subject->arena, close_cache, storage.cache);
    }
    const Metadata *metadata = subject->table.metadata;
    return view_open(&storage, metadata, metadata_head(metadata, run->job.options.branch),
                     subject->arena, out, err);
}

void run_add_count(Run *run, const char *key, int64_t count)
{
    json_put_int(run->result, key, json_integer_value(json_object_get(run->result, key)) + count);
}

void run_report_progress(Run *run, int64_t done, int64_t total)
{
    atomic_store(&run->total, total);
    atomic_store(&run->done, done);
}

size_t run_memory_budget(const Run *run)
{
    return run->memory_budget;
}
