#include "api/frazil/parquet_reply.h"

#include "api/frazil/reading.h"
#include "base/text.h"
#include "storage/parquet/writer.h"

#define GROUP_BYTES (16 << 20) // What a reply holds in memory.

typedef struct ParquetReply {
    RowPull pull;
    void *context;
    ParquetWriter *writer; // NULL once it has finished.
} ParquetReply;

Status wants_parquet(const Request *request, bool *out, Error *err)
{
    const char *format = request->spool ? NULL : request_query(request, "format");
    const char *accept = request_header(request, "Accept");
    *out =
        format ? text_equal(format, "parquet") : accept && strcasestr(accept, PARQUET_MEDIA_TYPE);
    if (!format || *out || text_equal(format, "ndjson"))
        return OK;
    return FAIL(err, ERR_INVALID, "format must be ndjson or parquet, not \"%.100s\"", format);
}

static const Column *without_nulls(const Column *rows, Arena *arena)
{
    if (!rows->null_count)
        return rows;
    VEC(uint32_t) slots = {0};
    for (uint32_t slot = 0; slot < rows->count; slot++)
        if (!column_is_null(rows, slot))
            VEC_PUSH(arena, slots, slot);
    Column *present = column_in(arena, rows->type);
    if (slots.count)
        column_append_slots(present, rows, slots.items, slots.count);
    return present;
}

static Status stream_parquet(void *context, Buffer *out, Error *err)
{
    ParquetReply *reply = context;
    while (reply->writer && !out->size) {
        SCOPED(arena_release) Arena scratch = {0};
        Column rows = {0};
        TRY(reply->pull(reply->context, &scratch, &rows, err));
        TRY(rows.count ? parquet_write(reply->writer, without_nulls(&rows, &scratch), err)
                       : parquet_writer_finish(reply->writer, &(ParquetSummary){0}, err));
        parquet_writer_drain(reply->writer, out);
        if (!rows.count)
            reply->writer = NULL;
    }
    return OK;
}

Status reply_with_parquet(Request *request, const Type *type, RowPull pull, void *context,
                          Error *err)
{
    ParquetReply *reply = ARENA_NEW(&request->arena, ParquetReply);
    *reply = (ParquetReply){.pull = pull, .context = context};
    const ParquetOptions options = {.codec = CODEC_ZSTD, .level = 1, .group_size = GROUP_BYTES};
    TRY(parquet_writer_open(NULL, "the reply", type, &options, &request->arena, &reply->writer,
                            err));
    reply_start(request, 200, PARQUET_MEDIA_TYPE);
    reply_stream(request, stream_parquet, reply);
    return OK;
}
