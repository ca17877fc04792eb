// `frazil status`, `compact`, `clean`, `run` and `job …`
#include "base/clock.h"
#include "base/text.h"
#include "cli/collection.h"

#define POLL_FIRST_MS 10
#define POLL_MAX_MS 250

static const Collection jobs = {"job", "/frazil/v1/jobs", "jobs", NULL};

typedef struct JobOptions {
    Client client;
    const char *table, *service, *branch, *id, *state, *limit;
    bool full, dry_run, no_wait;
} JobOptions;

#define MEMBER(name) offsetof(JobOptions, name)
// clang-format off
#define ID_OPERAND {"id", "ID", FLAG_OPERAND, MEMBER(id), NULL, NULL}
#define FULL_FLAG {"full", NULL, FLAG_SWITCH, MEMBER(full), NULL, "Rewrite every data file, and leave no delete file."}
#define RUN_FLAGS                                                                                  \
    DRY_RUN_FLAG(MEMBER(dry_run)),                                                                 \
    {"no-wait", NULL, FLAG_SWITCH, MEMBER(no_wait), NULL, "Only start the job."},                  \
    CLIENT_FLAGS
// clang-format on

static const Flag status_flags[] = {TABLE_OPERAND, BRANCH_FLAG, CLIENT_FLAGS};
static const Flag compact_flags[] = {TABLE_OPERAND, FULL_FLAG, BRANCH_FLAG, RUN_FLAGS};
static const Flag clean_flags[] = {TABLE_OPERAND, RUN_FLAGS};
static const Flag run_flags[] = {
    {"service", "SERVICE", FLAG_OPERAND, MEMBER(service), NULL, NULL},
    TABLE_OPERAND,
    FULL_FLAG,
    BRANCH_FLAG,
    RUN_FLAGS,
};
static const Flag list_flags[] = {
    {"table", TABLE_VALUE, FLAG_TEXT, MEMBER(table), NULL, "Only this table's."},
    {"state", "STATE", FLAG_TEXT, MEMBER(state), NULL,
     "Only those that are queued, running, waiting, completed, failed or cancelled."},
    {"limit", "N", FLAG_TEXT, MEMBER(limit), "20", "How many of the newest, up to 1000."},
    CLIENT_FLAGS,
};
static const Flag id_flags[] = {ID_OPERAND, CLIENT_FLAGS};
static const Flag cancel_flags[] = {ID_OPERAND, DRY_RUN_FLAG(MEMBER(dry_run)), CLIENT_FLAGS};

static const char *state_shown(const json_t *job, Arena *arena)
{
    const json_t *progress = json_member(job, "progress");
    const double total = json_number_value(json_member(progress, "total"));
    return total > 0 && text_equal(text_at(job, "state"), "running")
               ? arena_printf(arena, "running, %.0f%%",
                              100 * json_number_value(json_member(progress, "done")) / total)
               : text_at(job, "state");
}

static const char *standing_of(const json_t *service, Arena *arena)
{
    const int64_t next_ms = json_integer_value(json_member(service, "next-run-ms"));
    return next_ms > clock_now_ms() + MINUTE_MS
               ? arena_printf(arena, "at %s: %s", screen_time(next_ms, arena),
                              text_at(service, "reason"))
               : text_at(service, "reason");
}

static void print_services(const json_t *services, Arena *arena)
{
    SCOPED(grid_end) Grid grid = {.has_titles = true};
    GRID_ROW(&grid, "SERVICE", "LAST JOB", "ENDED", "STANDING");
    const char *name;
    json_t *service;
    json_object_foreach((json_t *)services, name, service)
    {
        const json_t *job = json_member(service, "current-job"),
                     *skipped = json_member(service, "skipped-files");
        job = job ? job : json_member(service, "last-job");
        GRID_ROW(&grid, name, state_shown(job, arena), shown_at(job, "ended-ms", arena),
                 standing_of(service, arena));
        if (json_member(job, "error"))
            GRID_ROW(&grid, "", "", "", text_at(job, "error"));
        for (size_t i = 0; i < json_array_size(skipped); i++)
            GRID_ROW(&grid, "", "", "",
                     arena_printf(arena, "skips %s: %s",
                                  text_at(json_array_get(skipped, i), "file"),
                                  text_at(json_array_get(skipped, i), "reason")));
    }
}

