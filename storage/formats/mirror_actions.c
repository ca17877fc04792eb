#include "storage/formats/mirror_actions.h"

#include "base/text.h"

#include <inttypes.h>

// No Delta writer knows it, and each must refuse a table with such a feature.
#define READ_ONLY_FEATURE "frazilReadOnlyMirror"
// Spark travels back no further than this, and a VACUUM that ignores features takes what is older.
#define FOR_EVER "interval 36500 days"
#define LAST_COLUMN_KEY "delta.columnMapping.maxColumnId"

// By the bits of MirrorDefinition.features.
static const char *const reader_features[] = {"deletionVectors", "columnMapping", "timestampNtz",
                                              "frazilMirrorStopped"};

json_t *mirror_protocol_json(const MirrorDefinition *definition, Arena *arena)
{
    json_t *readers = json_give(json_array(), arena);
    for (size_t i = 0; i < COUNT_OF(reader_features); i++) {
        if (definition->features >> i & 1)
            json_array_append_new(readers, json_text(reader_features[i]));
    }
    // Spark counts a required column as an invariant.
    json_t *protocol = json_pack("{sisis[sss]}", "minReaderVersion", definition->features ? 3 : 1,
                                 "minWriterVersion", 7, "writerFeatures", READ_ONLY_FEATURE,
                                 "inCommitTimestamp", "invariants");
    json_array_extend(json_member(protocol, "writerFeatures"), readers);
    if (definition->features)
        json_put(protocol, "readerFeatures", json_incref(readers));
    return json_give(protocol, arena);
}

json_t *mirror_metadata_json(const MirrorDefinition *definition, Arena *arena)
{
    json_t *settings = json_object();
    json_put_text(settings, "delta.enableInCommitTimestamps", "true");
    json_put_text(settings, "delta.enableExpiredLogCleanup", "false");
    json_put_text(settings, "delta.logRetentionDuration", FOR_EVER);
    json_put_text(settings, "delta.deletedFileRetentionDuration", FOR_EVER);
    if (definition->features & FEATURE_MAPPING) {
        json_put_text(settings, "delta.columnMapping.mode", "id");
        json_put_text(settings, LAST_COLUMN_KEY,
                      arena_printf(arena, "%" PRId64, definition->last_column_id));
    }
    json_t *metadata = json_pack("{s{sss{}}s[]so}", "format", "provider", "parquet", "options",
                                 "partitionColumns", "configuration", settings);
    json_put_text(metadata, "id", definition->id);
    json_put_text(metadata, "schemaString", definition->schema);
    json_put_int(metadata, "createdTime", definition->created_ms);
    return json_give(metadata, arena);
}

static void write_if_changed(Buffer *out, const char *kind, const json_t *before,
                             const json_t *after)
{
    if (json_equal(before, after))
        return;
    buffer_printf(out, "{\"%s\":", kind);
    json_write(out, after);
    buffer_append_text(out, "}\n");
}

void mirror_write_definition(Buffer *out, const MirrorDefinition *before,
                             const MirrorDefinition *after)
{
    SCOPED(arena_release) Arena scratch = {0};
    write_if_changed(out, "protocol", before->id ? mirror_protocol_json(before, &scratch) : NULL,
                     mirror_protocol_json(after, &scratch));
    write_if_changed(out, "metaData", mirror_metadata_json(before, &scratch),
                     mirror_metadata_json(after, &scratch));
}

const char *mirror_vector_type(const MirrorVector *vector)
{
    return vector->offset ? "u" : "i";
}

bool mirror_vector_equal(const MirrorVector *a, const MirrorVector *b)
{
    return text_equal(a->text, b->text) && a->offset == b->offset;
}

// Leaves the action open for more members.
static void begin_file(Buffer *out, const char *kind, const MirrorFile *file, bool changes_rows)
{
    const MirrorVector *vector = &file->vector;
    buffer_printf(out, "{\"%s\":{\"path\":", kind);
    json_write_string(out, bytes_of(file->uri));
    buffer_printf(out, ",\"partitionValues\":{},\"size\":%" PRId64 ",\"dataChange\":%s", file->size,
                  changes_rows ? "true" : "false");
    if (!vector->text)
        return;
    buffer_printf(out, ",\"deletionVector\":{\"storageType\":\"%s\",\"pathOrInlineDv\":",
                  mirror_vector_type(vector));
    json_write_string(out, bytes_of(vector->text));
    if (vector->offset)
        buffer_printf(out, ",\"offset\":%" PRId64, vector->offset);
    buffer_printf(out, ",\"sizeInBytes\":%" PRId64 ",\"cardinality\":%" PRId64 "}", vector->size,
                  vector->cardinality);
}

void mirror_write_add(Buffer *out, const MirrorFile *file, bool changes_rows)
{
    begin_file(out, "add", file, changes_rows);
    buffer_printf(out, ",\"modificationTime\":%" PRId64 ",\"stats\":", file->modified_ms);
    json_write_string(out, bytes_of(file->stats));
    buffer_append_text(out, "}}\n");
}

void mirror_write_remove(Buffer *out, const MirrorFile *file, bool changes_rows, int64_t time_ms)
{
    begin_file(out, "remove", file, changes_rows);
    buffer_printf(out, ",\"deletionTimestamp\":%" PRId64 ",\"extendedFileMetadata\":true}}\n",
                  time_ms);
}

static unsigned read_features(const json_t *names)
{
    unsigned features = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        for (size_t bit = 0; bit < COUNT_OF(reader_features); bit++) {
            if (text_equal(json_string_value(json_array_get(names, i)), reader_features[bit]))
                features |= 1U << bit;
        }
    }
    return features;
}

Status mirror_read_definition(const json_t *action, Arena *arena, MirrorDefinition *out, Error *err)
{
    const json_t *protocol = json_member(action, "protocol");
    const json_t *metadata = json_member(action, "metaData");
    if (protocol)
        out->features = read_features(json_member(protocol, "readerFeatures"));
    if (!metadata)
        return OK;
    const char *id, *schema, *last_id = "0";
    TRY(json_need_string(metadata, "id", &id, err));
    TRY(json_need_string(metadata, "schemaString", &schema, err));
    TRY(json_need_int64(metadata, "createdTime", &out->created_ms, err));
    TRY(json_maybe_string(json_member(metadata, "configuration"), LAST_COLUMN_KEY, &last_id, err));
    out->id = arena_strdup(arena, id);
    out->schema = arena_strdup(arena, schema);
    return text_to_int64(bytes_of(last_id), &out->last_column_id)
               ? OK
               : FAIL(err, ERR_INVALID, LAST_COLUMN_KEY " is not a number");
}

Status mirror_read_file(const json_t *members, MirrorFile *out, Error *err)
{
    *out = (MirrorFile){0};
    TRY(json_need_string(members, "path", &out->uri, err));
    TRY(json_need_int64(members, "size", &out->size, err));
    TRY(json_maybe_int64(members, "modificationTime", &out->modified_ms, err));
    TRY(json_maybe_string(members, "stats", &out->stats, err));
    const json_t *vector = json_member(members, "deletionVector");
    if (!vector)
        return OK;
    TRY(json_need_string(vector, "pathOrInlineDv", &out->vector.text, err));
    TRY(json_maybe_int64(vector, "offset", &out->vector.offset, err));
    TRY(json_need_int64(vector, "sizeInBytes", &out->vector.size, err));
    return json_need_int64(vector, "cardinality", &out->vector.cardinality, err);
}
