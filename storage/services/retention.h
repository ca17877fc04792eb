// Removes the rows whose time lies too far back.
//
// 1. A row goes when its value is before the cut-off. A date counts as its whole day, a timestamp
//    with no zone as UTC, and a null never goes.
// 2. A file goes unread only if its metrics or its partition prove that for all its rows.
// 3. Other files lose rows as the table's write mode says: by deletes, or by being rewritten.
// 4. A file that was read is not replaced if its deletes have changed by the time of the commit.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/services/screen.h"
#include "storage/write/rewrite.h"

typedef struct RetentionRule {
    const Field *column;
    int64_t max_age_ms;
    bool is_nested, was_retyped; // Of the column. Each makes a file's entry prove less.
} RetentionRule;

// *out borrows from the metadata. A column that is missing or holds no time is ERR_INVALID.
MUST_USE Status retention_rule_of(const Metadata *metadata, const char *column, int64_t max_age_ms,
                                  RetentionRule *out, Error *err);

// From when on a file's first row is too old, and its last, as far as its entry tells: INT64_MIN
// for a first that may be, and NEVER_MS for a last that may never be.
typedef struct Lifetime {
    int64_t first_ms, last_ms;
} Lifetime;

Lifetime retention_lifetime(const RetentionRule *rule, const Metadata *metadata,
                            const ContentFile *data);

typedef struct ExpiredRows {
    const ContentFile *data;
    const RowSet *rows; // NULL when it keeps no row.
    int64_t count;      // Of a file that went unread, with rows that were already deleted.
    bool is_rewritten;
    ContentFiles outputs;
} ExpiredRows;

// Zeroed but for the first two members. It belongs to one thread at a time.
typedef struct Retention {
    RetentionRule rule;
    int64_t now_ms;
    VEC(ExpiredRows) files;
} Retention;

// Finds a file's rows that are too old and, unless `only_counts`, does any rewriting, in `arena`.
// *out_next_ms is when the first row that it keeps will be too old. A file that cannot be read is
// noted in `faults`.
MUST_USE Status retention_add_file(Retention *retention, const RewriteTools *tools,
                                   const ContentFile *data, bool only_counts, Arena *arena,
                                   Faults *faults, int64_t *out_next_ms, Error *err);

typedef struct RetentionCounts {
    int64_t rows, dropped_files, rewritten_files;
} RetentionCounts;

RetentionCounts retention_count(const Retention *retention);

// The Change for `head`, of what was found in `base`. It may write delete files, and may be empty.
// *out_made is the part of the retention that it holds.
MUST_USE Status retention_change(const Retention *retention, const TableView *base,
                                 const Output *output, const TableView *head, Arena *arena,
                                 Change *out, Retention *out_made, Error *err);
