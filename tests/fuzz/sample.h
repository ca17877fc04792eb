// A table with a column of every type, as table.json and rows.ndjson in this folder give it. Its
// specs are unpartitioned, by identity, and by the other transforms.
#pragma once
#include "storage/column/column.h"
#include "storage/write/merge_rules.h"
#include "storage/write/output.h"
#include "storage/write/tombstones.h"

#define SAMPLE_SPECS 3

typedef struct Sample {
    const Metadata *metadata;
    const Column *rows;
    Type partition_types[SAMPLE_SPECS];
    ContentFiles files[SAMPLE_SPECS]; // By spec, a data file for each row.
} Sample;

const Sample *sample(void); // Made on the first call, and never freed.
Output sample_output(Store *store);
// The tombstones of a snapshot whose side state is this one file, or none if it is NULL.
MUST_USE Status sample_tombstones(Storage storage, const char *location, Arena *arena,
                                  Tombstones **out, Error *err);
// The table with one snapshot, whose side state is this one file.
const Metadata *sample_with_state(const char *location, Arena *arena);
