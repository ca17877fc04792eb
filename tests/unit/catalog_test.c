// What the catalog tells its listeners, and its compare-and-swap. The rest is tested over HTTP.
#include "tests/unit/temp_folder.h"

#include "server/catalog/journal.h"
#include "server/catalog/namespaces.h"
#include "server/catalog/tables.h"

#include <unistd.h>

typedef struct Fixture {
    Arena arena;
    Catalog catalog;
    Buffer recorded, landed;
    bool refuse;
} Fixture;

static const TableName name = {MAIN_REF, "ns", "t"};

// A letter for the kind, then whether there was a table before and after.
static void note(Buffer *notes, const TableEvent *event)
{
    buffer_printf(notes, "%c%d%d ", "CUDP"[event->kind], !!event->before, !!event->after);
}

static Status on_record(void *context, Txn *txn, const TableEvent *event, Error *err)
{
    Fixture *fixture = context;
    assert_non_null(txn->connection);
    if (fixture->refuse)
        return FAIL(err, ERR_IO, "the listener refuses");
    note(&fixture->recorded, event);
    return OK;
}

static void on_landed(void *context, const TableEvent *event)
{
    Fixture *fixture = context;
    note(&fixture->landed, event);
}

static int open_fixture(void **state)
{
    Error err;
    Fixture *fixture = *state = heap_alloc(1, sizeof *fixture);
    Catalog *catalog = &fixture->catalog;
    const char *folder = temp_folder(&fixture->arena);
    StoreOptions options = {0};
    VEC_PUSH(&fixture->arena, options.roots, arena_printf(&fixture->arena, "%s/w", folder));
    assert_ok(store_open(&options, &catalog->storage.store, &err));
    assert_ok(db_open(arena_printf(&fixture->arena, "%s/db", folder), &catalog->db, &err));
    catalog->storage.cache = cache_open(1 << 20);
    catalog->warehouse = store_roots(catalog->storage.store)->items[0];
    static pthread_mutex_t publishing = PTHREAD_MUTEX_INITIALIZER;
    catalog->publishing = &publishing;
    catalog_subscribe(
        catalog, (CatalogListener){.record = on_record, .landed = on_landed, .context = fixture});
    assert_ok(catalog_create_namespace(catalog, MAIN_REF, "ns", &(Properties){0}, &err));
    return 0;
}

static int close_fixture(void **state)
{
    Fixture *fixture = *state;
    db_close(fixture->catalog.db);
    cache_close(fixture->catalog.storage.cache);
    store_close(fixture->catalog.storage.store);
    buffer_free(&fixture->recorded);
    buffer_free(&fixture->landed);
    arena_release(&fixture->arena);
    free(fixture);
    return 0;
}

static Status create(Fixture *fixture, Table *out, Error *err)
{
    const NewTable table = {.schema = json_give(json_pack("{s[]}", "fields"), &fixture->arena)};
    return catalog_create_table(&fixture->catalog, &name, table, &fixture->arena, out, err);
}

static Status swap(Fixture *fixture, const Table *before, Error *err)
{
    const Metadata *after = metadata_seal(before->metadata, before->metadata, &fixture->arena);
    TRY(metadata_save(fixture->catalog.storage.store, after, err));
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(fixture->catalog.db, &txn, err));
    return catalog_swap(&fixture->catalog, &txn, before, after, err);
}

static Table load(Fixture *fixture)
{
    Error err;
    Table table;
    assert_ok(catalog_load_table(&fixture->catalog, &name, &fixture->arena, &table, &err));
    return table;
}

static void assert_events(Fixture *fixture, const char *expected)
{
    assert_string_equal(buffer_string(&fixture->recorded), expected);
    assert_string_equal(buffer_string(&fixture->landed), expected);
}

TEST(listeners_hear_of_every_change)
{
    Fixture *fixture = *state;
    Error err;
    Table first, again;
    assert_ok(create(fixture, &first, &err));
    assert_false(load(fixture).adopted);
    assert_ok(swap(fixture, &first, &err));
    assert_ok(catalog_register_table(&fixture->catalog, &name, first.metadata->file, true,
                                     &fixture->arena, &again, &err));
    assert_true(load(fixture).adopted);
    assert_ok(catalog_drop_table(&fixture->catalog, &name, true, &err));
    assert_events(fixture, "C01 U11 D10 C01 P10 ");
    assert_int_equal(access(first.metadata->file + strlen("file://"), F_OK), 0);
}

TEST(a_listener_that_fails_undoes_the_change)
{
    Fixture *fixture = *state;
    Error err;
    Table table;
    fixture->refuse = true;
    assert_fails(create(fixture, &table, &err), ERR_IO, "refuses");
    fixture->refuse = false;
    assert_ok(create(fixture, &table, &err));
    fixture->refuse = true;
    assert_fails(swap(fixture, &table, &err), ERR_IO, "refuses");
    assert_fails(catalog_drop_table(&fixture->catalog, &name, false, &err), ERR_IO, "refuses");
    assert_ptr_equal(load(fixture).metadata, table.metadata); // From the cache.
    assert_events(fixture, "C01 ");
}

TEST(a_swap_needs_the_pointer_that_it_read)
{
    Fixture *fixture = *state;
    Error err;
    Table first;
    assert_ok(create(fixture, &first, &err));
    assert_ok(swap(fixture, &first, &err));
    assert_fails(swap(fixture, &first, &err), ERR_CONFLICT, "changed or dropped");
    const Table second = load(fixture);
    assert_ok(catalog_drop_table(&fixture->catalog, &name, false, &err));
    assert_ok(create(fixture, &first, &err));
    assert_fails(swap(fixture, &second, &err), ERR_CONFLICT, "changed or dropped");
    assert_events(fixture, "C01 U11 D10 C01 ");
}

TEST(unreadable_metadata_is_dropped_with_no_table_before)
{
    Fixture *fixture = *state;
    Error err;
    Table table;
    assert_ok(create(fixture, &table, &err));
    assert_int_equal(unlink(table.metadata->file + strlen("file://")), 0);
    cache_close(fixture->catalog.storage.cache);
    fixture->catalog.storage.cache = cache_open(1 << 20);
    assert_ok(catalog_drop_table(&fixture->catalog, &name, true, &err));
    assert_events(fixture, "C01 P00 ");
}

static void pruning_leaves_the_journal_its_cursor(void **state)
{
    Fixture *fixture = *state;
    Db *db = fixture->catalog.db;
    Error err;
    Table table;
    JournalPage page;
    assert_ok(create(fixture, &table, &err));
    assert_ok(journal_prune(db, clock_now_ms(), &err));
    assert_ok(journal_read(db, MAIN_REF, 0, 10, &fixture->arena, &page, &err));
    assert_int_equal(page.items.count, 2);

    assert_ok(journal_prune(db, clock_now_ms() + 2 * JOURNAL_LIFETIME_MS, &err));
    assert_fails(journal_read(db, MAIN_REF, 0, 10, &fixture->arena, &page, &err), ERR_GONE,
                 "earliest cursor is 1");
    assert_ok(journal_read(db, MAIN_REF, 2, 10, &fixture->arena, &page, &err));
    assert_int_equal(page.items.count, 0);
    assert_int_equal(page.cursor, 2);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, open_fixture, close_fixture)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(listeners_hear_of_every_change),
        WITH_FIXTURE(a_listener_that_fails_undoes_the_change),
        WITH_FIXTURE(a_swap_needs_the_pointer_that_it_read),
        WITH_FIXTURE(unreadable_metadata_is_dropped_with_no_table_before),
        WITH_FIXTURE(pruning_leaves_the_journal_its_cursor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
