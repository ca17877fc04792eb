#include "storage/write/body_parquet.h"

#include "storage/parquet/reader.h"
#include "storage/store/backend.h"

#include <inttypes.h>

#define ROOT "request"
#define LOCATION ROOT "/body"
#define ROWS_A_STEP 64

struct ParquetBody {
    StoreBackend backend; // Serves the spool as the one object of `store`.
    const Spool *spool;
    Store *store;
    const ParquetFile *file;
    Type type;
};

typedef struct ParquetRows {
    RowReader reader;
    const ParquetBody *body;
    Arena *arena;
    Projection projection;
    ParquetReader *parquet;
    Column *batch;
    size_t slot;
    int64_t row_number;
    DatumTree tree;
} ParquetRows;

static Status open_spool(__attribute__((unused)) StoreBackend *self,
                         __attribute__((unused)) StorePath path, Arena *arena, StoreReader **out,
                         __attribute__((unused)) Error *err)
{
    *out = ARENA_NEW(arena, StoreReader);
    return OK;
}

static Status read_spool(StoreReader *reader, int64_t offset, size_t size, uint8_t *out, Error *err)
{
    return spool_read(((const ParquetBody *)reader->backend)->spool, offset, size, out, err);
}

// What would be damage to a stored file is here the sender's mistake.
static Status blame_sender(Status status)
{
    return status == ERR_CORRUPT || status == ERR_UNSUPPORTED ? ERR_INVALID : status;
}

Status body_parquet_open(const Spool *spool, Arena *arena, ParquetBody **out, Error *err)
{
    static const StoreOperations operations = {.reader_open = open_spool, .read = read_spool};
    ParquetBody *body = ARENA_NEW(arena, ParquetBody);
    *body = (ParquetBody){.backend = {&operations}, .spool = spool};
    body->store = store_of_backend(&body->backend, ROOT, arena);
    TRY(blame_sender(
        parquet_open(body->store, LOCATION, spool_size(spool), arena, &body->file, err)));
    TRY(blame_sender(parquet_schema(body->file, arena, &body->type, err)));
    // Nothing in the file would bound the rows that its footer claims.
    if (!body->type.field_count && parquet_row_count(body->file))
        return FAIL(err, ERR_INVALID, "the Parquet body has no columns");
    *out = body;
    return OK;
}

static Status read_batch(ParquetRows *rows, Error *err)
{
    const ParquetBody *body = rows->body;
    const RowSink *sink = &rows->reader.sink;
    if (!rows->parquet) {
        if (sink->declare)
            TRY(sink->declare(sink->context, &body->type, err));
        TRY(blame_sender(parquet_reader_open(body->store, body->file, &rows->projection,
                                             rows->arena, &rows->parquet, err)));
    }
    size_t count;
    column_clear(rows->batch);
    rows->slot = 0;
    TRY(blame_sender(parquet_read(rows->parquet, BATCH_ROWS, rows->batch, &count, err)));
    rows->reader.ended = !count;
    if (count && sink->take_batch &&
        sink->take_batch(sink->context, rows->batch, rows->row_number + 1)) {
        rows->slot = count;
        rows->row_number += (int64_t)count;
    }
    return OK;
}

static Status step(RowReader *self, Error *err)
{
    ParquetRows *rows = (ParquetRows *)self;
    if (rows->slot == rows->batch->count)
        return read_batch(rows, err);
    for (const size_t end = MIN(rows->slot + ROWS_A_STEP, rows->batch->count); rows->slot < end;) {
        datum_tree_clear(&rows->tree);
        datum_tree_add_slot(&rows->tree, rows->batch, rows->slot++, bytes_of(""));
        rows->row_number++;
        TRY_WITH(datum_tree_check(&rows->tree, 0, err), err, "row %" PRId64, rows->row_number);
        TRY(self->sink.take(self->sink.context, datum_tree_root(&rows->tree), rows->row_number,
                            err));
    }
    return OK;
}

RowReader *body_parquet_rows(const ParquetBody *body, RowSink sink, Arena *arena)
{
    ParquetRows *rows = ARENA_NEW(arena, ParquetRows);
    *rows = (ParquetRows){.reader = {.step = step, .sink = sink},
                          .body = body,
                          .arena = arena,
                          .projection = {.type = &body->type, .by_name = true},
                          .batch = column_in(arena, &body->type)};
    datum_tree_tie(&rows->tree, arena);
    return &rows->reader;
}
