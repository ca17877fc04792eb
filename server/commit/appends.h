// When an append may be rebased over other writers (frazil.commit.rebase=appends). Every refusal is
// ERR_CONFLICT. Only server/commit uses this.
#pragma once
#include "server/commit/interval.h"

// Refuses a snapshot that is no plain append in the table's present layout, and one from a writer
// that counts on a conflict to write exactly once.
MUST_USE Status appends_check_snapshot(const Metadata *metadata, const Interval *interval,
                                       const Snapshot *sent, FileList added, FileList removed,
                                       Error *err);

// Refuses the files if one of their keys was inserted, updated or deleted during the interval, or
// if that cannot be told by `deadline_ms` on the steady clock. It reads their key columns.
MUST_USE Status appends_check_keys(Indexes *indexes, const TableView *head,
                                   const Interval *interval, FileList files, int64_t deadline_ms,
                                   Error *err);

// The part of the first that needs only the files: they add rows, and remove none.
MUST_USE Status appends_check_files(FileList added, FileList removed, Error *err);

// For a merge, where the steps between may have expired: refuses the files if either view has a row
// with one of their keys, or the head has gained a tombstone for one.
MUST_USE Status appends_check_absent(Indexes *indexes, const TableView *head, const TableView *base,
                                     FileList files, Error *err);
