// The route that writes rows.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"

#define FINGERPRINT_STEP ((size_t)1 << 20)

static Status read_op(Request *request, const WriteOp **out, Error *err)
{
    const char *name = request_query(request, "op");
    if (!name)
        return OK;
    WriteOp *op = ARENA_NEW(&request->arena, WriteOp);
    *out = op;
    SCOPED(buffer_free) Buffer names = {0};
    for (; *op < WRITE_OP_COUNT; ++*op) {
        if (text_equal(name, write_op_name(*op)))
            return OK;
        buffer_printf(&names, "%s%s", *op ? ", " : "", write_op_name(*op));
    }
    return FAIL(err, ERR_INVALID, "op must be one of %s, not \"%.100s\"", buffer_string(&names),
                name);
}

// Of the parameters, in any order, and the body, a piece at a time.
static Status fingerprint_request(Request *request, const char **out, Error *err)
{
    Arena *arena = &request->arena;
    Strings parameters = {0};
    for (size_t i = 0; i < request->query.count; i++)
        VEC_PUSH(arena, parameters,
                 arena_printf(arena, "%s=%s", request->query.items[i].name,
                              request->query.items[i].value));
    VEC_SORT(parameters, strings_order);
    SCOPED(buffer_free) Buffer parts = {0};
    SCOPED(buffer_free) Buffer piece = {0};
    for (size_t i = 0; i < parameters.count; i++)
        buffer_append(&parts, parameters.items[i], strlen(parameters.items[i]) + 1);
    const int64_t size = spool_size(request->spool);
    for (int64_t at = 0; at < size; at += (int64_t)piece.size) {
        piece.size = 0;
        const size_t step = MIN((size_t)(size - at), FINGERPRINT_STEP);
        TRY(spool_read(request->spool, at, step, buffer_extend(&piece, step), err));
        buffer_append_text(&parts, receipt_fingerprint(buffer_bytes(&piece), arena));
    }
    *out = receipt_fingerprint(buffer_bytes(&parts), arena);
    return OK;
}

Status write_rows(Request *request, Error *err)
{
    const char *branch = request_query(request, "branch"), *key = request_query(request, "key");
    RowWrite write = {.branch = branch ? branch : MAIN_BRANCH,
                      .key = key ? text_split(key, ',', &request->arena) : (Strings){0}};
    TRY(check_query(request, KNOWN("op", "branch", "create", "key", "evolve"), true, err));
    TRY(read_op(request, &write.op, err));
    TRY(api_query_bool(request, "create", &write.create, err));
    TRY(api_query_bool(request, "evolve", &write.evolve, err));
    TRY(api_table_name(request, &write.name, err));
    TRY(api_idempotency_key(request, &write.idempotency_key, err));
    if (write.idempotency_key)
        TRY(fingerprint_request(request, &write.fingerprint, err));
    TRY(row_source_open(request->spool, body_options(request), &request->arena, &write.source,
                        err));

    const char *reply;
    TRY(ingest_write(api_server(request)->ingest, &write, &request->arena, &reply, err));
    reply_start(request, 200, JSON_MEDIA_TYPE);
    reply_add(request, bytes_of(reply));
    reply_add(request, bytes_of("\n"));
    return OK;
}
