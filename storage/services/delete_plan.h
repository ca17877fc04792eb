// Which delete files should leave the table, once what they delete is recorded in a better form.
// It looks at manifests only.
#pragma once
#include "storage/iceberg/settings.h"
#include "storage/services/screen.h"

typedef enum DeleteGoal {
    DELETES_CONVERT, // Equality deletes, and those that apply to no data file.
    DELETES_MERGE,   // Position deletes that have piled up on a data file, and again the idle ones.
    DELETES_ALL,     // Both, down to one position delete file for a data file.
} DeleteGoal;

typedef struct DeletePlan {
    FileList retired;
    FileList needed;       // Those of them that may delete a row,
    size_t equality_files; // and how many are equality deletes.
    // Position delete files that name no one data file, and so may prove idle when they are read.
    FileList doubtful;
    SkippedFiles skipped; // Files that keep equality deletes in the table.
} DeletePlan;

// `resting` is as in Screen. The plan lives in `arena`, and borrows from the view.
DeletePlan delete_plan(const TableView *view, const Settings *settings, DeleteGoal goal,
                       const Map *resting, Arena *arena);

// As fileset_deletes_for(), less the equality deletes whose metrics rule the file out.
FileList deletes_that_may_reach(const TableView *view, const ContentFile *data, Arena *arena);

// Sets of a view's entries.
void entry_set_add(Map *set, const ContentFile *file, Arena *arena);
bool entry_set_has(const Map *set, const ContentFile *file);
