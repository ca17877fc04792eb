#include "server/db/transfer.h"

#include "base/buffer.h"
#include "server/db/migrations.h"

#define PAGE_ROWS 512
#define INSERT_ROWS 32
#define IS_BACKUP 1 // Values of the counter is-copy.
#define HAS_MOVED 2

// A statement is known by its address, so those that are made here outlast both databases.
typedef struct Transfer {
    Arena texts;
    Db *sqlite, *postgres;
} Transfer;

static void transfer_end(Transfer *transfer)
{
    db_close(transfer->sqlite);
    db_close(transfer->postgres);
    arena_release(&transfer->texts);
}

// The statements for one table. A page starts after the primary key of the last row before it.
typedef struct Shape {
    size_t column_count;
    VEC(size_t) key; // Columns.
    const char *first_page, *next_page, *insert_one, *insert_many;
} Shape;

static void append_places(Buffer *out, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s$%zu", i ? ", " : "(", first + i + 1);
    buffer_append_byte(out, ')');
}

static const char *insert_sql(const char *table, const char *columns, size_t column_count,
                              size_t rows, Arena *arena)
{
    SCOPED(buffer_free) Buffer sql = {0};
    buffer_printf(&sql, "INSERT INTO %s (%s) VALUES", table, columns);
    for (size_t i = 0; i < rows; i++) {
        buffer_append_byte(&sql, i ? ',' : ' ');
        append_places(&sql, i * column_count, column_count);
    }
    return arena_string(arena, buffer_bytes(&sql));
}

// The names are those of our own migrations, which need no quotes.
static Status read_shape(Txn *sqlite, const char *table, Arena *arena, Shape *out, Error *err)
{
    SCOPED(buffer_free) Buffer columns = {0}, key = {0}, places = {0};
    DbRows rows;
    TRY(txn_query(sqlite,
                  SQL("SELECT name, pk FROM pragma_table_info($1) ORDER BY pk", db_text(table)),
                  arena, &rows, err));
    *out = (Shape){.column_count = rows.count};
    for (size_t i = 0; i < rows.count; i++) {
        buffer_printf(&columns, "%s%s", i ? ", " : "", rows.items[i][0].text);
        if (!rows.items[i][1].integer)
            continue;
        buffer_printf(&key, "%s%s", key.size ? ", " : "", rows.items[i][0].text);
        VEC_PUSH(arena, out->key, i);
    }
    const char *all = buffer_string(&columns), *order = buffer_string(&key);
    out->insert_one = insert_sql(table, all, rows.count, 1, arena);
    out->insert_many = insert_sql(table, all, rows.count, INSERT_ROWS, arena);
    const char *select = out->first_page = arena_printf(arena, "SELECT %s FROM %s", all, table);
    if (!out->key.count)
        return OK;
    append_places(&places, 0, out->key.count);
    out->first_page = arena_printf(arena, "%s ORDER BY %s LIMIT %d", select, order, PAGE_ROWS);
    out->next_page = arena_printf(arena, "%s WHERE (%s) > %s ORDER BY %s LIMIT %d", select, order,
                                  buffer_string(&places), order, PAGE_ROWS);
    return OK;
}

static Status insert_rows(Txn *to, const Shape *shape, DbRows rows, Arena *arena, Error *err)
{
    const size_t width = shape->column_count;
    DbValue *values = ARENA_ARRAY(arena, DbValue, INSERT_ROWS * width);
    for (size_t first = 0, count; first < rows.count; first += count) {
        count = rows.count - first >= INSERT_ROWS ? INSERT_ROWS : 1;
        for (size_t i = 0; i < count; i++)
            memcpy(values + i * width, rows.items[first + i], width * sizeof *values);
        const char *sql = count == 1 ? shape->insert_one : shape->insert_many;
        TRY(txn_execute(to, (Statement){sql, values, count * width}, NULL, err));
    }
    return OK;
}

static Status copy_table(Txn *from, Txn *to, const Shape *shape, Error *err)
{
    SCOPED(arena_release) Arena last = {0};
    for (Statement page = SQL_PLAIN(shape->first_page);;) {
        SCOPED(arena_release) Arena scratch = {0};
        DbRows rows;
        TRY(txn_query(from, page, &scratch, &rows, err));
        TRY(insert_rows(to, shape, rows, &scratch, err));
        if (!shape->key.count || rows.count < PAGE_ROWS)
            return OK;
        arena_release(&last);
        DbValue *key = ARENA_ARRAY(&last, DbValue, shape->key.count);
        for (size_t i = 0; i < shape->key.count; i++) {
            key[i] = rows.items[rows.count - 1][shape->key.items[i]];
            key[i].text = arena_strdup(&last, key[i].text);
        }
        page = (Statement){shape->next_page, key, shape->key.count};
    }
}

// `sqlite` is one of the two, and says which tables there are. Those that are referred to come
// first. Leases stay behind, since their holders do.
static Status copy_tables(Txn *from, Txn *to, Txn *sqlite, Arena *arena, Error *err)
{
    DbRows tables;
    TRY(txn_query(sqlite,
                  SQL_PLAIN("SELECT name FROM sqlite_master WHERE type = 'table'"
                            " AND name NOT IN ('schema_versions', 'leases')"
                            " AND name NOT LIKE 'sqlite%' ORDER BY name <> 'refs', name"),
                  arena, &tables, err));
    for (size_t i = 0; i < tables.count; i++) {
        const char *table = tables.items[i][0].text;
        Shape shape;
        TRY(read_shape(sqlite, table, arena, &shape, err));
        // Migrations leave rows in some.
        TRY(txn_execute(to, SQL_PLAIN(arena_printf(arena, "DELETE FROM %s", table)), NULL, err));
        TRY_WITH(copy_table(from, to, &shape, err), err, "table %s", table);
    }
    return OK;
}

static Status check_no_rows(Txn *postgres, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(postgres,
                  SQL_PLAIN("SELECT 1 FROM pg_tables"
                            " WHERE schemaname = current_schema AND tablename = 'counters'"),
                  &scratch, &rows, err));
    if (rows.count)
        TRY(txn_query(postgres, SQL_PLAIN("SELECT 1 FROM counters LIMIT 1"), &scratch, &rows, err));
    return rows.count ? FAIL(err, ERR_EXISTS,
                             "the PostgreSQL database holds a catalog, which is never overwritten: "
                             "give an empty one")
                      : OK;
}

