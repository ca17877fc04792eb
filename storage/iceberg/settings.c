#include "storage/iceberg/settings.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/windows.h"
#include "storage/column/value_text.h"
#include "storage/iceberg/cluster_by.h"
#include "storage/iceberg/expression_text.h"

#include <inttypes.h>
#include <strings.h>

#define MB (INT64_C(1) << 20)
#define AT(member) offsetof(Settings, member)

typedef struct Choice {
    const char *word;
    int64_t value;
} Choice;

static const Choice booleans[] = {{"true", 1}, {"false", 0}, {0}};
static const Choice rebase_modes[] = {
    {"services", REBASE_SERVICES}, {"appends", REBASE_APPENDS}, {"off", REBASE_OFF}, {0}};
static const Choice write_modes[] = {{"merge-on-read", 0}, {"copy-on-write", 1}, {0}};
static const Choice mirrors[] = {{"delta", 1}, {"none", 0}, {0}};
static const Choice merge_engines[] = {{"last-row", MERGE_LAST_ROW},
                                       {"first-row", MERGE_FIRST_ROW},
                                       {"partial-update", MERGE_PARTIAL_UPDATE},
                                       {"aggregate", MERGE_AGGREGATE},
                                       {0}};
static const Choice aggregates[] = {{"sum", AGGREGATE_SUM},
                                    {"min", AGGREGATE_MIN},
                                    {"max", AGGREGATE_MAX},
                                    {"last-non-null", AGGREGATE_LAST_NON_NULL},
                                    {"last_non_null", AGGREGATE_LAST_NON_NULL},
                                    {0}};
static const Choice codecs[] = {
    {"zstd", CODEC_ZSTD},         {"snappy", CODEC_SNAPPY}, {"gzip", CODEC_GZIP},
    {"lz4", CODEC_LZ4},           {"lz4_raw", CODEC_LZ4},   {"brotli", CODEC_BROTLI},
    {"uncompressed", CODEC_NONE}, {"none", CODEC_NONE},     {0}};

typedef struct Definition {
    const char *key;
    size_t offset;
    int64_t usual;
    int64_t least;         // For a number.
    const Choice *choices; // For a word.
} Definition;

