// Drives the record index. Each line of input is a JSON array of commands, which run on a thread
// each, and is answered by an array of replies.
//
//   index_tool WAREHOUSE CACHE BUDGET STORED_SIZE RUN_ROWS
//
// A command has "do", "metadata" and perhaps "snapshot". "find" takes "keys", each an array of
// texts; "maintain" takes "store" and "cancel".
#include "base/text.h"
#include "storage/column/value_text.h"
#include "storage/index/index.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static Storage storage;
static Indexes *indexes;

static Status open_view(const json_t *command, Arena *arena, TableView *out, Error *err)
{
    const char *file;
    const Metadata *metadata;
    int64_t snapshot_id = NO_SNAPSHOT;
    TRY(json_need_string(command, "metadata", &file, err));
    TRY(json_maybe_int64(command, "snapshot", &snapshot_id, err));
    TRY(metadata_load(storage.store, file, arena, &metadata, err));
    const Snapshot *old = metadata_snapshot(metadata, snapshot_id);
    TRY(view_open(&storage, metadata, old ? old : metadata_head(metadata, MAIN_BRANCH), arena, out,
                  err));
    if (old)
        out->schema = metadata_schema(metadata, old->schema_id);
    return OK;
}

static Status append_key(Column *batch, const KeySpec *key, const json_t *texts, Arena *arena,
                         Error *err)
{
    for (size_t i = 0; i < key->fields.count; i++) {
        const Field *field = key->fields.items[i];
        Value value;
        TRY(value_parse(&field->type, bytes_of(json_string_value(json_array_get(texts, i))), arena,
                        &value, err));
        column_append((Column *)column_find(batch, field->id), value);
    }
    column_add_slots(batch, NULL, 1);
    return OK;
}

static Status find(const TableView *view, const json_t *command, Arena *arena, json_t *reply,
                   Error *err)
{
    KeySpec key;
    json_t *keys;
    TRY(key_spec_of(view->metadata, view->schema, arena, &key, err));
    TRY(json_need_array(command, "keys", &keys, err));
    SCOPED(column_free) Column batch = column_of(&key.type);
    for (size_t i = 0; i < json_array_size(keys); i++)
        TRY(append_key(&batch, &key, json_array_get(keys, i), arena, err));
    KeyHash *hashes = ARENA_ARRAY(arena, KeyHash, batch.count);
    key_hash_rows(&key, &batch, hashes);

    IndexMatches matches;
    TRY(index_find(indexes, view, hashes, batch.count, arena, &matches, err));
    json_t *found = json_array();
    json_put(reply, "matches", found);
    for (size_t i = 0; i < matches.count; i++) {
        const IndexMatch *match = &matches.items[i];
        json_array_append_new(found, json_pack("[IsI]", (json_int_t)match->key, match->file->path,
                                               (json_int_t)match->position));
    }
    return OK;
}

static Status maintain(const TableView *view, const json_t *command, Arena *arena, json_t *reply,
                       Error *err)
{
    const atomic_bool cancel = json_is_true(json_member(command, "cancel"));
    IndexReport report;
    const IndexUpkeep upkeep = {.may_store = !json_is_false(json_member(command, "store")),
                                .cancel = &cancel};
    const Status status = index_maintain(indexes, view, &upkeep, arena, &report, err);
    json_put_int(reply, "files", report.indexed_files);
    json_put_int(reply, "rows", report.indexed_rows);
    json_put_int(reply, "merged", report.merged_segments);
    json_t *obsolete = json_array();
    json_put(reply, "obsolete", obsolete);
    for (size_t i = 0; i < report.obsolete.count; i++)
        json_array_append_new(obsolete, json_string(report.obsolete.items[i]));
    return status;
}

static Status describe(const TableView *view, json_t *reply, Error *err)
{
    IndexBacklog backlog;
    int64_t keys;
    TRY(index_count_keys(indexes, view, &keys, err));
    TRY(index_backlog(indexes, view, &backlog, err));
    json_put_int(reply, "keys", keys);
    json_put_int(reply, "unindexed", backlog.unindexed_files);
    json_put_int(reply, "size", backlog.size);
    json_put(reply, "wants_merge", json_boolean(backlog.wants_merge));
    return OK;
}

static Status obey(const json_t *command, json_t *reply, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    const char *verb;
    TableView view;
    TRY(json_need_string(command, "do", &verb, err));
    TRY(open_view(command, &arena, &view, err));
    if (text_equal(verb, "find"))
        return find(&view, command, &arena, reply, err);
    if (text_equal(verb, "maintain"))
        return maintain(&view, command, &arena, reply, err);
    if (text_equal(verb, "status"))
        return describe(&view, reply, err);
    if (!text_equal(verb, "forget"))
        return FAIL(err, ERR_INVALID, "unknown command %s", verb);
    indexes_forget(indexes, view.metadata->uuid);
    return OK;
}

// Blocks signals, as a server's workers do.
static void *answer(void *command)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    json_t *reply = json_object();
    Error err;
    if (obey(command, reply, &err) != OK)
        json_put_text(reply, "error", err.message);
    return reply;
}

static Status answer_line(const char *line, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    json_t *commands, *replies = json_give(json_array(), &arena);
    TRY(json_parse(bytes_of(line), &arena, &commands, err));
    pthread_t *threads = ARENA_ARRAY(&arena, pthread_t, json_array_size(commands));
    for (size_t i = 0; i < json_array_size(commands); i++)
        if (pthread_create(&threads[i], NULL, answer, json_array_get(commands, i)) != 0)
            abort();
    for (size_t i = 0; i < json_array_size(commands); i++) {
        void *reply;
        pthread_join(threads[i], &reply);
        json_array_append_new(replies, reply);
    }
    json_dumpf(replies, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    return OK;
}

static Status serve(char **args, Error *err)
{
    const char *root = args[0];
    TRY(store_open(&(StoreOptions){.roots = {&root, 1, 1}}, &storage.store, err));
    TRY(indexes_open(args[1], atoll(args[2]), &indexes, err));
    indexes_set_limits(indexes, (IndexLimits){atoll(args[3]), (size_t)atoll(args[4])});
    storage.cache = cache_open(16 << 20);
    char *line = NULL;
    Status status = OK;
    for (size_t capacity = 0; status == OK && getline(&line, &capacity, stdin) > 0;)
        status = answer_line(line, err);
    free(line);
    return status;
}

int main(int argc, char **argv)
{
    Error err = {"usage: index_tool WAREHOUSE CACHE BUDGET STORED_SIZE RUN_ROWS"};
    json_object_seed(0);
    const bool failed = argc != 6 || serve(argv + 1, &err) != OK;
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    indexes_close(indexes);
    cache_close(storage.cache);
    store_close(storage.store);
    storage = (Storage){0}; // So that LeakSanitizer sees what is left.
    indexes = NULL;
    return failed;
}
