// A stream that reads another table's changes. Its one lane is the source's UUID, and its offset
// the last snapshot applied. Each of the source's commits lands whole.
#include "base/clock.h"
#include "base/text.h"
#include "server/ingest/stream_run.h"
#include "server/timeline/consumers.h"
#include "server/timeline/feed.h"
#include "storage/column/column_json.h"
#include "storage/text/log_position.h"

#include <inttypes.h>

#define COMMITS_A_BATCH 32
#define BAD_ROWS_MAX 1000 // In one commit, since each costs another reading of it.

// Some commits of the source, which each pass reads anew.
typedef struct Stretch {
    Run *run;
    const Table *source;
    FeedOptions options;
    Strings key; // For the write.
    // The target has another key, which may pass from one of the source's rows to another. So the
    // stretch is one commit, whose removals go before its other rows.
    bool removes_first;
    Map left_out; // Row numbers.
    int64_t row_count;
} Stretch;

typedef struct ChangeReader {
    RowReader reader;
    Stretch *stretch;
    Arena *arena;
    Feed *feed;
    int64_t number;
    bool has_removed; // It is reading the feed a second time.
    DatumTree tree;
} ChangeReader;

static const char *const op_names[] = {"", "+I", "-U", "+U", "-D"};

// The source has settled the order of its changes, which a rollback may take against its log.
static bool is_passed_on(const Field *field)
{
    return !text_equal(field->name, LOG_POSITION_COLUMN);
}

static Status begin_reading(ChangeReader *reader, Error *err)
{
    const Stretch *stretch = reader->stretch;
    TRY(feed_open(stretch->run->host->catalog, stretch->source, &stretch->options, reader->arena,
                  &reader->feed, err));
    const Type *type = feed_type(reader->feed);
    VEC(Field) fields = {0};
    for (size_t i = 0; i < type->field_count; i++) {
        if (is_passed_on(&type->fields[i]))
            VEC_PUSH(reader->arena, fields, type->fields[i]);
    }
    const Type columns = {.kind = TYPE_STRUCT, .fields = fields.items, .field_count = fields.count};
    return reader->reader.sink.declare(reader->reader.sink.context, &columns, err);
}

static Status step_changes(RowReader *self, Error *err)
{
    ChangeReader *reader = (ChangeReader *)self;
    FeedBatch batch;
    if (!reader->feed)
        TRY(begin_reading(reader, err));
    TRY(feed_read(reader->feed, &batch, err));
    const Column *rows = batch.rows;
    for (size_t slot = 0; slot < rows->count; slot++) {
        reader->stretch->row_count = ++reader->number;
        if (map_has(&reader->stretch->left_out, bytes_at(&reader->number, sizeof reader->number)))
            continue;
        const bool removes = batch.ops[slot] == ROW_RETRACT || batch.ops[slot] == ROW_DELETE;
        if (reader->stretch->removes_first && removes == reader->has_removed)
            continue;
        datum_tree_clear(&reader->tree);
        datum_tree_add(&reader->tree, DATUM_OBJECT, bytes_of(op_names[batch.ops[slot]]));
        for (size_t i = 0; i < rows->type->field_count; i++) {
            const Field *field = &rows->type->fields[i];
            if (is_passed_on(field))
                datum_tree_add_slot(&reader->tree, &rows->children[i], slot, bytes_of(field->name));
        }
        datum_tree_end(&reader->tree, 0);
        TRY_WITH(datum_tree_check(&reader->tree, 0, err), err, RECORD_WORD " %" PRId64,
                 reader->number);
        TRY(self->sink.take(self->sink.context, datum_tree_root(&reader->tree), reader->number,
                            err));
    }
    if (!rows->count && reader->stretch->removes_first && !reader->has_removed) {
        reader->has_removed = true;
        reader->number = 0;
        return begin_reading(reader, err);
    }
    self->ended = !rows->count;
    return OK;
}

static RowReader *open_changes(void *stretch, RowSink sink, Arena *arena)
{
    ChangeReader *reader = ARENA_NEW(arena, ChangeReader);
    *reader = (ChangeReader){{.step = step_changes, .sink = sink}, stretch, .arena = arena};
    datum_tree_tie(&reader->tree, arena);
    return &reader->reader;
}

