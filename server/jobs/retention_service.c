// Removes rows by age. Manifests tell when the first row is due, so until then nothing runs. They
// go on naming rows that have been deleted, so each job also leaves a note of what it has read.
#include "base/text.h"
#include "server/jobs/deferral.h"
#include "server/jobs/rewriting.h"
#include "storage/services/retention.h"

#include <inttypes.h>

#define IS_OFF "frazil.retention.column and frazil.retention.max-age-ms are not both set"
#define NEW_FILES_PAUSE_MS (5 * SECOND_MS) // Between jobs, for rows that arrive already too old.
#define NOTE "checked"

// The files of a snapshot that had rows due by `at_ms` have no live row due before `next_ms`.
typedef struct Note {
    int64_t snapshot_id, sequence_number, at_ms, next_ms;
} Note;

// *out_is_on is false for a table without retention.
static Status read_rule(const Subject *subject, bool *out_is_on, RetentionRule *out, Error *err)
{
    const char *column = properties_get(&subject->properties, RETENTION_COLUMN_PROPERTY);
    const int64_t max_age_ms = subject->settings.retention_max_age_ms;
    *out_is_on = column && max_age_ms >= 0;
    return *out_is_on ? retention_rule_of(subject->table.metadata, column, max_age_ms, out, err)
                      : OK;
}

static void write_note(Run *run, const RetentionRule *rule, Note note)
{
    json_t *json = json_object();
    json_put_int(json, "field-id", rule->column->id);
    json_put_int(json, "max-age-ms", rule->max_age_ms);
    json_put_text(json, "snapshot-id", arena_printf(&run->arena, "%" PRId64, note.snapshot_id));
    json_put_int(json, "sequence-number", note.sequence_number);
    json_put_int(json, "at-ms", note.at_ms);
    if (note.next_ms != NEVER_MS)
        json_put_int(json, "next-due-ms", note.next_ms);
    json_put(run->result, NOTE, json);
}

// A rollback past the noted snapshot revives rows, and shows in an older head.
static bool is_behind_head(const TableView *view, const Note *note)
{
    const Snapshot *snapshot = view->snapshot;
    for (size_t steps = view->metadata->snapshots.count; snapshot && steps; steps--) {
        if (snapshot->id == note->snapshot_id)
            return true;
        if (snapshot->sequence_number < note->sequence_number)
            return false;
        snapshot = metadata_snapshot(view->metadata, snapshot->parent_id);
    }
    return !metadata_snapshot(view->metadata, note->snapshot_id);
}

// A note that does not hold comes back with an `at_ms` before all times.
static Note read_note(const Job *last, const RetentionRule *rule, const TableView *view)
{
    SCOPED(arena_release) Arena scratch = {0};
    Note note = {.next_ms = NEVER_MS};
    json_t *result, *json;
    int64_t field_id, max_age_ms;
    const char *snapshot_id;
    Error ignored;
    const bool holds =
        last && last->result && text_equal(last->options.branch, MAIN_BRANCH) &&
        json_parse(bytes_of(last->result), &scratch, &result, &ignored) == OK &&
        json_need_object(result, NOTE, &json, &ignored) == OK &&
        json_need_int64(json, "field-id", &field_id, &ignored) == OK &&
        json_need_int64(json, "max-age-ms", &max_age_ms, &ignored) == OK &&
        json_need_string(json, "snapshot-id", &snapshot_id, &ignored) == OK &&
        json_need_int64(json, "sequence-number", &note.sequence_number, &ignored) == OK &&
        json_need_int64(json, "at-ms", &note.at_ms, &ignored) == OK &&
        json_maybe_int64(json, "next-due-ms", &note.next_ms, &ignored) == OK &&
        text_to_int64(bytes_of(snapshot_id), &note.snapshot_id) && field_id == rule->column->id &&
        max_age_ms == rule->max_age_ms && is_behind_head(view, &note);
    return holds ? note : (Note){.sequence_number = -1, .at_ms = INT64_MIN, .next_ms = NEVER_MS};
}

// Format v1 has no sequence numbers, so there a file's age is that of its snapshot.
static bool was_seen(const TableView *view, const Note *note, const ContentFile *file)
{
    if (note->sequence_number < 0 || file->snapshot_id == note->snapshot_id)
        return note->sequence_number >= 0;
    if (view->metadata->format_version > 1)
        return file->file_sequence_number <= note->sequence_number;
    const Snapshot *adder = metadata_snapshot(view->metadata, file->snapshot_id);
    const Snapshot *noted = metadata_snapshot(view->metadata, note->snapshot_id);
    return noted && (!adder || adder->timestamp_ms < noted->timestamp_ms);
}

