// A receipt's reply is JSON: {"outcome"} for a request that took effect, which is small whatever
// the size of the reply, and {"code", "body"} for one that did not.
#include "api/iceberg/once.h"

#include "api/http/errors.h"
#include "server/timeline/receipts.h"

typedef struct Keyed {
    Request *request;
    Replay *replay;
    const char *scope; // Each caller has keys of its own, so that none gets another's reply.
    const char *key, *fingerprint;
    const char *recorded; // The reply in the last receipt that this request wrote.
} Keyed;

static const char *fingerprint_of(Request *request)
{
    SCOPED(buffer_free) Buffer text = {0};
    buffer_printf(&text, "%s %s\n", request->method, request->path);
    for (size_t i = 0; i < request->query.count; i++)
        buffer_printf(&text, "%s=%s\n", request->query.items[i].name,
                      request->query.items[i].value);
    buffer_append_text(&text, receipt_fingerprint(request->body, &request->arena));
    return receipt_fingerprint(buffer_bytes(&text), &request->arena);
}

static Status record(Keyed *keyed, Txn *txn, json_t *reply, Error *err)
{
    Buffer text = {0};
    json_write(&text, reply);
    json_decref(reply);
    keyed->recorded = (const char *)buffer_move(&text, &keyed->request->arena).data;
    return receipt_record_first(txn, keyed->scope,
                                &(Receipt){keyed->key, keyed->fingerprint, keyed->recorded},
                                clock_now_ms(), err);
}

static Status record_effect(void *keyed, Txn *txn, const char *outcome, Error *err)
{
    json_t *reply = json_object();
    json_put_text(reply, "outcome", outcome);
    return record(keyed, txn, reply, err);
}

static Status record_reply(Keyed *keyed, Error *err)
{
    const Reply *sent = &keyed->request->reply;
    SCOPED(buffer_free) Buffer body = {0};
    for (size_t i = 0; i < sent->pieces.count; i++)
        buffer_append_bytes(&body, sent->pieces.items[i]);
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(api_catalog(keyed->request)->db, &txn, err));
    json_t *reply = json_object();
    json_put_int(reply, "code", sent->code);
    json_put_text(reply, "body", buffer_string(&body));
    TRY(record(keyed, &txn, reply, err));
    return txn_commit(&txn, err);
}

static Status find_receipt(const Keyed *keyed, const Receipt **out, Error *err)
{
    Request *request = keyed->request;
    return receipt_find(api_catalog(request)->db, keyed->scope, keyed->key, &request->arena, out,
                        err);
}

static Status answer_again(const Keyed *keyed, const Receipt *receipt, Error *err)
{
    Request *request = keyed->request;
    json_t *reply;
    request->reply = (Reply){0};
    TRY(receipt_check(receipt, keyed->fingerprint, err));
    TRY(json_parse(bytes_of(receipt->reply), &request->arena, &reply, err));
    const char *body = json_string_value(json_member(reply, "body"));
    if (body) {
        reply_start(request, (unsigned)json_integer_value(json_member(reply, "code")),
                    *body ? JSON_MEDIA_TYPE : NULL);
        reply_add(request, bytes_of(body));
    } else if (!keyed->replay) {
        reply_start(request, 204, NULL);
    } else if (keyed->replay(request, json_string_value(json_member(reply, "outcome")), err) !=
               OK) {
        // Never a 4xx, after which the client would delete the files that it had committed.
        error_prefix(err, "The request took effect, but its reply cannot be made again");
        return ERR_IO;
    }
    return OK;
}

// With a handle on the catalog that acts for the caller. `rider` may be NULL.
static Status run_for_caller(Request *request, Handler *handler, const Rider *rider, Error *err)
{
    Api *shared = request->context, own = *shared;
    Catalog catalog = catalog_with_rider(api_catalog(request), rider);
    catalog.for_manager = access_within(request->caller, "") == PRIVILEGE_MANAGE;
    own.catalog = &catalog;
    request->context = &own;
    const Status status = handler(request, err);
    request->context = shared;
    return status;
}

// Leaves a reply in any case.
static void run_with_rider(Keyed *keyed, Handler *handler)
{
    Request *request = keyed->request;
    Error err;
    const Status status = run_for_caller(request, handler, &(Rider){record_effect, keyed}, &err);
    if (status != OK)
        reply_failure(request, status, &err);
}

Status run_once(Request *request, Handler *handler, Replay *replay, Error *err)
{
    Keyed keyed = {.request = request, .replay = replay};
    TRY(api_idempotency_key(request, &keyed.key, err));
    if (!keyed.key)
        return run_for_caller(request, handler, NULL, err);
    const char *caller = request->caller->name;
    keyed.scope = arena_printf(&request->arena, "iceberg %s", caller ? caller : "");
    keyed.fingerprint = fingerprint_of(request);
    SCOPED(arena_release) Arena turn = {0};
    turns_hold(api_server(request)->keyed_requests, bytes_of(keyed.key), SIZE_MAX, &turn);

    const Receipt *receipt;
    TRY(find_receipt(&keyed, &receipt, err));
    if (receipt)
        return answer_again(&keyed, receipt, err);
    run_with_rider(&keyed, handler);
    if (request->reply.code < 300 && keyed.recorded)
        return OK;
    const Status kept = request->reply.code < 500 ? record_reply(&keyed, err) : OK;
    if (kept == OK && request->reply.code < 500)
        return OK;
    // Another server may have answered the same key meanwhile, and then its answer stands.
    Error ignored;
    if (find_receipt(&keyed, &receipt, &ignored) == OK && receipt)
        return answer_again(&keyed, receipt, err);
    return kept == OK ? OK : ERR_IO;
}
