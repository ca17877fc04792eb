// One primitive value. Its form does not change when its type is promoted within a kind.
#pragma once
#include "base/buffer.h"
#include "storage/column/type.h"

typedef enum ValueKind {
    VALUE_NULL,
    VALUE_INTEGER, // Boolean (0 or 1), int, long, date, time and the timestamps.
    VALUE_REAL,    // Float and double.
    VALUE_DECIMAL, // Unscaled.
    VALUE_BYTES,   // String, UUID, fixed and binary; borrowed.
} ValueKind;

typedef struct Value {
    ValueKind kind;
    union {
        int64_t integer;
        double real;
        Int128 decimal;
        Bytes bytes;
    };
} Value;

static inline Value value_null(void)
{
    return (Value){.kind = VALUE_NULL};
}

static inline Value value_integer(int64_t integer)
{
    return (Value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline Value value_real(double real)
{
    return (Value){.kind = VALUE_REAL, .real = real};
}

static inline Value value_decimal(Int128 unscaled)
{
    return (Value){.kind = VALUE_DECIMAL, .decimal = unscaled};
}

static inline Value value_bytes(Bytes bytes)
{
    return (Value){.kind = VALUE_BYTES, .bytes = bytes};
}

ValueKind value_kind_of(const Type *type); // VALUE_NULL for unknown and nested types.
Value value_copy(Value value, Arena *arena);

// Iceberg's order for values of one type: null first, -0 before 0, NaN last and equal to itself.
int value_compare(Value a, Value b);

int64_t real_rank(double real); // An integer that orders as the number does, in that order.

// Appends bytes that are equal exactly when the values are, and that no other value's begin with.
void value_append_key(Buffer *out, Value value);

// The specification's binary form of a value that is not null, as bounds use it.
void value_append_binary(Buffer *out, const Type *type, Value value);
// Also reads the form from before a promotion. *out borrows from `bytes`. Fails with ERR_CORRUPT.
MUST_USE Status value_from_binary(const Type *type, Bytes bytes, Value *out, Error *err);

// Big-endian two's complement. Reading fails on an empty value and on one beyond 128 bits.
bool decimal_from_bytes(Bytes bytes, Int128 *out);
void decimal_to_bytes(Int128 unscaled, uint8_t *out, size_t size);
size_t decimal_min_size(Int128 unscaled);
Int128 decimal_limit(int32_t precision); // 10 to that power.
