#include "server/ingest/stream_spec.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/ingest/kafka_settings.h"
#include "storage/write/body_options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define NAME_SIZE_MAX 100
#define TOPIC_SIZE_MAX 249
#define PATTERN_SIZE_MAX 1000
#define GROUPS_MAX 10
#define HIDDEN "(hidden)"
#define MEMBERS(...) ((const char *const[]){__VA_ARGS__, NULL})

// A mistyped "dead-letter" must not go unnoticed.
static Status check_members(const json_t *object, const char *const *known, Error *err)
{
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)object, name, member)
    {
        const char *const *some = known;
        while (*some && !text_equal(*some, name))
            some++;
        if (!*some)
            return FAIL(err, ERR_INVALID, "\"%.100s\" is unknown, or does not go with the rest",
                        name);
    }
    return OK;
}

static Status check_word(const char *what, const char *text, size_t most, Error *err)
{
    bool fits = *text && strlen(text) <= most && text[strspn(text, ".")];
    for (const char *at = text; *at; at++)
        fits &= isalnum((unsigned char)*at) || strchr("._-", *at);
    return fits ? OK
                : FAIL(err, ERR_INVALID, "%s must be up to %zu letters, digits, dots, _ and -",
                       what, most);
}

static Status read_table(const json_t *json, const char *key, Arena *arena, TableName *out,
                         Error *err)
{
    json_t *identifier;
    out->ref = MAIN_REF;
    TRY(json_need_object(json, key, &identifier, err));
    TRY_WITH(namespace_from_json(identifier, arena, &out->namespace, err), err, "%s", key);
    TRY_WITH(json_need_string(identifier, "name", &out->name, err), err, "%s", key);
    return *out->name ? OK : FAIL(err, ERR_INVALID, "%s: the name is empty", key);
}

static bool is_same_table(const TableName *a, const TableName *b)
{
    return a->name && text_equal(a->name, b->name) && text_equal(a->namespace, b->namespace);
}

static Status read_number(const json_t *json, const char *key, int64_t least, int64_t most,
                          int64_t *out, Error *err)
{
    TRY(json_maybe_int64(json, key, out, err));
    return *out >= least && *out <= most
               ? OK
               : FAIL(err, ERR_INVALID, "%s must be from %" PRId64 " to %" PRId64, key, least,
                      most);
}

static void free_pattern(void *pattern)
{
    regfree(pattern);
}

static size_t group_at(const char *text)
{
    return text[0] == '$' && text[1] >= '1' && text[1] <= '9' ? (size_t)(text[1] - '0') : 0;
}

static Status read_pattern(const char *text, Arena *arena, StreamSpec *out, Error *err)
{
    // Counted repeats and back-references can cost regcomp() and regexec() without bound.
    bool is_costly = strlen(text) > PATTERN_SIZE_MAX || strchr(text, '{');
    for (const char *at = text; *at; at++)
        is_costly |= at[0] == '\\' && (isdigit((unsigned char)at[1]) || at[1] == 'd');
    if (is_costly)
        return FAIL(err, ERR_INVALID,
                    "topic-pattern takes up to %d bytes, with no {}, \\d or back-reference",
                    PATTERN_SIZE_MAX);
    regex_t *pattern = ARENA_NEW(arena, regex_t);
    const int code = regcomp(pattern, text, REG_EXTENDED);
    if (code) {
        char why[200];
        regerror(code, pattern, why, sizeof why);
        return FAIL(err, ERR_INVALID, "topic-pattern: %s", why);
    }
    arena_defer(arena, free_pattern, pattern);
    out->pattern = pattern;
    for (const char *at = table_name_shown(&out->table, arena); *at; at++) {
        if (group_at(at) > pattern->re_nsub)
            return FAIL(err, ERR_INVALID, "table uses %.2s, and topic-pattern has no such group",
                        at);
    }
    return OK;
}

static Status read_registry(const json_t *json, RegistrySettings *out, Error *err)
{
    TRY(check_members(json, MEMBERS("url", "user", "password", "token", "ca-file"), err));
    TRY(json_need_string(json, "url", &out->url, err));
    TRY(json_maybe_string(json, "user", &out->user, err));
    TRY(json_maybe_string(json, "password", &out->password, err));
    TRY(json_maybe_string(json, "token", &out->token, err));
    TRY(json_maybe_string(json, "ca-file", &out->ca_file, err));
    if (!(text_starts_with(out->url, "http://") || text_starts_with(out->url, "https://")) ||
        strpbrk(out->url, "@?# "))
        return FAIL(err, ERR_INVALID,
                    "url must be http or https, with no query; give user and password apart");
    if (out->token && strpbrk(out->token, "\r\n"))
        return FAIL(err, ERR_INVALID, "token cannot hold a line end");
    return OK;
}

static const char *option_of(const void *context, const char *name)
{
    if (!text_equal(name, "format"))
        return json_string_value(json_object_get(json_object_get(context, "options"), name));
    const char *format = json_string_value(json_object_get(context, "format"));
    return text_equal(format, "debezium") ? format : NULL;
}

