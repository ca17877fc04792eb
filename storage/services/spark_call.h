// The statement by which Spark rewrites one partition: Iceberg's procedure rewrite_data_files.
// Names and values are quoted, and escaped so that the statement is ASCII with no quote, `;` or `$`
// of theirs in it. Spark must run with SPARK_CALL_SETTINGS.
#pragma once
#include "storage/write/ordering.h"

#define SPARK_CALL_SETTINGS                                                                        \
    "spark.sql.variable.substitute=false", "spark.sql.parser.escapedStringLiterals=false"

typedef struct SparkCall {
    Strings name; // Spark's catalog, the namespace's levels and the table.
    const Metadata *metadata;
    const ContentFile *member; // Of the partition, in the table's current spec.
    const Ordering *ordering;  // Or NULL.
} SparkCall;

// It lives in `arena`. NULL if Spark cannot be told the partition exactly.
const char *spark_call_sql(const SparkCall *call, Arena *arena);
