// Avro schemas, as their writers declared them. A parsed schema is immutable.
#pragma once
#include "base/buffer.h"

#define AVRO_DEPTH_MAX 200 // Of a schema, and of a value: types may refer to themselves.
#define AVRO_NO_ID (-1)

typedef enum AvroKind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_FIXED,
    AVRO_ENUM,
    AVRO_RECORD,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
} AvroKind;

typedef struct AvroType AvroType;

typedef struct AvroField {
    const char *name;
    int32_t id; // Iceberg's field id, or AVRO_NO_ID.
    const AvroType *type;
} AvroField;

struct AvroType {
    AvroKind kind;
    bool is_empty;      // Its values take no bytes.
    bool adjust_to_utc; // Of a timestamp, as Iceberg marks it.
    const char *name;   // Record, enum and fixed: the full name.

    const char *logical_type; // Or NULL.
    const char *connect_name; // Kafka Connect's logical type, or NULL.
    int32_t precision, scale; // Of a decimal.

    size_t size;                    // Fixed.
    Strings symbols;                // Enum.
    VEC(AvroField) fields;          // Record.
    VEC(const AvroType *) branches; // Union; none is a union itself.
    const AvroType *item;           // An array's elements, or a map's values.
    int32_t item_id, key_id;        // Iceberg's ids for those and a map's keys, or AVRO_NO_ID.
};

// *out lives in `arena`. Names need not be legal ones, since real writers' are not always.
// Fails with ERR_CORRUPT.
MUST_USE Status avro_schema_parse(Bytes json, Arena *arena, const AvroType **out, Error *err);

// The one branch of a union that is not null, if there is just one; otherwise `type`.
const AvroType *avro_without_null(const AvroType *type);
const char *avro_kind_name(AvroKind kind);

// Any text as a legal Avro name, spelled as Iceberg's Java spells it where that is ASCII.
// Different texts can give the same name.
char *avro_legal_name(const char *text, Arena *arena);
