#include "server/jobs/delegation.h"

#include "base/child.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/services/spark_call.h"

#include <inttypes.h>

#define OF_TABLE " WHERE ref = $1 AND uuid = $2"

Status delegation_load(const Subject *subject, const Map **out, Error *err)
{
    DbRows rows;
    TRY(db_read(subject->workshop->catalog->db,
                SQL("SELECT snapshot_id, ordering FROM delegated" OF_TABLE,
                    db_int(subject->table.name.ref), db_text(subject->table.metadata->uuid)),
                subject->arena, &rows, err));
    Map *orderings = ARENA_NEW(subject->arena, Map);
    for (size_t i = 0; i < rows.count; i++)
        map_put(orderings, bytes_at(&rows.items[i][0].integer, sizeof(int64_t)),
                &rows.items[i][1].integer, subject->arena);
    *out = orderings;
    return OK;
}

Status delegation_forget_table(Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    return txn_execute(txn, SQL("DELETE FROM delegated" OF_TABLE, db_int(ref), db_text(uuid)), NULL,
                       err);
}

// ---- Choosing ----

typedef struct Share {
    const ContentFile *member;
    double planned_size;
    bool must_stay;
    const char *sql; // NULL unless it goes to Spark.
} Share;

// Rewrites are no writes. A snapshot that has left the metadata is no newer than those that remain.
static bool is_fresh(const Subject *subject, const ContentFile *file)
{
    const Metadata *metadata = subject->table.metadata;
    const Snapshot *adder = metadata_snapshot(metadata, file->snapshot_id);
    if (adder && text_equal(adder->operation, "replace"))
        return false;
    const int64_t written_ms = (adder ? adder : metadata->snapshots.items[0])->timestamp_ms;
    return clock_after(written_ms, subject->settings.spark_quiet_ms) > subject->now_ms;
}

// Spark would take all of the partition, and with its own rights. So it gets none with a file that
// is out of the table's reach. Returns false if it must get nothing: its filter would also take in
// files of another spec.
static bool screen_shares(const Bench *bench, const Map *shares)
{
    const FileSet *files = bench->view.files;
    for (size_t i = 0; i < files->list.count; i++) {
        const FileList *some = &files->manifests[i]->files;
        if (some->count && files->list.items[i].spec_id != bench->view.metadata->spec->id)
            return false;
        for (size_t j = 0; j < some->count; j++) {
            const ContentFile *file = some->items[j];
            Share *share = map_get(shares, file->partition_key);
            if (share && !share->must_stay)
                share->must_stay =
                    is_fresh(&bench->subject, file) ||
                    store_check_reach(bench->view.storage.store, file->path, &(Error){0}) != OK ||
                    store_check_allowed(bench->view.storage.store, file->path, &(Error){0}) != OK;
        }
    }
    return true;
}

static Strings name_in_spark(const SparkOptions *spark, const TableName *table, Arena *arena)
{
    Strings name = {0};
    VEC_PUSH(arena, name, spark->catalog);
    static const char separator[] = {NAMESPACE_SEPARATOR, '\0'};
    for (char *rest = arena_strdup(arena, table->namespace); rest;)
        VEC_PUSH(arena, name, strsep(&rest, separator));
    VEC_PUSH(arena, name, table->name);
    return name;
}

// Sets the statement of each share that may go now, in the bench's arena.
static void word_shares(const Bench *bench, const Ordering *ordering, const Map *shares)
{
    const Subject *subject = &bench->subject;
    const bool may_go = shares->entries.count && screen_shares(bench, shares);
    SparkCall call = {
        name_in_spark(&subject->workshop->spark, &subject->table.name, subject->arena),
        bench->view.metadata, .ordering = ordering};
    for (size_t i = 0; i < shares->entries.count; i++) {
        Share *share = shares->entries.items[i].value;
        call.member = share->member;
        const bool goes =
            may_go && !share->must_stay && call.member->spec_id == call.metadata->spec->id;
        share->sql = goes ? spark_call_sql(&call, subject->arena) : NULL;
    }
}

// Spark would not pass over a file that cannot be read.
static void keep_damaged(const Bench *bench, const char *path, const Map *shares)
{
    const ContentFile *file = fileset_find(bench->view.files, path);
    Share *share = file ? map_get(shares, file->partition_key) : NULL;
    if (share)
        share->must_stay = true;
}

