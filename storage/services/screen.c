#include "storage/services/screen.h"

#include "base/text.h"
#include "storage/scan/file_scan.h"

json_t *skipped_files_to_json(const SkippedFiles *files)
{
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(files->count, 100); i++)
        json_array_append_new(array, json_pack("{soso}", "file", json_text(files->items[i].path),
                                               "reason", json_text(files->items[i].reason)));
    return array;
}

Screen screen_of(const TableView *view, const Map *resting, Arena *arena)
{
    Screen screen = {.view = view, .resting = resting, .arena = arena};
    SCOPED(arena_release) Arena scratch = {0};
    const FileList files = fileset_data_files(view->files, &scratch);
    Map seen = {0};
    for (size_t i = 0; i < files.count; i++) {
        MapEntry *entry = map_entry(&seen, bytes_of(files.items[i]->path), &scratch);
        if (entry->value)
            map_entry(&screen.repeated, entry->key, arena);
        entry->value = &seen;
    }
    return screen;
}

static const char *find_obstacle(const Screen *screen, const ContentFile *file, FileList deletes)
{
    if (file_scan_obstacle(file))
        return file_scan_obstacle(file);
    // Readers see its rows twice, and one entry cannot be changed without the other.
    if (map_has(&screen->repeated, bytes_of(file->path)))
        return "it is in the table more than once";
    if (spec_has_unknown_transform(metadata_spec(screen->view->metadata, file->spec_id)))
        return "its partition spec has an unknown transform";
    for (size_t i = 0; i < deletes.count; i++) {
        const char *obstacle = file_scan_obstacle(deletes.items[i]);
        if (obstacle)
            return arena_printf(screen->arena, "its delete file %s cannot be read: %s",
                                deletes.items[i]->path, obstacle);
    }
    return NULL;
}

bool screen_passes(Screen *screen, const ContentFile *file, FileList deletes)
{
    const char *obstacle = find_obstacle(screen, file, deletes);
    if (obstacle)
        VEC_PUSH(screen->arena, screen->skipped, (SkippedFile){file->path, obstacle});
    return !obstacle && !(screen->resting && map_has(screen->resting, bytes_of(file->path)));
}

Status faults_add(Faults *faults, const ContentFile *file, Status status, Arena *arena,
                  const Error *err)
{
    if (status == OK || status == ERR_CANCELLED || status == ERR_UNAVAILABLE)
        return status;
    VEC_PUSH(arena, faults->files,
             (SkippedFile){arena_strdup(arena, file->path), arena_strdup(arena, err->message)});
    if (faults->first == OK)
        faults->first = status;
    return OK;
}

bool views_read_alike(const TableView *base, const TableView *head)
{
    return base->metadata->format_version == head->metadata->format_version &&
           base->schema->id == head->schema->id &&
           text_equal(properties_get(&base->metadata->properties, NAME_MAPPING_PROPERTY),
                      properties_get(&head->metadata->properties, NAME_MAPPING_PROPERTY));
}
