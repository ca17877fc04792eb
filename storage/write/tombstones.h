// For each key that was lately deleted, where the delete stands in the order of events, so that an
// older event which arrives late cannot bring the row back. They are side state: immutable files,
// merged in tiers as they are written. A Tombstones belongs to one thread at a time.
//
// A file is "FZTS", a 32-bit version, and then a zstd frame and its 64-bit XXH3. The frame holds
// the ids and kinds of the key and order-by fields, and then, ascending by key, each tombstone's
// key, order and time. Those are sort keys behind their varint lengths, and zigzag milliseconds.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/index/key.h"
#include "storage/scan/view.h"
#include "storage/write/merge_rules.h"
#include "storage/write/output.h"

typedef struct Tombstones Tombstones;

// Those of the view that have not expired and were made under the same key and order-by, unless
// `starts_empty`. *out lives in `arena`. A missing or damaged file is an error that names it.
MUST_USE Status tombstones_open(const TableView *view, const KeySpec *key, const MergeRules *rules,
                                int64_t now_ms, bool starts_empty, Arena *arena, Tombstones **out,
                                Error *err);

// *out_order is borrowed from the set. It does not see what has been added.
bool tombstones_find(const Tombstones *tombstones, Bytes key, Bytes *out_order);
void tombstones_add(Tombstones *tombstones, Bytes key, Bytes order); // In ascending order of key.

// If the set has changed, writes that and names the files in the change's summary.
MUST_USE Status tombstones_write(Tombstones *tombstones, const Output *output, Change *change,
                                 Error *err);
