// Turns a leaf's physical values into those of an Iceberg type: exactly, or not at all.
#pragma once
#include "storage/column/column.h"
#include "storage/parquet/format.h"

// The Iceberg type that fits a leaf, or ERR_UNSUPPORTED.
MUST_USE Status convert_natural_type(const SchemaElement *leaf, Type *out, Error *err);

typedef enum ConversionKind {
    CONVERSION_NONE,   // Decoded values are already in the column's form.
    CONVERSION_NUMBER, // Integers, decimals, dates and times.
    CONVERSION_REAL,
    CONVERSION_BYTES,
} ConversionKind;

typedef struct Conversion {
    ConversionKind kind;
    const SchemaElement *from;
    const Type *to;
    bool is_unsigned, checks_utf8;
    Int128 multiplier, divisor; // One of them is 1.
    Int128 min, max;            // What the result may be.
} Conversion;

// Borrows both types. Fails with ERR_UNSUPPORTED if the one cannot be read as the other.
MUST_USE Status conversion_plan(const SchemaElement *from, const Type *to, Conversion *out,
                                Error *err);

// Appends values, as values_decode() left them in empty buffers, to the column's `values` and
// `offsets`, and does not count them. A value that does not fit is ERR_UNSUPPORTED.
MUST_USE Status conversion_apply(const Conversion *conversion, Bytes data, const uint32_t *ends,
                                 size_t count, Column *column, Error *err);
// Fails as that would for any number of values of a fixed width, in a CONVERSION_NUMBER that does
// not scale.
MUST_USE Status conversion_check(const Conversion *conversion, const uint8_t *values, size_t count,
                                 Error *err);
