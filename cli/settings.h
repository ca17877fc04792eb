// The settings of `frazil serve` and `frazil worker`, and the flags that both have.
#pragma once
#include "cli/command.h"
#include "cli/front.h"

// As the flags give them.
typedef struct ServeOptions {
    ServerOptions server;
    FrontOptions front;
    const char *listen, *s3_credentials, *index_cache_mb, *workers, *job_memory, *commit_queue;
    const char *marker_delay_ms, *memory_cache_mb, *lease_seconds;
    Strings table_defaults;
    const char *token_seconds, *audit_days, *sts_seconds;
    Strings allowed_hosts;
    bool no_auth, generate_root;
} ServeOptions;

#define MEMBER(name) offsetof(ServeOptions, name)

// clang-format off
#define STORAGE_FLAGS \
    {"data-dir", "DIR", FLAG_TEXT, MEMBER(server.data_dir), "./frazil-data", \
     "Holds catalog.db, and cache/, which may be deleted while the server is down."}, \
    {"catalog-db", "URL", FLAG_TEXT, MEMBER(server.catalog_db), NULL, \
     "A SQLite file, or postgresql://... for replicas. Default: catalog.db in the data directory"}, \
    {"warehouse", "URL", FLAG_TEXT, MEMBER(server.warehouse), NULL, \
     "Where new tables go: a path, file:// or s3://. Default: warehouse/ in the data directory"}, \
    {"allow-location", "URL", FLAG_LIST, MEMBER(server.allowed_locations), NULL, \
     "Another root that tables may live under."}, \
    {"s3-endpoint", "URL", FLAG_TEXT, MEMBER(server.s3_endpoint), NULL, \
     "An S3 service other than AWS's. Clients are told of it."}, \
    {"s3-region", "REGION", FLAG_TEXT, MEMBER(server.s3_region), NULL, \
     "Default: from the usual AWS variables and files"}, \
    {"s3-credentials", "SOURCE", FLAG_TEXT, MEMBER(s3_credentials), "environment", \
     "`environment`: the usual AWS variables and files; `instance`: also the machine's role."}, \
    {"table-default", "KEY=VALUE", FLAG_LIST, MEMBER(table_defaults), NULL, \
     "A property for new tables."}, \
    {"index-cache-mb", "N", FLAG_TEXT, MEMBER(index_cache_mb), "8192", \
     "How much record index to keep in cache/. Tables in use may pass it."}, \
    {"memory-cache-mb", "N", FLAG_TEXT, MEMBER(memory_cache_mb), "128", \
     "How much metadata, and how many manifests, footers and deletes, to keep in memory."}, \
    {"marker-delay-ms", "N", FLAG_TEXT, MEMBER(marker_delay_ms), "2000", \
     "How long changes gather before their markers, from which a catalog is rebuilt, are written."}
#define SERVICE_FLAGS \
    {"workers", "N", FLAG_TEXT, MEMBER(workers), NULL, \
     "Jobs that services run at once. Default: 2 more than half the cores, from 3 to 6"}, \
    {"job-memory", "SIZE", FLAG_TEXT, MEMBER(job_memory), NULL, \
     "What jobs that rewrite files share, such as 512MB or 2GB. Default: 256MB for each"}, \
    {"service-window", "TIMES", FLAG_TEXT, MEMBER(server.service_window), "always", \
     "When scheduled rewrites and orphan sweeps may start, in UTC, such as 22:00-06:00."}, \
    {"lease-seconds", "N", FLAG_TEXT, MEMBER(lease_seconds), "15", \
     "How long this process may be silent before others take over its jobs and streams."}, \
    {"spark-sql", "PROGRAM", FLAG_TEXT, MEMBER(server.spark.program), NULL, \
     "Hand the largest rewrites to this spark-sql, or spark-submit."}, \
    {"spark-argument", "TEXT", FLAG_LIST, MEMBER(server.spark.arguments), NULL, \
     "An argument for it."}, \
    {"spark-catalog", "NAME", FLAG_TEXT, MEMBER(server.spark.catalog), "frazil", \
     "What Spark's settings call this catalog."}
#define LOG_FLAGS \
    {"log-format", "FORMAT", FLAG_TEXT, MEMBER(front.log_format), "text", "`text` or `json`."}, \
    {"log-level", "LEVEL", FLAG_TEXT, MEMBER(front.log_level), "info", \
     "The least to log: `info`, `warning` or `error`."}
// clang-format on

// Checks what those flags give, and fails with ERR_INVALID. *out borrows from both.
MUST_USE Status settings_for_server(const ServeOptions *options, Arena *arena, ServerOptions *out,
                                    Error *err);
