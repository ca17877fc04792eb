#include "server/jobs/service.h"

#include "base/text.h"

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

_Atomic int64_t *workshop_load_time(Workshop *workshop, const char *table_uuid)
{
    return &workshop->loaded_ms[map_hash(bytes_of(table_uuid)) % COUNT_OF(workshop->loaded_ms)];
}

Status subject_load(Workshop *workshop, int64_t ref, const char *uuid, Arena *arena, Subject *out,
                    Error *err)
{
    *out = (Subject){.workshop = workshop, .arena = arena, .now_ms = clock_now_ms()};
    TRY(catalog_load_table_by_uuid(workshop->catalog, ref, uuid, arena, &out->table, err));
    out->properties = out->table.metadata->properties;
    return settings_read(&out->properties, &out->settings, err);
}

bool subject_has_services(const Subject *subject)
{
    const int64_t enabled = subject->settings.services_enabled;
    return enabled == SWITCH_UNSET ? !subject->table.adopted : enabled == SWITCH_ON;
}

static void close_cache(void *cache)
{
    cache_close(cache);
}

Status run_open_view(Run *run, const Subject *subject, TableView *out, Error *err)
{
    Storage storage = run->workshop->catalog->storage;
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