// By partition key.
static Map choose_shares(const Bench *bench, const CompactPolicy *policy, const CompactPlan *plan)
{
    Arena *arena = bench->subject.arena;
    Map planned = {0}, large = {0};
    for (size_t i = 0; i < plan->groups.count; i++) {
        const ContentFile *member = plan->groups.items[i].files.items[0];
        MapEntry *entry = map_entry(&planned, member->partition_key, arena);
        Share *share = entry->value = entry->value ? entry->value : ARENA_NEW(arena, Share);
        share->member = member;
        share->planned_size += plan->groups.items[i].size;
        if (share->planned_size >= (double)policy->settings->spark_min_size)
            map_put(&large, member->partition_key, share, arena);
    }
    for (size_t i = 0; i < plan->skipped.count; i++)
        keep_damaged(bench, plan->skipped.items[i].path, &large);
    for (size_t i = 0; policy->resting && i < policy->resting->entries.count; i++)
        keep_damaged(bench, arena_string(arena, policy->resting->entries.items[i].key), &large);
    word_shares(bench, policy->ordering, &large);
    return large;
}

// ---- Running ----

typedef struct Transcript {
    int64_t job;
    Error telling; // The line most likely to say why it failed.
    bool names_exception;
} Transcript;

static void note_line(void *context, const char *line)
{
    Transcript *transcript = context;
    log_info("job %" PRId64 ", Spark: %s", transcript->job, line);
    if (transcript->names_exception || strchr(" \t", *line))
        return;
    error_set(&transcript->telling, "%s", line);
    transcript->names_exception = strstr(line, "Exception: ") && !strstr(line, " WARN ");
}

static Status call_spark(Run *run, const char *sql, Error *err)
{
    static const char *const settings[] = {SPARK_CALL_SETTINGS};
    SCOPED(arena_release) Arena scratch = {0};
    const SparkOptions *spark = &run->workshop->spark;
    Transcript transcript = {.job = run->job.id};
    static const char *const hidden[] = {"FRAZIL_", "PG", NULL}; // Credentials, and the database's.
    ChildCall call = {.hidden_prefixes = hidden, note_line, &transcript, &run->cancel};
    VEC_PUSH(&scratch, call.arguments, spark->program);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        VEC_PUSH(&scratch, call.arguments, "--conf");
        VEC_PUSH(&scratch, call.arguments, settings[i]);
    }
    for (size_t i = 0; i < spark->arguments.count; i++)
        VEC_PUSH(&scratch, call.arguments, spark->arguments.items[i]);
    VEC_PUSH(&scratch, call.arguments, "-e");
    VEC_PUSH(&scratch, call.arguments, sql);
    log_info("job %" PRId64 " goes to Spark: %s", run->job.id, sql);
    const Status status = child_run(&call, err);
    if (status != ERR_IO || !*transcript.telling.message)
        return status;
    error_prefix(&transcript.telling, "%s", err->message);
    *err = transcript.telling;
    return status;
}

// Those of the partition that `set` has and `other` lacks.
static FileList files_only_in(const FileSet *set, const FileSet *other, const Share *share,
                              Arena *arena)
{
    const FileList all = fileset_subtract(set, other, arena);
    FileList some = {0};
    for (size_t i = 0; i < all.count; i++)
        if (bytes_equal(all.items[i]->partition_key, share->member->partition_key))
            VEC_PUSH(arena, some, all.items[i]);
    return some;
}

// Also drops the notes of snapshots that have no file left in the table.
static Status note_snapshots(const Bench *after, const Map *made, const Ordering *ordering,
                             Error *err)
{
    const Subject *subject = &after->subject;
    const DbValue ref = db_int(subject->table.name.ref), uuid = db_text(after->view.metadata->uuid);
    const FileList files = fileset_data_files(after->view.files, subject->arena);
    Map live = {0};
    for (size_t i = 0; i < files.count; i++)
        map_entry(&live, bytes_at(&files.items[i]->snapshot_id, sizeof(int64_t)), subject->arena);
    SCOPED(txn_end) Txn txn = {0};
    DbRows noted;
    TRY(txn_begin(subject->workshop->catalog->db, &txn, err));
    TRY(txn_query(&txn, SQL("SELECT snapshot_id FROM delegated" OF_TABLE, ref, uuid),
                  subject->arena, &noted, err));
    for (size_t i = 0; i < noted.count; i++)
        if (!map_has(&live, bytes_at(&noted.items[i][0].integer, sizeof(int64_t))))
            TRY(txn_execute(&txn,
                            SQL("DELETE FROM delegated" OF_TABLE " AND snapshot_id = $3", ref, uuid,
                                noted.items[i][0]),
                            NULL, err));
    for (size_t i = 0; i < made->entries.count; i++)
        TRY(txn_execute(&txn,
                        SQL("INSERT INTO delegated (ref, uuid, snapshot_id, ordering)"
                            " VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                            ref, uuid, db_int(((const Snapshot *)made->entries.items[i].value)->id),
                            db_int(ordering ? (int64_t)ordering->fingerprint : -1)),
                        NULL, err));
    return txn_commit(&txn, err);
}

