// Where writers left a key twice, losing one of its rows does not delete it. Safe from any thread.
#pragma once
#include "storage/index/index.h"

// Turns each -D among the changes whose key still has a row in the view into a +U of that row, the
// newest if there are several. `ops` has a RowOp for each of `rows`, which hold the view's key.
MUST_USE Status survivors_replace_deletes(Indexes *indexes, const TableView *view, Column *rows,
                                          uint8_t *ops, Error *err);
