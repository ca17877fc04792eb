// Any Avro container file as JSON, for the small metadata files of other table formats.
#pragma once
#include "base/json.h"

// A union is its value, bytes are in hex, and a real that is not finite is null. `record` lasts for
// the call. It fails as avro_reader_open() does.
typedef Status (*AvroJsonVisitor)(void *context, json_t *record, Error *err);
MUST_USE Status avro_visit_json(Bytes file, AvroJsonVisitor visit, void *context, Error *err);