// What Spark did is read from the table, and not from what it printed.
static Status take_stock(Run *run, const Bench *before, const Share *share,
                         const Ordering *ordering, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Bench after;
    TRY(bench_open(run, &scratch, &after, err));
    const FileList gone = files_only_in(before->view.files, after.view.files, share, &scratch);
    const FileList come = files_only_in(after.view.files, before->view.files, share, &scratch);
    FileTotals removed = {0}, added = {0};
    for (size_t i = 0; i < gone.count; i++)
        file_totals_add(&removed, gone.items[i]);
    if (!removed.data_files)
        return FAIL(
            err, ERR_IO,
            "Spark ended well, but the partition is as it was: does its catalog %s lead here?",
            run->workshop->spark.catalog);
    Map made = {0};
    int64_t snapshot_id = 0;
    for (size_t i = 0; i < come.count; i++) {
        const Snapshot *adder = metadata_snapshot(after.view.metadata, come.items[i]->snapshot_id);
        if (!adder || !text_equal(adder->operation, "replace"))
            continue;
        file_totals_add(&added, come.items[i]);
        map_put(&made, bytes_at(&adder->id, sizeof adder->id), adder, &scratch);
        snapshot_id = adder->id;
    }
    run_report_commit(run, snapshot_id, &removed, &added);
    run_add_count(run, "rewritten-data-files", removed.data_files);
    return note_snapshots(&after, &made, ordering, err);
}

static void drop_groups(CompactPlan *plan, const Map *shares)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->groups.count; i++) {
        const Share *share = map_get(shares, plan->groups.items[i].files.items[0]->partition_key);
        if (!share || !share->sql)
            plan->groups.items[kept++] = plan->groups.items[i];
    }
    plan->groups.count = kept;
}

// The share was chosen before the others ran, perhaps hours ago. The table may since have been
// written to or renamed, and then the share may be left for a later job.
static Status hand_over(Run *run, Share share, const Ordering *ordering, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Bench bench;
    Map alone = {0};
    TRY(bench_open(run, &scratch, &bench, err));
    map_put(&alone, share.member->partition_key, &share, &scratch);
    word_shares(&bench, ordering, &alone);
    if (!share.sql)
        return OK;
    TRY(db_check_fence(run->workshop->catalog->db, err));
    TRY(call_spark(run, share.sql, err));
    TRY(take_stock(run, &bench, &share, ordering, err));
    run_add_count(run, "delegated-partitions", 1);
    return OK;
}

Status delegation_run(Run *run, const Bench *bench, const CompactPolicy *policy, CompactPlan *plan,
                      Error *err)
{
    if (!run->workshop->spark.program || run->job.table.ref != MAIN_REF ||
        !text_equal(run->job.options.branch, MAIN_BRANCH))
        return OK;
    const Map shares = choose_shares(bench, policy, plan);
    Status first = OK;
    for (size_t i = 0; i < shares.entries.count && first != ERR_CANCELLED; i++) {
        const Share *share = shares.entries.items[i].value;
        if (share->sql && run->job.options.dry_run) {
            run_add_count(run, "delegated-partitions", 1);
        } else if (share->sql) {
            Error cause;
            run_report_progress(run, (int64_t)i, (int64_t)shares.entries.count);
            const Status status = hand_over(run, *share, policy->ordering, &cause);
            if (status == ERR_CANCELLED || (status != OK && first == OK)) {
                first = status;
                *err = cause;
            }
        }
    }
    if (!run->job.options.dry_run)
        drop_groups(plan, &shares);
    return first;
}
