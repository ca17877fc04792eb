#include "tests/unit/temp_folder.h"

#include "server/db/migrations.h"

#include <pthread.h>

static const char *const step_1[] = {"CREATE TABLE t (id BIGINT PRIMARY KEY, word TEXT)",
                                     "INSERT INTO t VALUES (1, 'one')"};
static const char *const step_2[] = {"ALTER TABLE t ADD COLUMN n BIGINT NOT NULL DEFAULT 5"};
static const char *const broken_step[] = {"DELETE FROM t", "INSERT INTO nowhere VALUES (1)"};
static const Migration steps[] = {{step_1, 2}, {step_2, 1}, {broken_step, 2}};

static void close_db(void *db)
{
    db_close(db);
}

static const char *new_path(Arena *arena)
{
    return arena_printf(arena, "%s/test.db", temp_folder(arena));
}

static Db *open_at(const char *path, size_t version, Arena *arena)
{
    Error err;
    Db *db = NULL;
    assert_ok(db_open_with(path, steps, version, &db, &err));
    arena_defer(arena, close_db, db);
    return db;
}

static int64_t number(Db *db, const char *sql)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    DbRows rows;
    assert_ok(db_read(db, SQL_PLAIN(sql), &arena, &rows, &err));
    assert_int_equal(rows.count, 1);
    return rows.items[0][0].integer;
}

TEST(migrations_run_once_in_order_and_all_or_nothing)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    Db *refused;
    const char *path = new_path(&arena);
    open_at(path, 1, &arena);
    assert_fails(db_open_with(path, steps, 3, &refused, &err), ERR_IO, "migration 3");
    assert_int_equal(number(open_at(path, 1, &arena), "SELECT count(*) FROM t"), 1);
    assert_int_equal(number(open_at(path, 2, &arena), "SELECT n FROM t"), 5);
    assert_int_equal(number(open_at(path, 2, &arena), "SELECT count(*) FROM t"), 1);
    assert_fails(db_open_with(path, steps, 1, &refused, &err), ERR_UNSUPPORTED,
                 "schema version 2, but this frazil knows only up to 1");
}

TEST(the_catalog_opens_durably_with_its_main_ref)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    Db *db = NULL;
    assert_ok(db_open(new_path(&arena), &db, &err));
    arena_defer(&arena, close_db, db);
    assert_int_equal(number(db, "SELECT id FROM refs WHERE name = 'main'"), 1);
    assert_int_equal(number(db, "SELECT max(version) FROM schema_versions"),
                     catalog_migration_count);
    assert_int_equal(number(db, "SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
    assert_int_equal(number(db, "PRAGMA synchronous"), 3); // EXTRA
    assert_int_equal(number(db, "PRAGMA journal_size_limit"), 16 << 20);
}

TEST(values_bind_by_their_number_and_come_back_whole)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    DbRows rows;
    assert_ok(db_read(open_at(new_path(&arena), 1, &arena),
                      SQL("SELECT $3, $1, $2, $1, $4", db_int(INT64_MIN), db_text("it's é"),
                          db_text(NULL), db_text("")),
                      &arena, &rows, &err));
    const DbValue *row = rows.items[0];
    assert_int_equal(row[0].kind, DB_NULL);
    assert_true(row[1].integer == INT64_MIN && row[3].integer == INT64_MIN);
    assert_string_equal(row[2].text, "it's é");
    assert_string_equal(row[4].text, "");
}

TEST(a_transaction_is_unseen_until_it_commits)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    Db *db = open_at(new_path(&arena), 1, &arena);
    for (int commit = 0; commit <= 1; commit++) {
        SCOPED(txn_end) Txn txn = {0};
        int64_t changed = 0;
        assert_ok(txn_begin(db, &txn, &err));
        assert_ok(txn_execute(&txn, SQL("INSERT INTO t VALUES ($1, 'a'), (3, 'b')", db_int(2)),
                              &changed, &err));
        assert_int_equal(changed, 2);
        assert_int_equal(number(db, "SELECT count(*) FROM t"), 1); // And the reader did not wait.
        if (commit)
            assert_ok(txn_commit(&txn, &err));
    }
    assert_int_equal(number(db, "SELECT count(*) FROM t"), 3);
    assert_fails(db_write(db, SQL_PLAIN("INSERT INTO t VALUES (1, 'again')"), NULL, &err),
                 ERR_EXISTS, "UNIQUE");
}

TEST(nothing_commits_after_the_engine_rolled_back)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    Db *db = open_at(new_path(&arena), 1, &arena);
    SCOPED(txn_end) Txn txn = {0};
    assert_ok(txn_begin(db, &txn, &err));
    assert_fails(
        txn_execute(&txn, SQL_PLAIN("INSERT OR ROLLBACK INTO t VALUES (1, 'a')"), NULL, &err),
        ERR_EXISTS, "UNIQUE");
    assert_fails(txn_execute(&txn, SQL_PLAIN("DELETE FROM t"), NULL, &err), ERR_IO, "rolled back");
    assert_fails(txn_commit(&txn, &err), ERR_IO, "rolled back");
    assert_int_equal(number(db, "SELECT count(*) FROM t"), 1);
}

static Status add_one(Db *db, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    SCOPED(txn_end) Txn txn = {0};
    DbRows rows;
    TRY(db_read(db, SQL_PLAIN("SELECT n FROM t"), &arena, &rows, err));
    TRY(txn_begin(db, &txn, err));
    TRY(txn_query(&txn, SQL_PLAIN("SELECT n FROM t"), &arena, &rows, err));
    TRY(txn_execute(&txn, SQL("UPDATE t SET n = $1", db_int(rows.items[0][0].integer + 1)), NULL,
                    err));
    return txn_commit(&txn, err);
}

static void *add_five(void *db)
{
    Error err;
    for (int i = 0; i < 5 && add_one(db, &err) == OK;)
        i++;
    return NULL;
}

TEST(transactions_run_one_at_a_time_across_handles)
{
    SCOPED(arena_release) Arena arena = {0};
    const char *path = new_path(&arena);
    Db *handles[] = {open_at(path, 2, &arena), open_at(path, 2, &arena)};
    pthread_t threads[24];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_five, handles[i % 2]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(number(handles[0], "SELECT n FROM t"), 5 + 5 * COUNT_OF(threads));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(migrations_run_once_in_order_and_all_or_nothing),
        cmocka_unit_test(the_catalog_opens_durably_with_its_main_ref),
        cmocka_unit_test(values_bind_by_their_number_and_come_back_whole),
        cmocka_unit_test(a_transaction_is_unseen_until_it_commits),
        cmocka_unit_test(nothing_commits_after_the_engine_rolled_back),
        cmocka_unit_test(transactions_run_one_at_a_time_across_handles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