// What the table's files say of the time to come.
typedef struct Outlook {
    FileList due;
    int64_t seen_ms, unseen_ms; // When the first row is due, in files that the note covers or not.
    int64_t noted_ms;           // The note's `next_ms`, if some file is spared by it.
    SkippedFiles skipped;
} Outlook;

// A file that goes whole is never opened, so it may be of any format.
static bool can_be_handled(Screen *screen, const ContentFile *file, Lifetime life, int64_t now_ms)
{
    const TableView *view = screen->view;
    SCOPED(arena_release) Arena scratch = {0};
    return (life.last_ms <= now_ms &&
            !spec_has_unknown_transform(metadata_spec(view->metadata, file->spec_id))) ||
           screen_passes(screen, file, fileset_deletes_for(view->files, file, &scratch));
}

static Outlook look_ahead(const Subject *subject, const TableView *view, const RetentionRule *rule,
                          const Note *note, const Map *resting)
{
    Outlook outlook = {.seen_ms = NEVER_MS, .unseen_ms = NEVER_MS, .noted_ms = NEVER_MS};
    Screen screen = screen_of(view, resting, subject->arena);
    const FileList files = fileset_data_files(view->files, subject->arena);
    for (size_t i = 0; i < files.count; i++) {
        const ContentFile *file = files.items[i];
        const Lifetime life = retention_lifetime(rule, view->metadata, file);
        const bool is_seen = was_seen(view, note, file);
        const bool is_noted = is_seen && life.first_ms <= note->at_ms;
        const int64_t due_ms = is_noted ? MIN(note->next_ms, life.last_ms) : life.first_ms;
        if (life.first_ms <= subject->now_ms &&
            !can_be_handled(&screen, file, life, subject->now_ms)) {
            if (life.last_ms > subject->now_ms)
                outlook.seen_ms = MIN(outlook.seen_ms, life.last_ms);
            continue;
        }
        if (due_ms <= subject->now_ms)
            VEC_PUSH(subject->arena, outlook.due, file);
        else if (is_noted)
            outlook.noted_ms = note->next_ms;
        int64_t *first_ms = is_seen ? &outlook.seen_ms : &outlook.unseen_ms;
        *first_ms = MIN(*first_ms, due_ms);
    }
    outlook.skipped = screen.skipped;
    return outlook;
}

static int64_t interval_ms(const Settings *settings)
{
    return settings->retention_interval_ms >= 0 ? settings->retention_interval_ms
                                                : MIN(settings->retention_max_age_ms / 10, HOUR_MS);
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = IS_OFF};
    RetentionRule rule;
    bool is_on;
    if (read_rule(subject, &is_on, &rule, err) != OK) {
        out->reason = arena_strdup(subject->arena, err->message);
        return OK;
    }
    if (!is_on)
        return OK;
    TableView view;
    KnownFaults known;
    TRY(subject_open_main(subject, &view, err));
    TRY(faults_load(subject, retention_service.name, &view, &known, err));
    const Note note = read_note(last, &rule, &view);
    const Outlook outlook = look_ahead(subject, &view, &rule, &note, &known.resting);
    const int64_t pause_ms = interval_ms(&subject->settings), last_ms = last ? last->ended_ms : 0;
    const int64_t due_ms = MIN(MAX(outlook.seen_ms, clock_after(last_ms, pause_ms)),
                               MAX(outlook.unseen_ms, last_ms + MIN(pause_ms, NEW_FILES_PAUSE_MS)));

    // No engine's commit can be rebased over it.
    int64_t quiet_ms;
    TRY(deferral_quiet_time(subject, &quiet_ms, err));
    const int64_t longest_ms =
        clock_after(MAX(due_ms, subject->table.created_ms), subject->settings.compact_max_delay_ms);
    out->run_ms = MAX(due_ms, MIN(quiet_ms, longest_ms));
    out->skipped = outlook.skipped;
    out->reason =
        !outlook.due.count
            ? "no row is too old"
            : arena_printf(subject->arena, "files that may have rows past their age: %zu%s",
                           outlook.due.count,
                           out->run_ms > MAX(due_ms, subject->now_ms) ? "; waiting for quiet" : "");
    faults_judge(&known, subject, last, out);
    return OK;
}

typedef struct Removal {
    Bench bench;
    Retention retention;
    Publication publication;

    // What the change came to.
    RetentionCounts counts;
    bool is_whole;
    Note note;
} Removal;