static const Definition definitions[] = {
    {"frazil.services.enabled", AT(services_enabled), SWITCH_UNSET, 0, booleans},
    {"frazil.commit.rebase", AT(rebase), REBASE_SERVICES, 0, rebase_modes},
    {"frazil.compact.min-files", AT(compact_min_files), 5, 1, NULL},
    {"frazil.compact.quiet-ms", AT(compact_quiet_ms), 10 * SECOND_MS, 0, NULL},
    {"frazil.compact.load-quiet-ms", AT(compact_load_quiet_ms), 10 * MINUTE_MS, 0, NULL},
    {"frazil.compact.max-delay-ms", AT(compact_max_delay_ms), HOUR_MS, 0, NULL},
    {"frazil.compact.verify", AT(compact_verify), 0, 0, booleans},
    {"frazil.spark.min-bytes", AT(spark_min_size), 65536 * MB, 1, NULL},
    {"frazil.spark.quiet-ms", AT(spark_quiet_ms), HOUR_MS, 0, NULL},
    {"frazil.manifests.min-count", AT(manifests_min_count), 20, 2, NULL},
    {"frazil.deletes.convert", AT(deletes_convert), 1, 0, booleans},
    {"frazil.deletes.load-wait-ms", AT(deletes_load_wait_ms), 10 * SECOND_MS, 0, NULL},
    {"frazil.retention.max-age-ms", AT(retention_max_age_ms), -1, 1, NULL},
    {"frazil.statistics.enabled", AT(statistics_enabled), 1, 0, booleans},
    {"frazil.statistics.interval-ms", AT(statistics_interval_ms), 10 * SECOND_MS, 0, NULL},
    {"frazil.retention.interval-ms", AT(retention_interval_ms), -1, 0, NULL},
    {"frazil.import.interval-ms", AT(import_interval_ms), -1, 100, NULL},
    {"frazil.mirror", AT(mirror), 0, 0, mirrors},
    {"frazil.mirror.checkpoint-interval", AT(mirror_checkpoint_interval), 10, 1, NULL},
    {"frazil.clean.grace-ms", AT(clean_grace_ms), HOUR_MS, 0, NULL},
    {"frazil.clean.restore-ms", AT(clean_restore_ms), -1, 0, NULL},
    {"frazil.clean.checkpoint-age-ms", AT(clean_checkpoint_age_ms), 7 * DAY_MS, 0, NULL},
    {"frazil.clean.orphan-age-ms", AT(clean_orphan_age_ms), 3 * DAY_MS, 0, NULL},
    {"frazil.clean.orphan-interval-ms", AT(clean_orphan_interval_ms), 7 * DAY_MS, SECOND_MS, NULL},
    {"frazil.archive.max-snapshots", AT(archive_max_snapshots), -1, 1, NULL},
    {"frazil.archive.min-age-ms", AT(archive_min_age_ms), -1, 0, NULL},
    {"frazil.write.mode", AT(copy_on_write), 0, 0, write_modes},
    {"frazil.merge.engine", AT(merge_engine), MERGE_LAST_ROW, 0, merge_engines},
    {"frazil.merge.tombstone-ms", AT(merge_tombstone_ms), DAY_MS, 0, NULL},
    {"frazil.key.enforce", AT(key_enforce), 0, 0, booleans},
    {"gc.enabled", AT(gc_enabled), 1, 0, booleans},
    {"history.expire.max-snapshot-age-ms", AT(max_snapshot_age_ms), 5 * DAY_MS, 0, NULL},
    {"history.expire.min-snapshots-to-keep", AT(min_snapshots_to_keep), 1, 0, NULL},
    {"history.expire.max-ref-age-ms", AT(max_ref_age_ms), NEVER_MS, 0, NULL},
    {"write.target-file-size-bytes", AT(target_file_size), 512 * MB, 1, NULL},
    {"write.parquet.compression-codec", AT(parquet_codec), CODEC_ZSTD, 0, codecs},
    {"write.parquet.compression-level", AT(parquet_level), CODEC_DEFAULT_LEVEL, -100, NULL},
    {"write.parquet.row-group-size-bytes", AT(parquet_group_size), 128 * MB, 1, NULL},
    {"write.parquet.row-group-limit", AT(parquet_group_rows), 1 << 20, 1, NULL},
    {"write.parquet.page-size-bytes", AT(parquet_page_size), MB, 1, NULL},
    {"write.parquet.page-row-limit", AT(parquet_page_rows), 0, 1, NULL},
    {"write.parquet.dict-size-bytes", AT(parquet_dictionary_size), 2 * MB, 0, NULL},
    {"write.parquet.bloom-filter-max-bytes", AT(parquet_bloom_size_max), MB, 1, NULL},
    {"write.metadata.metrics.max-inferred-column-defaults", AT(metrics_max_inferred_columns), 100,
     0, NULL},
    {"commit.manifest-merge.enabled", AT(manifest_merge_enabled), 1, 0, booleans},
    {"commit.manifest.min-count-to-merge", AT(manifest_merge_min_count), 100, 0, NULL},
    {"commit.manifest.target-size-bytes", AT(manifest_target_size), 8 * MB, 1, NULL},
};

static Status read_choice(const Definition *definition, const char *text, int64_t *out, Error *err)
{
    SCOPED(buffer_free) Buffer words = {0};
    for (const Choice *choice = definition->choices; choice->word; choice++) {
        if (strcasecmp(text, choice->word) == 0) {
            *out = choice->value;
            return OK;
        }
        buffer_printf(&words, "%s%s",
                      !words.size      ? ""
                      : choice[1].word ? ", "
                                       : " or ",
                      choice->word);
    }
    return FAIL(err, ERR_INVALID, "property %s must be %s, not \"%.100s\"", definition->key,
                buffer_string(&words), text);
}

static Status read_defined(const Definition *definition, const char *text, Settings *out,
                           Error *err)
{
    int64_t value;
    if (definition->choices)
        TRY(read_choice(definition, text, &value, err));
    else if (!text_to_int64(bytes_of(text), &value) || value < definition->least)
        return FAIL(err, ERR_INVALID,
                    "property %s must be a whole number of at least %" PRId64 ", not \"%.100s\"",
                    definition->key, definition->least, text);
    memcpy((uint8_t *)out + definition->offset, &value, sizeof value);
    return OK;
}

