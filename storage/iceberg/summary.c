#include "storage/iceberg/summary.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct Tally {
    FileTotals totals;
    int64_t position_files, equality_files, vectors;
} Tally;

static void tally(Tally *sum, Map *partitions, const ContentFile *file, Arena *arena)
{
    file_totals_add(&sum->totals, file);
    sum->vectors += file->format == FORMAT_PUFFIN;
    sum->position_files +=
        file->content == CONTENT_POSITION_DELETES && file->format != FORMAT_PUFFIN;
    sum->equality_files += file->content == CONTENT_EQUALITY_DELETES;
    map_entry(partitions, file->partition_key, arena);
}

static void put_number(json_t *summary, const char *key, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    json_put_text(summary, key, text);
}

// A zero is left out, and so is whatever the change's own summary said.
static void put_count(json_t *summary, const char *key, int64_t count)
{
    if (count)
        put_number(summary, key, count);
    else
        json_object_del(summary, key);
}

json_t *summary_of_change(const Change *change, const FileTotals *before)
{
    SCOPED(arena_release) Arena scratch = {0};
    Tally in = {0}, out = {0};
    Map partitions = {0};
    for (size_t i = 0; i < change->added.count; i++)
        tally(&in, &partitions, &change->added.items[i], &scratch);
    for (size_t i = 0; i < change->removed.count; i++)
        tally(&out, &partitions, change->removed.items[i], &scratch);

    const struct {
        const char *added_key, *removed_key, *total_key;
        int64_t added, removed, before;
    } counts[] = {
        {"added-data-files", "deleted-data-files", "total-data-files", in.totals.data_files,
         out.totals.data_files, before->data_files},
        {"added-records", "deleted-records", "total-records", in.totals.records, out.totals.records,
         before->records},
        {"added-files-size", "removed-files-size", "total-files-size", in.totals.size,
         out.totals.size, before->size},
        {"added-delete-files", "removed-delete-files", "total-delete-files", in.totals.delete_files,
         out.totals.delete_files, before->delete_files},
        {"added-position-deletes", "removed-position-deletes", "total-position-deletes",
         in.totals.position_deletes, out.totals.position_deletes, before->position_deletes},
        {"added-equality-deletes", "removed-equality-deletes", "total-equality-deletes",
         in.totals.equality_deletes, out.totals.equality_deletes, before->equality_deletes},
        {"added-position-delete-files", "removed-position-delete-files", NULL, in.position_files,
         out.position_files, 0},
        {"added-equality-delete-files", "removed-equality-delete-files", NULL, in.equality_files,
         out.equality_files, 0},
        {"added-dvs", "removed-dvs", NULL, in.vectors, out.vectors, 0},
    };

    json_t *summary = json_object();
    json_put_text(summary, "operation", change->operation);
    json_object_update_missing_new(summary, properties_to_json(&change->summary));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        put_count(summary, counts[i].added_key, counts[i].added);
        put_count(summary, counts[i].removed_key, counts[i].removed);
        if (counts[i].total_key)
            put_number(summary, counts[i].total_key,
                       (int64_t)((Int128)counts[i].before + counts[i].added - counts[i].removed));
    }
    put_number(summary, "changed-partition-count", (int64_t)partitions.entries.count);

    // These described manifests that a rebased snapshot no longer has.
    static const char *const outdated[] = {"manifests-created", "manifests-kept",
                                           "manifests-replaced", "entries-processed"};
    for (size_t i = 0; i < COUNT_OF(outdated); i++)
        json_object_del(summary, outdated[i]);
    return summary;
}
