// Partition and sort transforms.
#pragma once
#include "storage/column/value.h"

typedef enum TransformKind {
    TRANSFORM_UNKNOWN, // Kept in metadata, but nothing can be written under it.
    TRANSFORM_IDENTITY,
    TRANSFORM_BUCKET,
    TRANSFORM_TRUNCATE,
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
    TRANSFORM_VOID,
} TransformKind;

typedef struct Transform {
    TransformKind kind;
    int32_t parameter; // Buckets, or width.
} Transform;

// A name that we do not know is TRANSFORM_UNKNOWN; a parameter below 1 is ERR_INVALID.
MUST_USE Status transform_parse(const char *text, Transform *out, Error *err);
bool transform_accepts(Transform transform, const Type *source);
Type transform_result_type(Transform transform, const Type *source); // TYPE_UNKNOWN if unknown.

// For a known transform that accepts `source`. Bytes in the result are borrowed from `value`.
Value transform_apply(Transform transform, const Type *source, Value value);
