// Reads Thrift's compact protocol from borrowed bytes. The first failure sticks: from then on
// values are zero and structs and lists are empty, so a parser checks `status` once, at its end.
#pragma once
#include "base/cursor.h"
#include "storage/parquet/format.h"

#define THRIFT_DEPTH_MAX 32 // Of the values that are skipped.
#define THRIFT_FIELD_MAX 19
#define THRIFT_BOOL THRIFT_TRUE // Stands for both boolean codes in a shape.
#define THRIFT_ID(id) (UINT32_C(1) << (id))

typedef struct ThriftReader {
    Cursor in;
    Status status;
    bool ran_out; // The failure was that the input ended, so more of it might parse.
    Error *err;
} ThriftReader;

// The fields of a struct that a parser wants.
typedef struct ThriftShape {
    const char *name;
    uint32_t required;                      // THRIFT_ID() of each.
    ThriftType types[THRIFT_FIELD_MAX + 1]; // By field id.
} ThriftShape;

// A place in a struct: `for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);)`.
typedef struct ThriftField {
    const ThriftShape *shape;
    int id;
    bool truth; // A boolean field's value.
    uint32_t seen;
} ThriftField;

ThriftReader thrift_over(Bytes bytes, Error *err);

// Moves to the next field that the shape lists with the same type, whose value the caller must
// then read or skip. Returns false at the struct's end, where a missing required field fails.
bool thrift_next(ThriftReader *reader, ThriftField *field);

int32_t thrift_read_i8(ThriftReader *reader);
int32_t thrift_read_i32(ThriftReader *reader);
int64_t thrift_read_i64(ThriftReader *reader);
Bytes thrift_read_binary(ThriftReader *reader);
// The number of items that follow, which the input is long enough to hold at `item_size_min` each.
size_t thrift_read_list(ThriftReader *reader, ThriftType item_type, size_t item_size_min);
// The field id of a union of empty structs, or 0 when the shape does not list it.
int thrift_read_choice(ThriftReader *reader, const ThriftShape *shape);
void thrift_skip(ThriftReader *reader, ThriftType type);

// Fails the reader, unless it has failed already.
#define THRIFT_FAIL(reader, code, ...)                                                             \
    do {                                                                                           \
        if ((reader)->status == OK)                                                                \
            (reader)->status = FAIL((reader)->err, (code), __VA_ARGS__);                           \
    } while (0)
