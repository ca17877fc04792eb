// Finds the rows that equality deletes on a table's key remove, by the record index.
#pragma once
#include "storage/column/rowset.h"
#include "storage/index/index.h"

bool deletes_are_on_key(const Schema *schema, const ContentFile *deletes);

// `deletes` are such files of the view. *out, in `arena`, maps a data file's path to a RowSet,
// which leaves out rows that position deletes already remove. A null in a key is ERR_UNSUPPORTED.
MUST_USE Status keyed_deletes_find(Indexes *indexes, const TableView *view, FileList deletes,
                                   const atomic_bool *cancel, Arena *arena, Map *out, Error *err);