Status transfer_check_vacant(const char *url, Error *err)
{
    SCOPED(transfer_end) Transfer transfer = {.postgres = db_attach(url)};
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin_reading(transfer.postgres, &txn, err));
    return check_no_rows(&txn, err);
}

static Statement label(const DbValue *value)
{
    return (Statement){"INSERT INTO counters (name, last) VALUES ('is-copy', $1)"
                       " ON CONFLICT (name) DO UPDATE SET last = $1",
                       value, 1};
}

// From then on, the Db's one connection keeps all others out of the file.
static Status seize(Db *sqlite, DbValue *out_label, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    DbRows rows;
    TRY(db_write(sqlite, SQL_PLAIN("PRAGMA locking_mode = EXCLUSIVE"), NULL, err));
    TRY_WITH(txn_begin(sqlite, &txn, err), err, "every server on the file must stop first");
    TRY(txn_query(&txn, SQL_PLAIN("SELECT last FROM counters WHERE name = 'is-copy'"), &scratch,
                  &rows, err));
    *out_label = db_int(rows.count ? rows.items[0][0].integer : 0);
    return out_label->integer == IS_BACKUP
               ? FAIL(err, ERR_CONFLICT, "the file is a backup: pass it to `frazil restore`")
               : OK;
}

static Status fill_postgres(Transfer *transfer, Error *err)
{
    SCOPED(txn_end) Txn from = {0}, to = {0};
    TRY(txn_begin(transfer->sqlite, &from, err));
    TRY(txn_begin(transfer->postgres, &to, err));
    TRY(txn_execute(&to, SQL_PLAIN("SET LOCAL idle_in_transaction_session_timeout = 0"), NULL,
                    err));
    TRY(check_no_rows(&to, err));
    TRY(copy_tables(&from, &to, &from, &transfer->texts, err));
    TRY(txn_execute(&to, label(&(DbValue){.kind = DB_INTEGER}), NULL, err));
    return txn_commit(&to, err);
}

// The file is labelled first, so that no crash leaves two catalogs that could both be served.
Status transfer_to_postgres(const char *file, const char *url, Error *err)
{
    SCOPED(transfer_end) Transfer transfer = {.sqlite = db_attach(file)};
    DbValue before;
    TRY(transfer_check_vacant(url, err));
    TRY(seize(transfer.sqlite, &before, err));
    TRY(db_migrate(transfer.sqlite, err));
    TRY(db_open(url, &transfer.postgres, err));
    TRY(db_write(transfer.sqlite, label(&(DbValue){DB_INTEGER, HAS_MOVED, NULL}), NULL, err));
    const Status status = fill_postgres(&transfer, err);
    if (status != OK && status != ERR_OUTCOME_UNKNOWN)
        (void)!db_write(transfer.sqlite, label(&before), NULL, &(Error){0});
    return status;
}

Status transfer_from_postgres(const char *url, const char *file, Error *err)
{
    SCOPED(transfer_end) Transfer transfer = {.postgres = db_attach(url)};
    SCOPED(txn_end) Txn from = {0}, to = {0};
    DbRows rows;
    TRY(txn_begin_reading(transfer.postgres, &from, err));
    TRY_WITH(txn_query(&from, SQL_PLAIN("SELECT MAX(version) FROM schema_versions"),
                       &transfer.texts, &rows, err),
             err, "it is no catalog of frazil's");
    const int64_t version = rows.items[0][0].integer;
    TRY(migrations_check_version(version, catalog_migration_count, err));
    TRY(db_open_with(file, catalog_migrations, (size_t)version, &transfer.sqlite, err));
    TRY(txn_begin(transfer.sqlite, &to, err));
    TRY(copy_tables(&from, &to, &to, &transfer.texts, err));
    return txn_commit(&to, err);
}