static Status set_aside(Stretch *stretch, int64_t end_id, size_t number, Arena *arena, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer row = {0};
    const char *reason = arena_strdup(&scratch, err->message);
    Feed *feed;
    FeedBatch batch;
    TRY(feed_open(stretch->run->host->catalog, stretch->source, &stretch->options, &scratch, &feed,
                  err));
    size_t slot = number - 1;
    for (;; slot -= batch.rows->count) {
        TRY(feed_read(feed, &batch, err));
        if (!batch.rows->count)
            return FAIL(err, ERR_IO, "the changes have no row %zu: %s", number, reason);
        if (slot < batch.rows->count)
            break;
    }
    column_write_json(&row, batch.rows, slot);
    row.size--;
    buffer_printf(&row, ",\"_op\":\"%s\"}", op_names[batch.ops[slot]]);
    run_add_dead_letter(stretch->run,
                        &(DeadLetter){table_name_shown(&stretch->source->name, &scratch), end_id,
                                      (int64_t)number, .value = buffer_bytes(&row),
                                      .reason = reason});
    map_entry(&stretch->left_out, arena_copy(arena, bytes_at(&number, sizeof number)), arena);
    return OK;
}

static Strings key_paths(const Table *table, Arena *arena)
{
    const Schema *schema = table->metadata->schema;
    Strings key = {0};
    for (size_t i = 0; i < schema->key_ids.count; i++)
        VEC_PUSH(arena, key, type_path(&schema->type, schema->key_ids.items[i], arena));
    return key;
}

static Status choose_key(Stretch *stretch, Arena *arena, Error *err)
{
    const StreamSpec *spec = &stretch->run->spec;
    const bool appends = spec->op && *spec->op == WRITE_APPEND;
    const Strings own = key_paths(stretch->source, arena);
    Table target;
    const Status status =
        catalog_load_table(stretch->run->host->catalog, &spec->table, arena, &target, err);
    if (status != ERR_NO_TABLE)
        TRY(status);
    stretch->key = spec->key.count || status == OK || appends ? spec->key : own;
    const Strings key = status == OK ? key_paths(&target, arena) : stretch->key;
    for (size_t i = 0; !appends && key.count && i < own.count; i++) {
        bool is_kept = false;
        for (size_t j = 0; j < key.count; j++)
            is_kept |= text_equal(own.items[i], key.items[j]);
        stretch->removes_first |= !is_kept;
    }
    return OK;
}

static Status write_stretch(Stretch *stretch, Advance *advance, size_t *out_culprit, Error *err)
{
    const StreamSpec *spec = &stretch->run->spec;
    SCOPED(arena_release) Arena arena = {0};
    const Progress progress = {spec->name, {advance, 1, 1}};
    RunWrite write = {spec->table, .key = stretch->key, .progress = &progress,
                      .record_count = &stretch->row_count};
    *out_culprit = 0;
    TRY(row_source_of_origin((RowOrigin){open_changes, stretch}, &spec->options, &arena,
                             &write.source, err));
    return run_write(stretch->run, &write, &arena, out_culprit, err);
}

static bool is_stopping(const void *run)
{
    return ((const Run *)run)->must_stop;
}

// Applies the next commits after *position, if there are any, and moves it.
static Status apply_next(Run *run, const Table *source, Offset stored, Offset *position, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Stretch stretch = {run, source,
                       .options = {.from_id = position->next,
                                   .branch = run->spec.source_branch,
                                   .max_commits = COMMITS_A_BATCH,
                                   .spill_folder = run->host->spill_folder,
                                   .should_stop = is_stopping,
                                   .context = run}};
    TRY(choose_key(&stretch, &arena, err));
    if (stretch.removes_first)
        stretch.options.max_commits = 1;
    for (;;) {
        SCOPED(arena_release) Arena scratch = {0};
        Feed *feed;
        TRY(feed_open(run->host->catalog, source, &stretch.options, &scratch, &feed, err));
        Advance advance = {source->metadata->uuid, stored, {feed_end_id(feed), position->epoch}};
        size_t culprit = 0;
        const bool has_news = advance.to.next != position->next || position->epoch != stored.epoch;
        const Status status = has_news ? write_stretch(&stretch, &advance, &culprit, err) : OK;
        if (status == OK || status == ERR_NO_ROW) {
            *position = advance.to;
            return OK;
        }
        if (!culprit)
            return status;
        if (stretch.options.max_commits > 1) { // So that a row's place is the same on every try.
            stretch.options.max_commits = 1;
            continue;
        }
        if (culprit == SOME_RECORD) {
            error_prefix(err, "snapshot %" PRId64, advance.to.next);
            return status;
        }
        if (!run->spec.dead_letter.name || stretch.left_out.entries.count == BAD_ROWS_MAX) {
            error_prefix(err, "snapshot %" PRId64 ", change %zu", advance.to.next, culprit);
            return status;
        }
        TRY(set_aside(&stretch, advance.to.next, culprit, &arena, err));
    }
}

