#include "storage/services/keyed_deletes.h"

#include "storage/scan/file_scan.h"

#define KEYS_AT_ONCE ((size_t)1 << 17)

typedef struct Finder {
    Indexes *indexes;
    TableView view;
    KeySpec key;
    const atomic_bool *cancel;
    Buffer hashes;  // KeyHash.
    Buffer sources; // For each, its delete file.
    Arena *arena;
    Map rows;
} Finder;

bool deletes_are_on_key(const Schema *schema, const ContentFile *deletes)
{
    if (deletes->content != CONTENT_EQUALITY_DELETES || !schema->key_ids.count ||
        deletes->equality_ids.count != schema->key_ids.count)
        return false;
    for (size_t i = 0; i < schema->key_ids.count; i++) {
        bool found = false;
        for (size_t j = 0; j < deletes->equality_ids.count; j++)
            found |= deletes->equality_ids.items[j] == schema->key_ids.items[i];
        if (!found)
            return false;
    }
    return true;
}

static Status look_up(Finder *finder, Error *err)
{
    if (finder->cancel && atomic_load(finder->cancel))
        return FAIL(err, ERR_CANCELLED, "the conversion was stopped");
    SCOPED(arena_release) Arena scratch = {0};
    IndexMatches matches = {0};
    if (finder->hashes.size)
        TRY(index_find(finder->indexes, &finder->view, (const void *)finder->hashes.data,
                       finder->hashes.size / sizeof(KeyHash), &scratch, &matches, err));
    const ContentFile *const *sources = (const void *)finder->sources.data;
    for (size_t i = 0; i < matches.count; i++) {
        const ContentFile *data = matches.items[i].file, *deletes = sources[matches.items[i].key];
        // The index spans all partitions and ages, and an equality delete does not.
        if (data->sequence_number >= deletes->sequence_number ||
            (!bytes_equal(data->partition_key, deletes->partition_key) &&
             !spec_is_unpartitioned(metadata_spec(finder->view.metadata, deletes->spec_id))))
            continue;
        MapEntry *entry = map_entry(&finder->rows, bytes_of(data->path), finder->arena);
        entry->value = entry->value ? entry->value : rowset_new(finder->arena);
        rowset_add(entry->value, matches.items[i].position);
    }
    finder->hashes.size = finder->sources.size = 0;
    return OK;
}

static Status add_keys(Finder *finder, const ContentFile *deletes, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileScan scan;
    TRY(file_scan_open(&finder->view, deletes, &finder->key.type, &scratch, &scan, err));
    Column *batch = column_in(&scratch, &finder->key.type);
    for (size_t rows;; column_clear(batch)) {
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &rows, err));
        if (!rows)
            return OK;
        key_hash_rows(&finder->key, batch,
                      (void *)buffer_extend(&finder->hashes, rows * sizeof(KeyHash)));
        for (size_t i = 0; i < rows; i++)
            buffer_append(&finder->sources, &deletes, sizeof(const ContentFile *));
        if (finder->hashes.size >= KEYS_AT_ONCE * sizeof(KeyHash))
            TRY(look_up(finder, err));
    }
}

Status keyed_deletes_find(Indexes *indexes, const TableView *view, FileList deletes,
                          const atomic_bool *cancel, Arena *arena, Map *out, Error *err)
{
    Finder finder = {.indexes = indexes, .view = *view, .cancel = cancel, .arena = arena};
    finder.view.ignores_equality_deletes = true;
    SCOPED(arena_release) Arena scratch = {0};
    buffer_tie(&finder.hashes, &scratch);
    buffer_tie(&finder.sources, &scratch);
    TRY(key_spec_of(view->metadata, view->schema, &scratch, &finder.key, err));
    for (size_t i = 0; i < deletes.count; i++)
        TRY(add_keys(&finder, deletes.items[i], err));
    TRY(look_up(&finder, err));
    *out = finder.rows;
    return OK;
}
