#include "storage/scan/view.h"

Status view_open(const Storage *storage, const Metadata *metadata, const Snapshot *snapshot,
                 Arena *arena, TableView *out, Error *err)
{
    *out = (TableView){.storage = *storage,
                       .metadata = shared_hold(metadata, arena),
                       .snapshot = snapshot,
                       .schema = metadata->schema};
    const char *mapping_json = properties_get(&metadata->properties, NAME_MAPPING_PROPERTY);
    if (mapping_json) {
        NameMapping *mapping = ARENA_NEW(arena, NameMapping);
        TRY_WITH(name_mapping_parse(mapping_json, arena, mapping, err), err, "property %s",
                 NAME_MAPPING_PROPERTY);
        out->mapping = mapping;
    }
    return fileset_load(storage, metadata, snapshot, arena, &out->files, err);
}

Status view_open_near(const TableView *near, const Snapshot *snapshot, Arena *arena, TableView *out,
                      Error *err)
{
    *out = *near;
    out->snapshot = snapshot;
    if (snapshot != near->snapshot)
        return fileset_read(near->storage.store, near->metadata, snapshot, near->files, arena,
                            &out->files, err);
    shared_hold(near->files, arena);
    return OK;
}
