// Kafka Connect's JSON, in which a value may come as {"schema": …, "payload": …}.
#pragma once
#include "storage/text/datum.h"

// A record's key or value.
typedef struct Payload {
    const Datum *datum; // NULL when there is none, or it is null.
    const Type *type;   // What its schema declares, or NULL. One schema always gives one pointer.
} Payload;

typedef struct Connect Connect;

Connect *connect_open(Arena *arena); // Closed with `arena`, which also holds the types.

// Decodes a value that has a schema, and passes any other as it is. *out is borrowed from `json`,
// and until the next call. Fails with ERR_INVALID or ERR_TOO_LARGE.
MUST_USE Status connect_read(Connect *connect, const Datum *json, Payload *out, Error *err);

// Whether this is a decimal of variable scale, {"scale": 2, "value": "Jw8="}. Appends its digits.
bool connect_read_scaled_decimal(const Datum *datum, Buffer *out);
