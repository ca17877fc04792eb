#include "cli/settings.h"

#include "base/text.h"
#include "base/windows.h"
#include "storage/iceberg/settings.h"

#define NAME_SIGNS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

static Status add_table_default(const char *pair, Arena *arena, Properties *defaults, Error *err)
{
    const char *equals = strchr(pair, '=');
    if (!equals || equals == pair || !utf8_valid(bytes_of(pair)))
        return FAIL(err, ERR_INVALID, "expected KEY=VALUE, not \"%s\"", pair);
    const char *key = arena_string(arena, bytes_at(pair, (size_t)(equals - pair)));
    TRY(settings_check(key, equals + 1, err));
    properties_set(defaults, key, equals + 1, arena);
    int32_t version;
    return new_table_format_version(defaults, &version, err);
}

// A bare number counts megabytes.
static Status parse_memory(const char *text, size_t *out, Error *err)
{
    static const char *const units[] = {"", "M", "MB", "MiB", "G", "GB", "GiB"};
    const size_t digits = strspn(text, "0123456789");
    int64_t number;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text_is_word(bytes_of(text + digits), units[i]) &&
            text_to_int64(bytes_at(text, digits), &number) && number > 0 && number <= INT32_MAX) {
            *out = (size_t)number << (*units[i] == 'G' ? 30 : 20);
            return OK;
        }
    }
    return FAIL(err, ERR_INVALID, "--job-memory is a size such as 512MB or 2GB, not \"%s\"", text);
}

static Status job_options(const ServeOptions *options, JobLimits *out, Error *err)
{
    int64_t workers = 0;
    if (options->workers && (!text_to_int64(bytes_of(options->workers), &workers) || workers < 1 ||
                             workers > WORKERS_MAX))
        return FAIL(err, ERR_INVALID, "--workers is a number from 1 to %d, not \"%s\"", WORKERS_MAX,
                    options->workers);
    out->workers = (size_t)workers;
    TRY_WITH(windows_next(options->server.service_window, 0, &(int64_t){0}, err), err,
             "--service-window");
    return options->job_memory ? parse_memory(options->job_memory, &out->memory, err) : OK;
}

Status settings_for_server(const ServeOptions *options, Arena *arena, ServerOptions *out,
                           Error *err)
{
    *out = options->server;
    out->s3_instance_credentials = text_equal(options->s3_credentials, "instance");
    if (!out->s3_instance_credentials && !text_equal(options->s3_credentials, "environment"))
        return FAIL(err, ERR_INVALID, "--s3-credentials is environment or instance, not \"%s\"",
                    options->s3_credentials);
    int64_t megabytes;
    if (!text_to_int64(bytes_of(options->index_cache_mb), &megabytes) || megabytes < 0 ||
        megabytes > INT32_MAX)
        return FAIL(err, ERR_INVALID, "--index-cache-mb is a whole number, not \"%s\"",
                    options->index_cache_mb);
    out->index_cache_size = megabytes << 20;
    TRY(flag_number("memory-cache-mb", options->memory_cache_mb, 1, INT32_MAX, &megabytes, err));
    out->memory_cache_size = (size_t)megabytes << 20;
    TRY(flag_number("marker-delay-ms", options->marker_delay_ms, 10, HOUR_MS, &out->marker_delay_ms,
                    err));
    TRY(job_options(options, &out->job_limits, err));
    int64_t seconds;
    TRY(flag_number("lease-seconds", options->lease_seconds, 2, 3600, &seconds, err));
    out->lease_ms = seconds * SECOND_MS;
    const char *catalog = out->spark.catalog;
    if (!*catalog || catalog[strspn(catalog, NAME_SIGNS)])
        return FAIL(err, ERR_INVALID, "--spark-catalog has only letters, digits, - and _");
    if (out->spark.arguments.count && !out->spark.program)
        return FAIL(err, ERR_INVALID, "--spark-argument needs --spark-sql");
    for (size_t i = 0; i < options->table_defaults.count; i++)
        TRY_WITH(
            add_table_default(options->table_defaults.items[i], arena, &out->table_defaults, err),
            err, "--table-default");
    return OK;
}
