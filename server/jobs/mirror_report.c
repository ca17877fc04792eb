#include "server/jobs/mirror_report.h"

#include <inttypes.h>

void mirror_report_write(const MirrorReport *report, json_t *result)
{
    SCOPED(arena_release) Arena scratch = {0};
    if (report->version >= 0) {
        json_put_int(result, "version", report->version);
        json_put_int(result, "oldest-version", report->oldest);
    }
    if (report->snapshot_id != NO_SNAPSHOT)
        json_put_text(result, "snapshot-id",
                      arena_printf(&scratch, "%" PRId64, report->snapshot_id));
    json_put_text(result, "stopped", report->obstacle);
    json_put_text(result, "metadata-file", report->metadata_file);
    json_put_text(result, "location", report->location);
    if (report->cleared_ms != NOT_CLEARED)
        json_put_int(result, "cleared-ms", report->cleared_ms);
}

static int64_t number_in(const json_t *result, const char *key)
{
    const json_t *number = json_member(result, key);
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

MirrorReport mirror_report_read(const Job *last, Arena *arena)
{
    json_t *result;
    Error unused;
    if (!last || last->state != JOB_COMPLETED || !last->result ||
        json_parse(bytes_of(last->result), arena, &result, &unused) != OK)
        result = NULL;
    return (MirrorReport){.is_complete = json_member(result, "metadata-file"),
                          .metadata_file = json_string_value(json_member(result, "metadata-file")),
                          .location = json_string_value(json_member(result, "location")),
                          .version = number_in(result, "version"),
                          .oldest = number_in(result, "oldest-version"),
                          .snapshot_id = NO_SNAPSHOT,
                          .cleared_ms = number_in(result, "cleared-ms"),
                          .obstacle = json_string_value(json_member(result, "stopped"))};
}

Status mirror_cleared_until(const Subject *subject, int64_t *out_ms, Error *err)
{
    Subject on_main;
    if (subject->table.sharing == SHARING_WITH_MAIN) {
        TRY(subject_load(subject->workshop, MAIN_REF, subject->table.metadata->uuid, subject->arena,
                         &on_main, err));
        subject = &on_main;
    }
    JobHistory history;
    TRY(job_log_history(subject->workshop->catalog->db, MAIN_REF, subject->table.metadata->uuid,
                        MIRROR_SERVICE, subject->arena, &history, err));
    const MirrorReport report = mirror_report_read(history.last_ended, subject->arena);
    const bool may_have_log = (subject->settings.mirror && subject->table.name.ref == MAIN_REF) ||
                              history.open || report.version >= 0 ||
                              (history.last_ended && !report.is_complete);
    *out_ms = may_have_log ? report.cleared_ms : NEVER_MS;
    return OK;
}