static Status read_kafka(const json_t *json, Arena *arena, StreamSpec *out, Error *err)
{
    json_t *settings, *registry = NULL;
    const char *pattern = NULL, *format = "json";
    rd_kafka_conf_t *conf;
    TRY(json_need_object(json, "kafka", &settings, err));
    TRY_WITH(kafka_settings_apply(settings, &conf, err), err, "kafka");
    rd_kafka_conf_destroy(conf);
    out->kafka = settings;
    TRY(json_maybe_string(json, "topic", &out->topic, err));
    TRY(json_maybe_string(json, "topic-pattern", &pattern, err));
    if (!out->topic == !pattern)
        return FAIL(err, ERR_INVALID, "give either topic or topic-pattern");
    TRY(pattern ? read_pattern(pattern, arena, out, err)
                : check_word("topic", out->topic, TOPIC_SIZE_MAX, err));
    TRY(json_maybe_string(json, "format", &format, err));
    TRY(json_maybe_object(json, "schema-registry", &registry, err));
    if (registry)
        TRY_WITH(read_registry(registry, &out->registry, err), err, "schema-registry");
    if (!text_equal(format, "debezium") && !text_equal(format, registry ? "avro" : "json"))
        return FAIL(err, ERR_INVALID,
                    "format must be json or debezium, or with a schema-registry avro or debezium");
    return read_number(json, "batch-bytes", 1, INT64_C(256) << 20, &out->batch_bytes, err);
}

static Status read_source_table(const json_t *json, Arena *arena, StreamSpec *out, Error *err)
{
    TRY(read_table(json, "source-table", arena, &out->source, err));
    TRY(json_maybe_string(json, "source-branch", &out->source_branch, err));
    if (is_same_table(&out->source, &out->table) || is_same_table(&out->source, &out->dead_letter))
        return FAIL(err, ERR_INVALID, "a stream cannot write to its own source");
    return read_number(json, "hold-ms", 0, INT64_MAX, &out->hold_ms, err);
}

static Status read_options(const json_t *json, Arena *arena, StreamSpec *out, Error *err)
{
    json_t *options = NULL, *member;
    const char *name, *value;
    TRY(json_maybe_object(json, "options", &options, err));
    json_object_foreach(options, name, member)
    {
        if (!row_source_has_option(name) || text_equal(name, "format") ||
            text_equal(name, "charset"))
            return FAIL(err, ERR_INVALID, "a stream has no option \"%.100s\"", name);
        TRY(json_need_string(options, name, &value, err));
    }
    out->options = (BodyOptions){.option = option_of, .context = json};
    BodySettings settings;
    return body_options_read(&out->options, arena, &settings, err);
}

static Status read_writing(const json_t *json, Arena *arena, StreamSpec *out, Error *err)
{
    static const WriteOp upsert = WRITE_UPSERT, append = WRITE_APPEND;
    const char *op = NULL;
    json_t *key = NULL;
    TRY(read_table(json, "table", arena, &out->table, err));
    TRY(json_maybe_string(json, "branch", &out->branch, err));
    TRY(json_maybe_bool(json, "create", &out->create, err));
    TRY(json_maybe_bool(json, "evolve", &out->evolve, err));
    TRY(json_maybe_string(json, "op", &op, err));
    out->op = text_equal(op, "upsert") ? &upsert : text_equal(op, "append") ? &append : NULL;
    if (op && !out->op)
        return FAIL(err, ERR_INVALID, "op must be upsert or append");
    TRY(json_maybe_array(json, "key", &key, err));
    for (size_t i = 0; i < json_array_size(key); i++) {
        VEC_PUSH(arena, out->key, json_string_value(json_array_get(key, i)));
        if (!out->key.items[i])
            return FAIL(err, ERR_INVALID, "key must list the names of columns");
    }
    if (json_member(json, "dead-letter"))
        TRY(read_table(json, "dead-letter", arena, &out->dead_letter, err));
    if (is_same_table(&out->dead_letter, &out->table))
        return FAIL(err, ERR_INVALID, "dead-letter must be another table");
    TRY(read_number(json, "batch-ms", 10, HOUR_MS, &out->batch_ms, err));
    return read_options(json, arena, out, err);
}

Status stream_spec_read(const json_t *json, Arena *arena, StreamSpec *out, Error *err)
{
#define COMMON                                                                                     \
    "name", "table", "branch", "create", "evolve", "op", "key", "options", "dead-letter",          \
        "batch-ms", "start"
    *out = (StreamSpec){.json = json,
                        .source_branch = MAIN_BRANCH,
                        .hold_ms = 7 * DAY_MS,
                        .branch = MAIN_BRANCH,
                        .create = true,
                        .evolve = true,
                        .batch_ms = SECOND_MS,
                        .batch_bytes = 16 << 20};
    const bool reads_table = json_member(json, "source-table");
    TRY(check_members(json,
                      reads_table ? MEMBERS(COMMON, "source-table", "source-branch", "hold-ms")
                                  : MEMBERS(COMMON, "kafka", "topic", "topic-pattern", "format",
                                            "schema-registry", "batch-bytes"),
                      err));
    TRY(json_need_string(json, "name", &out->name, err));
    TRY(check_word("name", out->name, NAME_SIZE_MAX, err));
    TRY(read_writing(json, arena, out, err));
    return (reads_table ? read_source_table : read_kafka)(json, arena, out, err);
}