static Status status(const void *opaque, Arena *arena, Error *err)
{
    static const char *const figures[] = {"snapshot-id",  "rows",      "bytes", "data-files",
                                          "delete-files", "snapshots", "index", "error"};
    const JobOptions *options = opaque;
    Target target;
    json_t *reply, *brief = json_give(json_object(), arena);
    TRY(target_of(&options->client, options->table, arena, &target, err));
    const char *path =
        client_query(target_path(&target, "status", arena), "branch", options->branch, arena);
    TRY(target_call(&target, "GET", path, NULL, arena, &reply, err));
    if (options->client.json)
        return show_object(&options->client, reply);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (json_member(reply, figures[i]))
            json_put(brief, figures[i], json_incref(json_member(reply, figures[i])));
    if (json_is_true(json_member(reply, "deletion-held")))
        json_put_text(brief, "deletion", "on hold until `frazil doctor` passes");
    TRY(show_object(&options->client, brief));
    putchar('\n');
    print_services(json_member(reply, "services"), arena);
    return OK;
}

static bool has_ended(const json_t *job)
{
    return json_member(job, "ended-ms");
}

// Keeps `job` up to date.
static Status await_end(const Member *member, json_t *job, Error *err)
{
    for (int64_t pause_ms = POLL_FIRST_MS; !has_ended(job);
         pause_ms = MIN(2 * pause_ms, POLL_MAX_MS)) {
        SCOPED(arena_release) Arena scratch = {0};
        const json_t *progress = json_member(job, "progress");
        progress_show(arena_printf(&scratch, "%s, job %s: %s", text_at(job, "service"),
                                   member->name, text_at(job, "state")),
                      json_integer_value(json_member(progress, "done")),
                      json_integer_value(json_member(progress, "total")));
        clock_sleep_ms(pause_ms);
        json_t *newer;
        TRY_WITH(member_call(member, "GET", "", NULL, &scratch, &newer, err), err,
                 "while waiting for job %s", member->name);
        json_object_clear(job);
        json_object_update(job, newer);
    }
    return OK;
}

static Status see_through(const Client *client, json_t *job, Arena *arena, Error *err)
{
    const Member member = {client, &jobs, arena_strdup(arena, text_at(job, "id"))};
    const Status status = await_end(&member, job, err);
    progress_clear();
    TRY(status);
    const bool is_completed = text_equal(text_at(job, "state"), "completed");
    const int64_t took_ms = json_integer_value(json_member(job, "ended-ms")) -
                            json_integer_value(json_member(job, "created-ms"));
    if (is_completed || client->json)
        TRY(show_outcome(client, job, "%s of %s: completed in %.2f s%s", text_at(job, "service"),
                         shown_at(job, SHOWN_NAME, arena), (double)took_ms / SECOND_MS,
                         json_is_true(json_member(job, "dry-run"))
                             ? ", as a dry run that changed nothing"
                             : ""));
    if (!is_completed)
        return FAIL(err, ERR_CORRUPT, "job %s %s%s%s", member.name, text_at(job, "state"),
                    json_member(job, "error") ? ": " : "", text_at(job, "error"));
    return client->json ? OK : show_object(client, json_member(job, "result"));
}

static Status run_service(const JobOptions *options, const char *service, Arena *arena, Error *err)
{
    Target target;
    json_t *job;
    TRY(target_of(&options->client, options->table, arena, &target, err));
    const char *path = target_path(&target, client_path("services/%s", service, arena), arena);
    path = client_query(path, "branch", options->branch, arena);
    path = client_query(path, "full", options->full ? "true" : NULL, arena);
    path = client_query(path, "dry-run", options->dry_run ? "true" : NULL, arena);
    TRY(target_call(&target, "POST", path, NULL, arena, &job, err));
    return options->no_wait
               ? show_outcome(&options->client, job, "Started job %s", text_at(job, "id"))
               : see_through(&options->client, job, arena, err);
}

static Status compact(const void *options, Arena *arena, Error *err)
{
    return run_service(options, "compact", arena, err);
}

static Status clean(const void *options, Arena *arena, Error *err)
{
    return run_service(options, "clean", arena, err);
}

