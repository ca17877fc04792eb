// Where a change stands in its database's log, as text that a table keeps beside the row.
//
// Version 1 is `[origin/]part:part…kind`. Each part is 16 hex digits. The kind is `r` for a
// snapshot's read, `s` for a streamed change, and `t` for one whose transaction may have begun
// before a snapshot that does not show it. The origin names a log whose numbers are its own.
#pragma once
#include "storage/text/datum.h"

#define LOG_POSITION_COLUMN "_log_position"

// Appends the position that an event's `source` gives, or nothing if it gives none. With
// `is_flat`, `source` is a flattened record, in which those fields start with __ or __source_.
// One that cannot be read is ERR_INVALID, or the order would silently be that of arrival.
MUST_USE Status log_position_append(Buffer *out, const Datum *source, bool is_flat, bool is_read,
                                    Error *err);

// Whether the event is known to be older than the row. Either text may be empty.
bool log_position_precedes(Bytes event, Bytes row);
