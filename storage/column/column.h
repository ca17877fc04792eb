// Column batches, the one in-memory form of rows. A batch is a column of struct type.
// A column owns its heap buffers, borrows its type, and belongs to one thread at a time; threads
// may work on different children at once. Codecs fill the buffers directly, keeping these rules:
//
// 1. `valid` holds a byte a slot, 1 or 0, or is empty, which means that no slot is null.
// 2. A fixed-width type has type_width() bytes a slot in `values`; a null slot is zeroed.
// 3. A variable-length type, a list and a map have count + 1 offsets, the first 0, into `values`
//    or the children. A null slot is empty.
// 4. A struct's children have as many slots as it has. Where it is null so are they, even
//    required ones.
#pragma once
#include "storage/column/value.h"

#define BATCH_ROWS 16384              // Rows worth handling at once,
#define BATCH_BYTES ((size_t)8 << 20) // unless they come to more than this.
#define COLUMN_OFFSET_MAX INT32_MAX   // Whoever fills a column from input stays below it.

typedef struct Column {
    const Type *type;
    size_t count, null_count;
    Buffer valid;
    Buffer values;
    Buffer offsets;          // uint32_t.
    struct Column *children; // One for each of the type's fields.
    size_t child_count;      // So that a column can be freed after its type.
} Column;

Column column_of(const Type *type);                // Empty; pair with column_free().
Column *column_in(Arena *arena, const Type *type); // Empty; freed with the arena.
void column_free(Column *column);                  // Accepts a zeroed column.
void column_clear(Column *column);                 // Keeps the memory.
size_t column_size(const Column *column);          // Bytes in use, with the children's.

static inline bool column_is_null(const Column *column, size_t slot)
{
    return column->valid.size && !column->valid.data[slot];
}

static inline const uint32_t *column_offsets(const Column *column)
{
    return (const uint32_t *)(const void *)column->offsets.data;
}

// For primitive columns. Bytes are borrowed until the column next changes.
Value column_get(const Column *column, size_t slot);
void column_append(Column *column, Value value);

void column_append_nulls(Column *column, size_t count); // For any type.

// Counts `count` slots whose values, offsets or children the caller has already added.
// `valid` has a byte for each, or is NULL when none is null.
void column_add_slots(Column *column, const uint8_t *valid, size_t count);
// Ends a slot of a nested column that is not null, after its children have been appended to.
void column_end_slot(Column *column);

// Copy slots from another column of the same shape.
void column_append_range(Column *column, const Column *from, size_t first, size_t count);
void column_append_slots(Column *column, const Column *from, const uint32_t *slots, size_t count);

// The column of a field that only structs enclose, or NULL.
const Column *column_find(const Column *batch, int32_t field_id);

// Appends bytes that are equal exactly when two slots' values are, for any type.
void column_append_key(Buffer *out, const Column *column, size_t slot);