static const char *consumer_name(const StreamSpec *spec, Arena *arena)
{
    return arena_printf(arena, "stream-%s", spec->name);
}

static Status hold(Catalog *catalog, const StreamSpec *spec, const Table *source,
                   int64_t snapshot_id, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Consumer consumer = {consumer_name(spec, &scratch),
                         .hold = {spec->source_branch, snapshot_id, spec->hold_ms}};
    Consumer held;
    const Status status = consumer_get(catalog->db, source, consumer.name, &scratch, &held, err);
    if (status == ERR_NOT_FOUND) {
        const Status made = consumer_create(catalog->db, source, &consumer, err);
        return made == ERR_EXISTS ? ERR_CONFLICT : made;
    }
    TRY(status);
    return held.hold.snapshot_id == snapshot_id
               ? OK
               : consumer_advance(catalog->db, source, &consumer, NULL, err);
}

static void report(Run *run, const Table *source, int64_t position)
{
    const Metadata *metadata = source->metadata;
    const Snapshot *snapshot = metadata_head(metadata, run->spec.source_branch);
    int64_t lag = 0;
    for (; snapshot && snapshot->id != position && (size_t)lag < metadata->snapshots.count; lag++)
        snapshot = metadata_snapshot(metadata, snapshot->parent_id);
    json_t *id = position == NO_SNAPSHOT ? json_null() : json_sprintf("%" PRId64, position);
    run_show_position(run, json_pack("{sIso}", "lag", (json_int_t)lag, "snapshot-id", id));
}

// Where the stream is. That is past what the table has while no row has yet made the table.
typedef struct Follower {
    bool is_known;
    Offset stored, position;
} Follower;

static Status follow(Run *run, StreamRow *row, Follower *follower, bool *out_moved, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Catalog *catalog = run->host->catalog;
    Table source;
    const json_t *lanes;
    TRY(catalog_load_table(catalog, &run->spec.source, &arena, &source, err));
    TRY(run_load_offsets(run, &run->spec.table, &arena, &lanes, err));
    const char *uuid = source.metadata->uuid;
    const Offset stored = offsets_get(lanes, uuid);
    if (!json_member(row->pins, uuid))
        return FAIL(err, ERR_GONE,
                    "the source is now another table; resume the stream with a start");
    TRY(run_forget_jump(run, row, uuid, stored, err));
    if (!follower->is_known || stored.next != follower->stored.next ||
        stored.epoch != follower->stored.epoch)
        *follower = (Follower){true, stored, run_start_of(row, uuid, stored)};
    const int64_t before = follower->position.next;
    TRY(hold(catalog, &run->spec, &source, before, err));
    report(run, &source, before);
    if (!run->only_watches)
        TRY(apply_next(run, &source, stored, &follower->position, err));
    *out_moved = follower->position.next != before;
    return OK;
}

Status table_stream_read(Run *run, StreamRow *row, Arena *arena, Error *err)
{
    (void)arena;
    for (Follower follower = {0}; !run->must_stop;) {
        bool has_moved;
        TRY(follow(run, row, &follower, &has_moved, err));
        run_show_waiting(run, NULL);
        if (!has_moved)
            run_sleep(run, run->spec.batch_ms);
    }
    return OK;
}

Status table_stream_begin(Catalog *catalog, const StreamSpec *spec, StreamRow *row, Arena *arena,
                          Error *err)
{
    const char *branch = spec->source_branch;
    Table source;
    Start start;
    int64_t id;
    TRY(stream_start_read(spec, row->start, arena, &start, err));
    TRY(catalog_load_table(catalog, &spec->source, arena, &source, err));
    TRY(feed_find_head(&source, branch, &id, err));
    if (start.kind == START_TIME)
        TRY(feed_start_at(catalog->db, &source, branch, start.number, &id, err));
    else if (start.kind != START_LATEST)
        id = start.kind == START_SNAPSHOT ? start.number : NO_SNAPSHOT;
    TRY(feed_check_start(catalog->db, &source, branch, id, err));
    const char *uuid = source.metadata->uuid;
    if (!json_member(row->pins, uuid)) // That also says which table the source is.
        offsets_put(row->pins, uuid, (Offset){id, 0});
    run_put_pin(row, uuid, id);
    row->start = NULL;
    return OK;
}

Status table_stream_end(Catalog *catalog, const StreamSpec *spec, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Table source;
    Status status = catalog_load_table(catalog, &spec->source, &scratch, &source, err);
    if (status == OK)
        status = consumer_delete(catalog->db, &source, consumer_name(spec, &scratch), err);
    return status == ERR_NO_TABLE || status == ERR_NOT_FOUND ? OK : status;
}
