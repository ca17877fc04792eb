// Avro records as a schema registry's clients frame them: a zero byte, the schema's id in four
// bytes, and the value.
#pragma once
#include "storage/avro/schema.h"
#include "storage/text/connect.h"

typedef struct AvroSchemas {
    // *out must last as long as the reader. ERR_INVALID says that the record is at fault.
    Status (*find)(void *context, uint32_t id, const AvroType **out, Error *err);
    void *context;
} AvroSchemas;

typedef struct AvroRecords AvroRecords;

AvroRecords *avro_records_open(AvroSchemas schemas, Arena *arena); // Closed with `arena`.

bool avro_records_is_framed(Bytes record);
// *out is borrowed until the next call. A bad record is ERR_INVALID or ERR_TOO_LARGE.
MUST_USE Status avro_records_read(AvroRecords *records, Bytes record, Payload *out, Error *err);
