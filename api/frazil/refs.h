// What the routes on catalog refs share. A head is a string in JSON, as other ids are.
#pragma once
#include "api/api.h"

json_t *head_to_json(int64_t head); // The caller owns it.

// *out lives in the request's arena, and is NULL where the text or the member is absent.
MUST_USE Status read_head(Request *request, const char *name, const char *text, const int64_t **out,
                          Error *err);
MUST_USE Status read_head_member(Request *request, const json_t *body, const char *name,
                                 const int64_t **out, Error *err);
