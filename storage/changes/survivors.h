// Where writers left a key twice, the row that came or went may not be the one that counts. Safe
// from any thread.
#pragma once
#include "storage/index/index.h"

// Turns each change whose key has a row in the view into a +U of that row, the newest if there are
// several. `ops` has a RowOp for each of `rows`, which hold the view's key.
MUST_USE Status survivors_replace(Indexes *indexes, const TableView *view, Column *rows,
                                  uint8_t *ops, Error *err);