static bool is_secret(const char *name)
{
    return kafka_setting_is_secret(name) || text_equal(name, "token");
}

static const char *const secret_holders[] = {"kafka", "schema-registry"};

json_t *stream_definition_shown(const json_t *json)
{
    json_t *shown = json_deep_copy(json), *member;
    const char *name;
    for (size_t i = 0; i < COUNT_OF(secret_holders); i++) {
        json_object_foreach(json_member(shown, secret_holders[i]), name, member)
        {
            if (is_secret(name))
                json_string_set(member, HIDDEN);
        }
    }
    return shown;
}

static void hide(const char *secret, Error *err)
{
    const size_t size = secret ? strlen(secret) : 0;
    for (char *at = err->message; size && (at = strstr(at, secret)); at += size)
        memset(at, '*', size);
}

void stream_spec_hide_secrets(const StreamSpec *spec, Error *err)
{
    const char *name;
    json_t *member;
    for (size_t i = 0; i < COUNT_OF(secret_holders); i++) {
        json_object_foreach(json_member(spec->json, secret_holders[i]), name, member)
        {
            if (is_secret(name))
                hide(json_string_value(member), err);
        }
    }
}

static const char *expand(const char *text, const char *topic, const regmatch_t *groups,
                          Arena *arena)
{
    SCOPED(buffer_free) Buffer name = {0};
    for (; *text; text++) {
        const size_t group = group_at(text);
        if (!group)
            buffer_append_byte(&name, (uint8_t)*text);
        else if (groups[group].rm_so >= 0)
            buffer_append(&name, topic + groups[group].rm_so,
                          (size_t)(groups[group].rm_eo - groups[group].rm_so));
        text += group > 0;
    }
    return arena_string(arena, buffer_bytes(&name));
}

bool stream_spec_maps(const StreamSpec *spec, const char *topic, Arena *arena, TableName *out)
{
    *out = spec->table;
    if (!spec->pattern)
        return text_equal(topic, spec->topic);
    regmatch_t groups[GROUPS_MAX];
    if (text_starts_with(topic, "__") ||
        regexec(spec->pattern, topic, GROUPS_MAX, groups, 0) != 0 || groups[0].rm_so ||
        topic[groups[0].rm_eo])
        return false;
    out->namespace = expand(out->namespace, topic, groups, arena);
    out->name = expand(out->name, topic, groups, arena);
    return true;
}

const char *partition_lane(const char *topic, int32_t partition, Arena *arena)
{
    return arena_printf(arena, "%s/%" PRId32, topic, partition);
}

static Status read_offsets(const StreamSpec *spec, const json_t *json, Arena *arena, Start *out,
                           Error *err)
{
    json_t *list;
    TRY(json_need_array(json, "offsets", &list, err));
    *out = (Start){START_OFFSETS, .offsets = json_give(json_object(), arena)};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *topic = spec->topic ? spec->topic : "";
        int32_t partition;
        int64_t offset;
        TableName unused;
        TRY(json_maybe_string(entry, "topic", &topic, err));
        TRY(json_need_int32(entry, "partition", &partition, err));
        TRY(json_need_int64(entry, "offset", &offset, err));
        if (!*topic || !stream_spec_maps(spec, topic, arena, &unused))
            return FAIL(err, ERR_INVALID, "the stream reads no topic \"%.250s\"", topic);
        if (partition < 0 || offset < 0)
            return FAIL(err, ERR_INVALID, "a partition and an offset cannot be negative");
        json_put_int(out->offsets, partition_lane(topic, partition, arena), offset);
    }
    return OK;
}

Status stream_start_read(const StreamSpec *spec, const json_t *json, Arena *arena, Start *out,
                         Error *err)
{
    const char *word = json_string_value(json);
    const json_t *time = json_member(json, "timestamp-ms");
    const char *id = json_string_value(json_member(json, "snapshot-id"));
    *out = (Start){.kind = text_equal(word, "latest") ? START_LATEST : START_EARLIEST};
    if (text_equal(word, "latest") || text_equal(word, "earliest"))
        return OK;
    if (json_object_size(json) == 1) {
        *out = (Start){time ? START_TIME : START_SNAPSHOT, .number = json_integer_value(time)};
        if (json_is_integer(time) && out->number >= 0)
            return OK;
        if (spec->kafka && json_member(json, "offsets"))
            return read_offsets(spec, json, arena, out, err);
        if (!spec->kafka && id && text_to_int64(bytes_of(id), &out->number))
            return OK;
    }
    return FAIL(err, ERR_INVALID,
                "start must be \"earliest\", \"latest\", {\"timestamp-ms\": N} or %s",
                spec->kafka ? "{\"offsets\": [{\"topic\", \"partition\", \"offset\"}]}"
                            : "{\"snapshot-id\": \"ID\"}");
}
