// Iceberg's types. A type is immutable, and lives in the arena of whoever built it.
#pragma once
#include "base/arena.h"

#define TYPE_DEPTH_MAX 64 // Whoever builds a type from input refuses deeper nesting.

// Reserved field ids.
#define FIELD_ID_DELETE_FILE_PATH 2147483546
#define FIELD_ID_DELETE_POSITION 2147483545
#define FIELD_ID_ROW_ID 2147483540
#define FIELD_ID_LAST_UPDATED 2147483539
#define FIELD_ID_USER_MAX 2147483447

typedef enum TypeKind {
    TYPE_UNKNOWN, // Always null, and never stored.
    TYPE_BOOLEAN,
    TYPE_INT,
    TYPE_LONG,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_DECIMAL,
    TYPE_DATE,
    TYPE_TIME,
    TYPE_TIMESTAMP,
    TYPE_TIMESTAMPTZ,
    TYPE_TIMESTAMP_NS,
    TYPE_TIMESTAMPTZ_NS,
    TYPE_STRING,
    TYPE_UUID,
    TYPE_FIXED,
    TYPE_BINARY,
    TYPE_GEOMETRY, // These three are known to the catalog; no codec reads or writes them.
    TYPE_GEOGRAPHY,
    TYPE_VARIANT,
    TYPE_STRUCT,
    TYPE_LIST, // One field, "element".
    TYPE_MAP,  // Two fields, "key" and "value".
} TypeKind;

typedef struct Field Field;

typedef struct Type {
    TypeKind kind;
    int32_t precision, scale; // Decimal.
    int32_t length;           // Fixed.
    const Field *fields;      // Struct, list and map.
    size_t field_count;
} Type;

struct Field { // NOLINT(clang-analyzer-optin.performance.Padding): arrays of it are short.
    int32_t id;
    const char *name;
    bool required;
    Type type;
    // Columns of one slot, or NULL where the default is null.
    const struct Column *initial_default, *write_default;
};

static inline bool type_is_nested(const Type *type)
{
    return type->kind >= TYPE_STRUCT;
}

// Bytes a slot in a column: 1 for boolean, 16 for any decimal (an Int128), and 0 for unknown,
// nested and variable-length types.
size_t type_width(const Type *type);
bool type_is_variable(const Type *type); // String, binary and the three opaque types.

// A null takes as much memory as a value of fixed width, and no input. So whoever builds a type
// from input has this refuse, with ERR_INVALID, one whose `fixed` fields come to more than 1 MB.
MUST_USE Status type_check_fixed_size(const Type *type, Error *err);

// Reads a primitive type as the specification spells it, such as "decimal(9, 2)"; or ERR_INVALID.
MUST_USE Status type_parse(const char *text, Type *out, Error *err);

typedef struct TypeName {
    char text[32];
} TypeName;
TypeName type_name(const Type *type); // "struct", "list" and "map" for the nested ones.

// The field with this id at any depth, or NULL.
const Field *type_find(const Type *type, int32_t field_id);
// The same, looking through structs only: the field then has one value a row.
const Field *type_find_in_structs(const Type *type, int32_t field_id);
// Its name with those of its parents, joined by dots; NULL when there is no such field.
const char *type_path(const Type *type, int32_t field_id, Arena *arena);

// The struct cut down to the given fields and the structs around them, in the original order.
// Ids that type_find_in_structs() does not find are left out. Borrows from `type`.
Type type_select(const Type *type, const int32_t *field_ids, size_t count, Arena *arena);

// The struct with more fields after its own. Borrows from both.
Type type_with_fields(const Type *type, const Field *more, size_t count, Arena *arena);

// The fewest bytes that hold any decimal of this precision.
size_t decimal_size(int32_t precision);
