// Which files a service must leave alone, and the record of those that failed it.
#pragma once
#include "storage/scan/view.h"

typedef struct SkippedFile {
    const char *path, *reason;
} SkippedFile;

typedef VEC(SkippedFile) SkippedFiles;

// The first hundred, as an array that the caller owns.
json_t *skipped_files_to_json(const SkippedFiles *files);

// It belongs to one thread at a time.
typedef struct Screen {
    const TableView *view;
    const Map *resting; // Paths that failed lately and are not to be tried yet; or NULL.
    Arena *arena;
    Map repeated;         // Paths that have more than one live entry.
    SkippedFiles skipped; // What did not pass, but for the resting files.
} Screen;

Screen screen_of(const TableView *view, const Map *resting, Arena *arena);

// Whether a data or delete file can be read faithfully, as far as its entry tells, and whether a
// data file can be removed or given deletes. `deletes` must be readable too.
bool screen_passes(Screen *screen, const ContentFile *file, FileList deletes);

// The files that a job could not read. Zero-initialised, there are none.
typedef struct Faults {
    SkippedFiles files;
    Status first; // Why the first could not; or OK.
} Faults;

// Notes the failure in `arena` and returns OK, unless it is none of the file's doing: the job was
// stopped, or the store is busy.
MUST_USE Status faults_add(Faults *faults, const ContentFile *file, Status status, Arena *arena,
                           const Error *err);

// Whether files would still be read from `head` as they were from `base`.
bool views_read_alike(const TableView *base, const TableView *head);
