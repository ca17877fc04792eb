// Keys as the record index knows them. Immutable, and safe from any thread.
#pragma once
#include "storage/column/column.h"
#include "storage/scan/view.h"

typedef struct KeyHash {
    uint64_t high;
    uint64_t low; // 0 for a key that maps one to one into `high`.
} KeyHash;

typedef struct KeySpec {
    VEC(const Field *) fields; // Ascending by id.
    Type type;                 // The schema cut down to them.
    bool wide;                 // Hashed to 128 bits rather than mapped one to one.
    bool nullable;             // A secondary index. Its nulls get hashes that no value has.
    uint64_t seed;             // From the table's UUID.
    const char *signature;     // Equal for keys of a table that give each row the same hash.
} KeySpec;

// The key of `schema`, borrowing from it. A schema with no identifier fields is ERR_INVALID.
MUST_USE Status key_spec_of(const Metadata *metadata, const Schema *schema, Arena *arena,
                            KeySpec *out, Error *err);

// The same for the index that the view stands for.
MUST_USE Status key_spec_of_view(const TableView *view, Arena *arena, KeySpec *out, Error *err);

// The rows that have a key: all if it is `nullable`, or else those with no null in it, as rows from
// before the table had its key may. The result is `batch`, or lives in `arena`. *out_slots, in
// `arena`, says where each is in the batch.
const Column *key_rows_present(const KeySpec *key, const Column *batch, Arena *arena,
                               const uint32_t **out_slots);

// One hash a row. The batch holds the key's fields, found by id, with no nulls unless `nullable`.
void key_hash_rows(const KeySpec *key, const Column *batch, KeyHash *out);
