// Tells whether small row groups would shrink enough to be worth encoding again, which costs many
// times what copying them does. It encodes one group from each program that wrote some, in memory,
// and takes the others to be like it.
#pragma once
#include "storage/scan/file_scan.h"
#include "storage/write/output.h"

typedef struct CopyVerdict {
    const char *created_by;
    bool shrinks;
} CopyVerdict;

// It borrows its first four members, and starts with no verdict.
typedef struct CopyTrials {
    const Output *output;
    const TableView *view;
    const Type *type;
    Arena *arena;
    VEC(CopyVerdict) verdicts;
} CopyTrials;

// `scan` is of a Parquet file, and is not moved. Only reading it can fail.
MUST_USE Status copy_trials_judge(CopyTrials *trials, const FileScan *scan, ParquetGroup group,
                                  bool *out_shrinks, Error *err);
