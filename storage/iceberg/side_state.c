#include "storage/iceberg/side_state.h"

#include "base/random.h"
#include "base/text.h"

const char *side_state_in(const Snapshot *snapshot)
{
    const char *lines = snapshot ? properties_get(&snapshot->summary, SIDE_STATE_KEY) : NULL;
    return lines && *lines ? lines : NULL;
}

Strings side_state_named_by(const Snapshot *snapshot, Arena *arena)
{
    const char *lines = properties_get(&snapshot->summary, SIDE_STATE_KEY);
    return lines ? text_split(lines, '\n', arena) : (Strings){0};
}

Strings side_state_of(const Metadata *metadata, const Snapshot *snapshot, Arena *arena)
{
    for (size_t steps = 0; snapshot && steps < metadata->snapshots.count; steps++) {
        if (properties_get(&snapshot->summary, SIDE_STATE_KEY))
            return side_state_named_by(snapshot, arena);
        snapshot = metadata_snapshot(metadata, snapshot->parent_id);
    }
    return (Strings){0};
}

void side_state_set(Properties *summary, Strings files, Arena *arena)
{
    SCOPED(buffer_free) Buffer lines = {0};
    for (size_t i = 0; i < files.count; i++)
        buffer_printf(&lines, "%s%s", i ? "\n" : "", files.items[i]);
    properties_set(summary, SIDE_STATE_KEY, buffer_string(&lines), arena);
}

const char *side_state_location(const Metadata *metadata, const char *kind, Arena *arena)
{
    return arena_printf(arena, "%s/_frazil/state/%s.%s", metadata->location, random_uuid(arena),
                        kind);
}

bool side_state_is_kind(const char *location, const char *kind)
{
    const char *dot = strrchr(location, '.');
    return dot && text_equal(dot + 1, kind);
}
