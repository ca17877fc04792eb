// Which manifests have fragmented, and should be written again by partition.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/iceberg/settings.h"
#include "storage/scan/view.h"

// Small manifests of one spec and kind, in tiers, once the table's threshold is met. When
// `requested`, any two small ones, and large ones whose partitions interleave. The result lives in
// `arena`, and borrows from the view.
Regrouping manifest_plan(const TableView *view, const Settings *settings, bool requested,
                         Arena *arena);

bool regrouping_is_quick(const Regrouping *plan); // Enough so for a writer to wait for it.