// A job may take long, and a mistaken age be corrected meanwhile.
static Status check_rule(const Removal *removal, const TableView *head, bool *out_holds, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Subject subject = removal->bench.subject;
    Policy policy;
    subject.table.metadata = head->metadata;
    TRY(policy_load(subject.workshop->catalog->db, &subject.table, &scratch, &policy, err));
    subject.properties = policy.properties;
    subject.settings = policy.settings;
    const RetentionRule *then = &removal->retention.rule;
    RetentionRule now;
    TRY(read_rule(&subject, out_holds, &now, err));
    *out_holds =
        *out_holds && now.column->id == then->column->id && now.max_age_ms <= then->max_age_ms;
    return OK;
}

static Status make_change(void *context, const Output *output, const TableView *head, bool riding,
                          Arena *arena, Change *out, Error *err)
{
    (void)riding;
    Removal *removal = context;
    Retention found = removal->retention, made;
    bool holds;
    TRY(check_rule(removal, head, &holds, err));
    if (!holds)
        found.files.count = 0;
    TRY(retention_change(&found, &removal->bench.view, output, head, arena, out, &made, err));
    removal->counts = retention_count(&made);
    removal->is_whole = made.files.count == removal->retention.files.count;
    return OK;
}

static Status find_rows(Run *run, Removal *removal, FaultTally *tally, Error *err)
{
    Bench *bench = &removal->bench;
    const Subject *subject = &bench->subject;
    const RetentionRule *rule = &removal->retention.rule;
    JobHistory history = {0};
    KnownFaults known;
    if (!run->job.requested)
        TRY(job_log_history(run->workshop->catalog->db, run->job.table.ref, run->job.uuid,
                            run->job.service, &run->arena, &history, err));
    TRY(faults_load_for(run, subject, &bench->view, &known, err));
    const Note earlier = read_note(history.last_ended, rule, &bench->view);
    const Outlook outlook = look_ahead(subject, &bench->view, rule, &earlier, &known.resting);
    tally_add_skipped(tally, run, &outlook.skipped);
    // Files that were not read must not pass for having been.
    removal->note.next_ms = MIN(outlook.noted_ms, known.retry_ms);
    for (size_t i = 0; i < outlook.due.count; i++) {
        int64_t next_ms;
        TRY(retention_add_file(&removal->retention, &bench->tools, outlook.due.items[i],
                               run->job.options.dry_run, &run->arena, &tally->faults, &next_ms,
                               err));
        removal->note.next_ms = MIN(removal->note.next_ms, next_ms);
        run_report_progress(run, (int64_t)i + 1, (int64_t)outlook.due.count);
    }
    return OK;
}

static Status remove_rows(Run *run, FaultTally *tally, Error *err)
{
    Removal *removal = ARENA_NEW(&run->arena, Removal);
    Bench *bench = &removal->bench;
    bool is_on;
    TRY(bench_open(run, &run->arena, bench, err));
    TRY(read_rule(&bench->subject, &is_on, &removal->retention.rule, err));
    if (!is_on || !bench->view.snapshot) {
        json_put_text(run->result, "note", is_on ? NULL : IS_OFF);
        return OK;
    }
    removal->retention.now_ms = bench->subject.now_ms;
    TRY(find_rows(run, removal, tally, err));

    Publication *publication = &removal->publication;
    *publication =
        (Publication){.run = run, .make = make_change, .context = removal, .changes_rows = true};
    removal->counts = retention_count(&removal->retention);
    removal->is_whole = true;
    if (removal->retention.files.count && !run->job.options.dry_run)
        TRY(deferral_publish_now(publication, err));
    run_report_commit(run, publication->snapshot_id, &publication->removed, &publication->added);
    run_add_count(run, "removed-rows", removal->counts.rows);
    run_add_count(run, "dropped-data-files", removal->counts.dropped_files);
    run_add_count(run, "rewritten-data-files", removal->counts.rewritten_files);

    Note *note = &removal->note;
    note->snapshot_id =
        publication->snapshot_id ? publication->snapshot_id : bench->view.snapshot->id;
    note->sequence_number = bench->view.snapshot->sequence_number;
    note->at_ms = removal->retention.now_ms;
    if (removal->is_whole && !tally->faults.files.count && !run->job.options.dry_run)
        write_note(run, &removal->retention.rule, *note);
    return OK;
}

static Status run(Run *run, Error *err)
{
    FaultTally tally = {0};
    return tally_finish(&tally, run, remove_rows(run, &tally, err), err);
}

const Service retention_service = {
    .name = "retention", .is_heavy = true, .assess = assess, .run = run};
