#include "storage/iceberg/paimon_owner.h"

#include "base/text.h"
#include "storage/store/location.h"

#define UUID_TEXT_SIZE 36

// The id is the sequence number, and the list is snap-COUNT-UUID.avro.
bool paimon_wrote(const Snapshot *snapshot)
{
    if (!snapshot || snapshot->id != snapshot->sequence_number || !snapshot->manifest_list)
        return false;
    const char *name = location_last_step(snapshot->manifest_list);
    if (!text_starts_with(name, "snap-"))
        return false;
    const char *count = name + strlen("snap-"), *dash = count + strspn(count, "0123456789");
    uint8_t uuid[16];
    return dash > count && *dash == '-' && strlen(dash + 1) > UUID_TEXT_SIZE &&
           uuid_decode(bytes_at(dash + 1, UUID_TEXT_SIZE), uuid) &&
           text_equal(dash + 1 + UUID_TEXT_SIZE, ".avro");
}

bool paimon_owns(const Metadata *metadata)
{
    return paimon_wrote(metadata_head(metadata, MAIN_BRANCH));
}

Status paimon_check_change(const Metadata *before, const Metadata *after, Error *err)
{
    if (!paimon_owns(before))
        return OK;
    // Each of its commits brings a snapshot.
    const Snapshot *head = metadata_head(after, MAIN_BRANCH);
    if (paimon_wrote(head) && !metadata_snapshot(before, head->id))
        return OK;
    if (head && head->id == metadata_head(before, MAIN_BRANCH)->id &&
        after->last_sequence_number == before->last_sequence_number &&
        after->snapshots.count == before->snapshots.count &&
        after->schemas.count == before->schemas.count && after->schema->id == before->schema->id &&
        after->spec->id == before->spec->id)
        return OK;
    return FAIL(err, ERR_INVALID,
                "Cannot change the snapshots, schema or partitioning: " PAIMON_OWNS);
}
