// Checks that a table is whole, and then lifts its hold on deletion (server/reclaim/holds.h).
// Safe from any thread.
#pragma once
#include "server/jobs/service.h"

typedef struct Doctor {
    Workshop *workshop;
    bool abandons_newer;       // Unproven metadata files are no problem: they become orphans.
    const atomic_bool *cancel; // Or NULL.
} Doctor;

typedef struct Diagnosis {
    const char *uuid;
    TableName name;
    bool is_dropped;             // Its purge was waiting for this check.
    int64_t files, indexed_rows; // That were checked.
    Strings problems;            // It passes if there are none.
    Strings notes;
    bool was_held;
} Diagnosis;

typedef VEC(Diagnosis) Diagnoses;

// Both add to *out, in `arena`. What is wrong with a table is a problem, and no failure.
MUST_USE Status doctor_check_table(const Doctor *doctor, int64_t ref, const char *uuid,
                                   Arena *arena, Diagnoses *out, Error *err);
// Every table, and every purge that is held.
MUST_USE Status doctor_check_all(const Doctor *doctor, int64_t ref, Arena *arena, Diagnoses *out,
                                 Error *err);
