// How a schema that travels with a record, Kafka Connect's or Avro's, says that its values are to
// be read: a decimal as bytes, a date as a count of days. Decoding makes datums that need no
// schema.
#pragma once
#include "storage/text/datum.h"

#define ENCODING_BYTES_MAX ((size_t)64 << 20) // A budget for all the schemas of one batch.

typedef enum Meaning {
    MEANS_ITSELF,
    MEANS_BYTES,
    MEANS_DECIMAL,        // Big-endian two's complement, with the encoding's scale.
    MEANS_SCALED_DECIMAL, // A struct of a scale and such bytes.
    MEANS_COUNT,          // Of days, or of units since midnight or 1970.
    MEANS_NANO_TIME,      // Finer than any type of time, so it becomes text.
    MEANS_LOCAL_TEXT,     // A date or time with no zone, which ends in Z all the same.
    MEANS_ZONED_TEXT,
} Meaning;

typedef struct Encoding {
    Type type; // For a new column. A nested one has a field for each child.
    Meaning meaning;
    int32_t scale;    // Of a decimal.
    TypeKind counted; // What a count becomes,
    int64_t factor;   // once multiplied by this.
    struct Encoding *children;
} Encoding;

// Makes it nested, and returns the fields of its type, for the caller to fill as it does
// `children`.
Field *encoding_nest(Encoding *encoding, TypeKind kind, size_t count, Arena *arena);
void encoding_set_decimal(Encoding *encoding, int64_t precision, int64_t scale); // 0: unknown.
// Takes the meaning of a logical type of Debezium, Kafka Connect or Avro. False if it has none.
bool encoding_set_logical(Encoding *encoding, Bytes name);

// Builds the datums of one record after another. Zero-initialised, it is empty.
typedef struct Decoded {
    DatumTree tree;
    Column cells[TYPE_BINARY + 1]; // What the stored datums point to, by their type.
    Buffer bytes, text;
} Decoded;

void decoded_tie(Decoded *decoded, Arena *arena); // Frees it with the arena.
void decoded_clear(Decoded *decoded);

// These add one datum, and borrow its name. A value that its meaning cannot have is ERR_INVALID.
void decoded_add_text(Decoded *decoded, DatumKind kind, Bytes name, Bytes text);
void decoded_add_stored(Decoded *decoded, TypeKind kind, Bytes name, Value value);
MUST_USE Status decoded_add_decimal(Decoded *decoded, Bytes name, Bytes unscaled, int64_t scale,
                                    Error *err);
// A primitive value as it was sent: an integer, or bytes, which are UTF-8 if they are text.
MUST_USE Status decoded_add(Decoded *decoded, const Encoding *encoding, Bytes name, Value sent,
                            Error *err);

// Appends the digits of a decimal of any length. False if it has no bytes, or absurdly many digits.
bool decimal_append_digits(Buffer *out, Bytes unscaled, int64_t scale);