Status aggregate_parse(const char *key, const char *text, Aggregate *out, Error *err)
{
    int64_t value;
    TRY(read_choice(&(Definition){.key = key, .choices = aggregates}, text, &value, err));
    *out = (Aggregate)value;
    return OK;
}

static Status read_ratio(const char *key, const char *text, double *out, Error *err)
{
    Value ratio;
    if (value_parse(&(Type){.kind = TYPE_DOUBLE}, bytes_of(text), NULL, &ratio, err) != OK ||
        !(ratio.real >= 0 && ratio.real <= 1))
        return FAIL(err, ERR_INVALID, "property %s must be a number from 0 to 1, not \"%.100s\"",
                    key, text);
    *out = ratio.real;
    return OK;
}

bool metrics_mode_parse(const char *text, MetricsMode *out)
{
    *out = (MetricsMode){.counts = strcasecmp(text, "none") != 0};
    if (strcasecmp(text, "full") == 0)
        out->bound_length = SIZE_MAX;
    if (!out->counts || out->bound_length || strcasecmp(text, "counts") == 0)
        return true;

    const size_t start = strlen("truncate(");
    int64_t length;
    if (strncasecmp(text, "truncate(", start) != 0 || !text_ends_with(text, ")") ||
        !text_to_int64(bytes_at(text + start, strlen(text) - start - 1), &length) || length < 1)
        return false;
    out->bound_length = (size_t)length;
    return true;
}

// *out_known is false for a property that frazil does not act on.
static Status read_property(const char *key, const char *text, Settings *out, bool *out_known,
                            Error *err)
{
    *out_known = true;
    for (size_t i = 0; i < COUNT_OF(definitions); i++) {
        if (text_equal(key, definitions[i].key))
            return read_defined(&definitions[i], text, out, err);
    }
    if (text_equal(key, "frazil.compact.encode-saving"))
        return read_ratio(key, text, &out->compact_encode_saving, err);
    if (text_equal(key, "frazil.compact.delete-ratio"))
        return read_ratio(key, text, &out->compact_delete_ratio, err);
    if (text_equal(key, WINDOW_PROPERTY)) {
        TRY_WITH(windows_next(text, 0, &(int64_t){0}, err), err, "property %s", key);
        return OK;
    }
    if (text_equal(key, CLUSTER_BY_PROPERTY)) {
        SCOPED(arena_release) Arena scratch = {0};
        return cluster_by_parse(text, &scratch, &(ClusterBy){0}, err);
    }
    if (text_equal(key, RETENTION_COLUMN_PROPERTY) || text_equal(key, INDEX_COLUMNS_PROPERTY))
        return OK;
    if (text_starts_with(key, AGGREGATE_PREFIX))
        return aggregate_parse(key, text, &(Aggregate){0}, err);
    *out_known = text_equal(key, ORDER_BY_PROPERTY) || text_equal(key, READ_LOCATIONS_PROPERTY) ||
                 text_equal(key, IMPORT_SOURCE_PROPERTY) ||
                 text_equal(key, IMPORT_FORMAT_PROPERTY) ||
                 text_equal(key, IMPORT_RETIRED_PROPERTY);
    return OK;
}

Status settings_check(const char *key, const char *value, Error *err)
{
    Settings ignored;
    bool known;
    TRY(read_property(key, value, &ignored, &known, err));
    if (text_starts_with(key, CHECK_PREFIX) && key[strlen(CHECK_PREFIX)]) {
        SCOPED(arena_release) Arena scratch = {0};
        json_t *expression;
        TRY_WITH(expression_parse(value, &scratch, &expression, err), err, "property %.200s", key);
        return OK;
    }
    if (!known && text_starts_with(key, "frazil."))
        return FAIL(err, ERR_INVALID, "%.200s is not a property that this version of frazil knows",
                    key);
    return OK;
}

Status settings_read(const Properties *properties, Settings *out, Error *err)
{
    *out = (Settings){.compact_delete_ratio = 0.2, .compact_encode_saving = 0.1};
    for (size_t i = 0; i < COUNT_OF(definitions); i++) {
        memcpy((uint8_t *)out + definitions[i].offset, &definitions[i].usual, sizeof(int64_t));
    }
    Status status = OK;
    for (size_t i = 0; i < properties->count; i++) {
        const Property *property = &properties->items[i];
        bool known;
        if (read_property(property->key, property->value, out, &known, err) != OK)
            status = ERR_INVALID;
    }
    return status;
}
