// The routes of streams.
#include "api/frazil/handlers.h"

static const char *name_in_path(Request *request)
{
    return request_parameter(request, "stream", false);
}

static Status reply_with_stream(Request *request, const char *name, Error *err)
{
    json_t *stream;
    TRY(streams_show(api_server(request)->streams, name, &request->arena, &stream, err));
    reply_json(request, 200, json_incref(stream));
    return OK;
}

Status list_streams(Request *request, Error *err)
{
    json_t *all;
    TRY(streams_list(api_server(request)->streams, &request->arena, &all, err));
    reply_json(request, 200, json_pack("{sO}", "streams", all));
    return OK;
}

Status create_stream(Request *request, Error *err)
{
    json_t *body;
    const Status status = api_json_body(request, &body, err);
    if (status != OK) // The parser's own words would quote the text, which may be a secret.
        return FAIL(err, status, "The body must be a JSON object that defines the stream");
    TRY(streams_create(api_server(request)->streams, body, err));
    request->about = json_string_value(json_member(body, "name"));
    return reply_with_stream(request, request->about, err);
}

Status get_stream(Request *request, Error *err)
{
    return reply_with_stream(request, name_in_path(request), err);
}

Status delete_stream(Request *request, Error *err)
{
    TRY(streams_delete(api_server(request)->streams, name_in_path(request), err));
    reply_start(request, 204, NULL);
    return OK;
}

Status pause_stream(Request *request, Error *err)
{
    TRY(streams_pause(api_server(request)->streams, name_in_path(request), err));
    return get_stream(request, err);
}

Status resume_stream(Request *request, Error *err)
{
    json_t *body = NULL;
    if (request->body.size)
        TRY(api_json_body(request, &body, err));
    if (json_object_size(body) > (json_object_get(body, "start") != NULL))
        return FAIL(err, ERR_INVALID, "The body may hold only \"start\"");
    TRY(streams_resume(api_server(request)->streams, name_in_path(request),
                       json_member(body, "start"), err));
    return get_stream(request, err);
}