static Status run(const void *options, Arena *arena, Error *err)
{
    return run_service(options, ((const JobOptions *)options)->service, arena, err);
}

static Status list(const void *opaque, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {
        {"ID", "id"},   {"SERVICE", "service"},    {"TABLE", SHOWN_NAME}, {"STATE", "state"},
        {"REF", "ref"}, {"CREATED", "created-ms"}, {"DETAIL", "detail"},  {0}};
    const JobOptions *options = opaque;
    const char *path = client_query(client_query(jobs.path, "pageSize", options->limit, arena),
                                    "state", options->state, arena);
    json_t *reply;
    if (!text_equal(options->client.ref, DEFAULT_REF))
        path = client_query(path, "ref", options->client.ref, arena);
    if (options->table) {
        Target target;
        TRY(target_of(&options->client, options->table, arena, &target, err));
        TRY(target_call(&target, "GET",
                        client_query(target.iceberg_path, "snapshots", "refs", arena), NULL, arena,
                        &reply, err));
        path =
            client_query(path, "table-uuid", shown_at(reply, "metadata.table-uuid", arena), arena);
    }
    TRY(client_call(&options->client, "GET", path, NULL, arena, &reply, err));
    const json_t *items = json_member(reply, jobs.key);
    for (size_t i = 0; !options->client.json && i < json_array_size(items); i++) {
        json_t *job = json_array_get(items, i);
        if (!json_member(job, "ref"))
            json_put_text(job, "ref", json_object_get(job, "ref") ? "(deleted)" : DEFAULT_REF);
        json_put_text(job, "detail", shown_outcome(job, arena));
        json_put_text(job, "state", arena_strdup(arena, state_shown(job, arena)));
    }
    return show_list(&options->client, reply, jobs.key, columns);
}

static Status show(const void *opaque, Arena *arena, Error *err)
{
    const JobOptions *options = opaque;
    return member_show(&(Member){&options->client, &jobs, options->id}, "GET", "", NULL, arena,
                       err);
}

static Status wait_for(const void *opaque, Arena *arena, Error *err)
{
    const JobOptions *options = opaque;
    json_t *job;
    TRY(member_call(&(Member){&options->client, &jobs, options->id}, "GET", "", NULL, arena, &job,
                    err));
    return see_through(&options->client, job, arena, err);
}

// The route would forget a job that has ended, which is not what was asked.
static Status cancel(const void *opaque, Arena *arena, Error *err)
{
    const JobOptions *options = opaque;
    const Member member = {&options->client, &jobs, options->id};
    json_t *job, *nothing;
    TRY(member_call(&member, "GET", "", NULL, arena, &job, err));
    if (has_ended(job))
        return FAIL(err, ERR_CONFLICT, "job %s has already ended: %s", options->id,
                    text_at(job, "state"));
    if (!options->dry_run)
        TRY(member_call(&member, "DELETE", "", NULL, arena, &nothing, err));
    return show_outcome(&options->client, job, "%s job %s, %s of %s",
                        options->dry_run ? "Would cancel" : "Cancelling", options->id,
                        text_at(job, "service"), shown_at(job, SHOWN_NAME, arena));
}

#define WITH(flags) TAKES(flags, JobOptions)

const Command job_commands[] = {
    {"status", "Show a table's counts, and what each service has done", "frazil status shop.orders",
     WITH(status_flags), status},
    {"compact", "Merge a table's small files now, and drop its deleted rows",
     "frazil compact shop.orders --full", WITH(compact_flags), compact},
    {"clean", "Expire old snapshots now, and delete the files whose grace has passed",
     "frazil clean shop.orders --dry-run", WITH(clean_flags), clean},
    {"run", "Run index, deletes, cluster, retention, statistics, mirror, orphans or import now",
     "frazil run orphans shop.orders --dry-run", WITH(run_flags), run},
    {"job list", "List the services' jobs, newest first; on main, those of all refs",
     "frazil job list --state failed", WITH(list_flags), list},
    {"job show", "Show a job", "frazil job show 12", WITH(id_flags), show},
    {"job wait", "Wait until a job has ended", "frazil job wait 12", WITH(id_flags), wait_for},
    {"job cancel", "Stop a job", "frazil job cancel 12", WITH(cancel_flags), cancel},
    {0},
};
