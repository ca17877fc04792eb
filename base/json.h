// Control-plane JSON, on jansson. Every failure is ERR_INVALID and names the field, except that
// nesting past the limit is ERR_TOO_LARGE.
#pragma once
#include "base/buffer.h"

#include <jansson.h>

#define JSON_DEPTH_MAX 256

// *out is held by `arena`. Refuses invalid UTF-8 and \u0000.
MUST_USE Status json_parse(Bytes text, Arena *arena, json_t **out, Error *err);
json_t *json_give(json_t *value, Arena *arena); // Gives the caller's reference to the arena.

// The member, or NULL when it is absent or null. Results below are borrowed from `object`.
json_t *json_member(const json_t *object, const char *key);

MUST_USE Status json_need_string(const json_t *object, const char *key, const char **out,
                                 Error *err);
MUST_USE Status json_need_int64(const json_t *object, const char *key, int64_t *out, Error *err);
MUST_USE Status json_need_int32(const json_t *object, const char *key, int32_t *out, Error *err);
MUST_USE Status json_need_bool(const json_t *object, const char *key, bool *out, Error *err);
MUST_USE Status json_need_array(const json_t *object, const char *key, json_t **out, Error *err);
MUST_USE Status json_need_object(const json_t *object, const char *key, json_t **out, Error *err);

// These leave *out as it is when the member is absent or null.
MUST_USE Status json_maybe_string(const json_t *object, const char *key, const char **out,
                                  Error *err);
MUST_USE Status json_maybe_int64(const json_t *object, const char *key, int64_t *out, Error *err);
MUST_USE Status json_maybe_int32(const json_t *object, const char *key, int32_t *out, Error *err);
MUST_USE Status json_maybe_bool(const json_t *object, const char *key, bool *out, Error *err);
MUST_USE Status json_maybe_array(const json_t *object, const char *key, json_t **out, Error *err);
MUST_USE Status json_maybe_object(const json_t *object, const char *key, json_t **out, Error *err);

// A JSON string of any text: bytes that are not UTF-8 become U+FFFD. The caller owns it.
json_t *json_text(const char *text);
json_t *json_texts(const Strings *texts); // An array of such.
// Sets a member. Unlike jansson's own calls, these cannot fail.
void json_put(json_t *object, const char *key, json_t *value);         // Takes the reference.
void json_put_text(json_t *object, const char *key, const char *text); // NULL sets nothing.
void json_put_int(json_t *object, const char *key, int64_t number);

void json_write(Buffer *out, const json_t *value); // Compact.
void json_write_string(Buffer *out, Bytes text);   // Quoted, and mended as in json_text().
