#include "server/jobs/survey.h"

#include "base/log.h"
#include "storage/iceberg/paimon_owner.h"

#define BACK_OFF_MIN_MS (2 * SECOND_MS)
#define BACK_OFF_MAX_MS HOUR_MS
#define UNREADABLE_RETRY_MS MINUTE_MS

static int64_t failures_through(const Job *last)
{
    return last && last->state != JOB_COMPLETED ? last->failures + 1 : 0;
}

Job job_for(const Table *table, const Service *service, const Job *last, const char *reason)
{
    return (Job){.table = table->name,
                 .uuid = table->metadata->uuid,
                 .service = service->name,
                 .options.branch = MAIN_BRANCH,
                 .reason = reason,
                 .metadata_file = table->metadata->file,
                 .failures = failures_through(last)};
}

static void back_off(const Subject *subject, const Job *last, Verdict *verdict)
{
    const int64_t failures = failures_through(last);
    if (!last || !failures || verdict->skips_back_off || verdict->run_ms == NEVER_MS)
        return;
    const int64_t retry_ms =
        last->ended_ms + MIN(BACK_OFF_MIN_MS << MIN(failures - 1, 20), BACK_OFF_MAX_MS);
    if (retry_ms > MAX(verdict->run_ms, subject->now_ms)) {
        verdict->run_ms = retry_ms;
        verdict->reason =
            arena_printf(subject->arena, "%s; waiting after a job that %s", verdict->reason,
                         last->state == JOB_FAILED ? "failed" : "was cancelled");
    }
}

static void judge(Survey *survey, ServiceStanding *standing)
{
    const Subject *subject = &survey->subject;
    const Job *last = standing->history.last_ended;
    Verdict *verdict = &standing->verdict;
    Error err;
    standing->status = standing->service->assess(subject, last, &survey->look, verdict, &err);
    if (standing->status != OK)
        *verdict =
            (Verdict){.run_ms = NEVER_MS, .reason = arena_strdup(subject->arena, err.message)};
    back_off(subject, last, verdict);

    const int64_t ready_ms = MAX(verdict->run_ms, subject->now_ms);
    const int64_t start_ms = service_next_start(standing->service, subject, ready_ms);
    if (start_ms > ready_ms) {
        verdict->run_ms = start_ms;
        verdict->reason = arena_printf(subject->arena, "%s; waiting for the window %s",
                                       verdict->reason, subject_window(subject));
    }
}

Status survey_table(Workshop *workshop, int64_t ref, const char *uuid, Arena *arena, Survey *out,
                    Error *err)
{
    // The look and the jobs come first: whatever the table then shows is no older than they are.
    Db *db = workshop->catalog->db;
    *out = (Survey){0};
    TRY(schedule_get(db, ref, uuid, &out->look, err));
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        out->standings[i].service = services[i];
        TRY(job_log_history(db, ref, uuid, services[i]->name, arena, &out->standings[i].history,
                            err));
    }
    const Status loaded = subject_load(workshop, ref, uuid, arena, &out->subject, err);
    if (loaded != OK && (loaded != ERR_INVALID || !out->subject.table.metadata))
        return loaded;

    const char *off =
        loaded != OK                               ? arena_strdup(arena, err->message)
        : subject_has_services(&out->subject)      ? NULL
        : paimon_owns(out->subject.table.metadata) ? PAIMON_OWNS
        : out->subject.settings.services_enabled == SWITCH_OFF
            ? "frazil.services.enabled is false"
            : "the table was registered or imported, and frazil.services.enabled is not true";
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        const char *reason = off;
        if (!off && services[i]->is_heavy && subject_is_following(&out->subject))
            reason = "the table follows its source, which a rewrite would end";
        if (!off && out->subject.table.sharing == SHARING_WITH_MAIN && !services[i]->suits_branches)
            reason = "main has the table too, so here this runs only on request";
        if (!off && ref != MAIN_REF && services[i]->needs_main)
            reason = ONLY_ON_MAIN;
        if (reason)
            out->standings[i].verdict = (Verdict){.run_ms = NEVER_MS, .reason = reason};
        else
            judge(out, &out->standings[i]);
    }
    return OK;
}

static Status queue_due_jobs(Workshop *workshop, Survey *survey, Error *err)
{
    const int64_t now_ms = survey->subject.now_ms;
    Look *look = &survey->look;
    look->due_ms = NEVER_MS;
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        const ServiceStanding *standing = &survey->standings[i];
        if (standing->history.open) // Its end brings another look.
            continue;
        if (standing->status != OK) {
            // The wait grows with the time since the table last changed, as it is likely to stay
            // so.
            const int64_t age_ms = now_ms - survey->subject.table.metadata->last_updated_ms;
            look->due_ms =
                MIN(look->due_ms, now_ms + MIN(MAX(age_ms, BACK_OFF_MIN_MS), BACK_OFF_MAX_MS));
        } else if (standing->verdict.run_ms > now_ms) {
            look->due_ms = MIN(look->due_ms, standing->verdict.run_ms);
        } else {
            Job job = job_for(&survey->subject.table, standing->service,
                              standing->history.last_ended, standing->verdict.reason);
            job.deadline_ms = standing->verdict.deadline_ms;
            job.total = standing->verdict.total;
            const Status status = job_log_add(workshop->catalog->db, &job, err);
            TRY(status == ERR_CONFLICT ? OK : status);
        }
    }
    return OK;
}

Status survey_and_schedule(Workshop *workshop, const Look *look, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Survey survey;
    Status status = survey_table(workshop, look->ref, look->uuid, &arena, &survey, err);
    if (status == OK)
        status = queue_due_jobs(workshop, &survey, err);
    if (status != OK) {
        if (status != ERR_NO_TABLE)
            log_warning("table %s gets no services for now: %s", look->uuid, err->message);
        survey.look = *look;
        survey.look.due_ms = clock_now_ms() + UNREADABLE_RETRY_MS;
    }
    return schedule_put(workshop->catalog->db, &survey.look, err);
}
