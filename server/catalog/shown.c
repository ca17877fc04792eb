#include "server/catalog/shown.h"

#include "base/text.h"
#include "storage/iceberg/paimon_owner.h"
#include "storage/iceberg/settings.h"
#include "storage/iceberg/update.h"

const Metadata *catalog_show_table(Catalog *catalog, const Table *table, Arena *arena)
{
    static const char *const old_versions = "write.metadata.delete-after-commit.enabled";
    const Metadata *stored = table->metadata;
    if (!table->sharing && !properties_get(&stored->properties, IMPORT_SOURCE_PROPERTY) &&
        !paimon_owns(stored))
        return stored;
    const Bytes key =
        bytes_of(arena_printf(arena, "shown %lld %s", (long long)table->name.ref, stored->uuid));
    const Metadata *shown = cache_get(catalog->storage.cache, key, arena);
    if (shown && text_equal(shown->file, stored->file))
        return shown;
    Property off[] = {{"gc.enabled", "false"}, {old_versions, "false"}};
    const size_t count = properties_get(&stored->properties, old_versions) ? 2 : 1;
    shown = metadata_disguise(stored, (Properties){off, count, count}, arena);
    cache_put(catalog->storage.cache, key, shown);
    return shown;
}
