#include "storage/formats/mirror_mark.h"

#include "base/text.h"
#include "storage/formats/delta_log.h"
#include "storage/store/location.h"

#include <inttypes.h>
#include <xxhash.h>

#define FORMAT_VERSION 1
#define LINE_SIZE_MAX (64 << 10)
#define CULPRIT_SIZE_MAX 4096 // So that the line fits, however it is escaped.

const char *mirror_log_file(const MirrorSite *site, int64_t version, const char *ending,
                            Arena *arena)
{
    return arena_printf(arena, "%s/" DELTA_LOG_FOLDER "/%020" PRId64 "%s", site->location, version,
                        ending);
}

int64_t mirror_edition(const Snapshot *snapshot)
{
    if (!snapshot || !snapshot->manifest_list)
        return 0;
    const char *name = location_last_step(snapshot->manifest_list);
    return (int64_t)(XXH3_64bits(name, strlen(name)) >> 32) + 1;
}

bool mirror_is_edition(const Snapshot *snapshot, int64_t edition)
{
    return snapshot && (!edition || edition == mirror_edition(snapshot));
}

MirrorMark mirror_mark_copy(const MirrorMark *mark, Arena *arena)
{
    MirrorMark copy = *mark;
    copy.txn_id = arena_strdup(arena, mark->txn_id);
    copy.layout = arena_strdup(arena, mark->layout);
    copy.operation = NULL;
    copy.obstacle = arena_strdup(arena, mark->obstacle);
    copy.culprit = arena_strdup(arena, mark->culprit);
    return copy;
}

MirrorOrigin mirror_mark_origin(const MirrorMark *mark)
{
    return (MirrorOrigin){.snapshot_id = mark->obstacle ? NO_SNAPSHOT : mark->snapshot_id,
                          .edition = mark->edition};
}

static void put_earlier(json_t *own, MirrorOrigins earlier)
{
    json_t *ids = json_array(), *editions = json_array();
    for (size_t i = earlier.count - MIN(earlier.count, MARK_BLOCK - 1); i < earlier.count; i++) {
        const MirrorOrigin *origin = &earlier.items[i];
        json_array_append_new(ids,
                              origin->is_lost ? json_null() : json_integer(origin->snapshot_id));
        json_array_append_new(editions, json_integer(origin->edition));
    }
    json_put(own, "earlier", ids);
    json_put(own, "editions", editions);
}

void mirror_mark_write(Buffer *out, const MirrorSite *site, int64_t version, const MirrorMark *mark,
                       MirrorOrigins earlier)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *info = json_object(), *shown = json_object(), *own = json_object();
    if (mirror_mark_origin(mark).snapshot_id != NO_SNAPSHOT) {
        json_put_text(shown, "snapshotId", arena_printf(&scratch, "%" PRId64, mark->snapshot_id));
        json_put_text(shown, "icebergOperation", mark->operation);
    }
    json_put_text(shown, "stopped", mark->obstacle);

    json_put_int(own, "version", FORMAT_VERSION);
    json_put_text(own, "table", site->table_uuid);
    json_put_int(own, "snapshot", mark->snapshot_id);
    json_put_int(own, "edition", mark->edition);
    json_put_int(own, "logged", mark->logged_ms);
    json_put_text(own, "layout", mark->layout);
    if (mark->culprit && strlen(mark->culprit) <= CULPRIT_SIZE_MAX)
        json_put_text(own, "culprit", mark->culprit);
    if (version % MARK_BLOCK == 0)
        put_earlier(own, earlier);

    json_put_int(info, "inCommitTimestamp", mark->time_ms);
    json_put_int(info, "timestamp", mark->time_ms);
    json_put_text(info, "operation", "MIRROR");
    json_put(info, "operationParameters", shown);
    json_put_text(info, "engineInfo", "frazil/" FRAZIL_VERSION);
    json_put_text(info, "txnId", mark->txn_id);
    json_put(info, "frazil", own);
    json_write(out, json_give(json_pack("{so}", "commitInfo", info), &scratch));
    buffer_append_byte(out, '\n');
}

static Status read_first_line(Store *store, const char *file, Arena *arena, Bytes *out, Error *err)
{
    ObjectInfo object;
    StoreReader *reader;
    TRY(store_stat(store, file, arena, &object, err));
    const size_t size = (size_t)MIN(object.size, LINE_SIZE_MAX);
    uint8_t *text = arena_alloc(arena, size + 1, 1);
    TRY(store_reader_open(store, file, arena, &reader, err));
    if (size)
        TRY(store_read(reader, 0, size, text, err));
    *out = bytes_at(text, strcspn((const char *)text, "\n"));
    return OK;
}

static Status parse(const json_t *info, const char *table_uuid, MirrorMark *out, Error *err)
{
    const json_t *own = json_member(info, "frazil");
    const char *uuid = json_string_value(json_member(own, "table"));
    if (!uuid)
        return FAIL(err, ERR_INVALID, "frazil did not write it");
    if (!text_equal(uuid, table_uuid))
        return FAIL(err, ERR_INVALID, "it mirrors another table, %.40s", uuid);
    if (json_integer_value(json_member(own, "version")) != FORMAT_VERSION)
        return FAIL(err, ERR_INVALID, "a later version of frazil wrote it");
    *out = (MirrorMark){0};
    TRY(json_need_string(info, "txnId", &out->txn_id, err));
    TRY(json_need_int64(info, "inCommitTimestamp", &out->time_ms, err));
    TRY(json_need_int64(own, "snapshot", &out->snapshot_id, err));
    TRY(json_maybe_int64(own, "edition", &out->edition, err));
    TRY(json_need_int64(own, "logged", &out->logged_ms, err));
    TRY(json_maybe_string(own, "layout", &out->layout, err));
    TRY(json_maybe_string(own, "culprit", &out->culprit, err));
    return json_maybe_string(json_member(info, "operationParameters"), "stopped", &out->obstacle,
                             err);
}

Status mirror_mark_read(const MirrorSite *site, int64_t version, Arena *arena, MirrorMark *out,
                        MirrorOrigins *out_earlier, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *file = mirror_log_file(site, version, ".json", &scratch);
    Bytes line;
    json_t *action;
    TRY(read_first_line(site->store, file, &scratch, &line, err));
    if (json_parse(line, &scratch, &action, err) != OK)
        action = NULL;
    const json_t *info = json_member(action, "commitInfo");
    TRY_WITH(parse(info, site->table_uuid, out, err) == OK ? OK : ERR_EXISTS, err, "%s", file);
    *out = mirror_mark_copy(out, arena);
    const json_t *ids = json_member(json_member(info, "frazil"), "earlier");
    const json_t *editions = json_member(json_member(info, "frazil"), "editions");
    for (size_t i = 0; out_earlier && i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        VEC_PUSH(arena, *out_earlier,
                 (MirrorOrigin){json_integer_value(id),
                                json_integer_value(json_array_get(editions, i)),
                                .is_lost = !json_is_integer(id)});
    }
    return OK;
}
