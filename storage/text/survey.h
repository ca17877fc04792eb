// Looks at every row of a body to learn what its columns hold: the types that fit new columns, the
// promotions that a table's own need, and the habits that settle ambiguous values.
// A value that does not suit a table's column is left for the loader to refuse.
#pragma once
#include "storage/text/json_rows.h"
#include "storage/text/names.h"
#include "storage/text/spelling.h"

#define SURVEY_COLUMNS_MAX 10000 // New ones, at all depths.

// What all the values of a column have in common.
typedef struct Facts {
    unsigned kinds; // A bit for each kind of value that was seen.
    int whole_digits, needed_scale, least_scale, most_scale;
    bool has_mark, has_exponent, has_trailing_zero;
    bool has_dotted_groups; // As 1.234.567, and as 192.168.100.200.
    bool passes_long;       // Some value has a fraction, or more than 64 bits.
    bool strains_double;    // Some value would print differently.
    bool passes_double;     // Some value would be refused.
    bool has_nanos;         // Finer than microseconds.
    int wider_precision;    // Not 0 when the table's type is too narrow.
    const char *unsettled;  // The error for the first ambiguous value.
} Facts;

// A column, or a part of one.
typedef struct Shape {
    const char *name, *path;
    const Field *field; // The table's, or NULL for a new column.
    TypeKind form;      // Struct, list or map; otherwise unknown.
    Type declared;      // The body's own primitive type for it, or unknown.
    int depth;
    bool has_primitives;
    VEC(struct Shape *) children; // The table's fields come first, in their order.
    NameIndex names;
    JsonParser *parser;
    ValueReader reader;
    Facts facts;
} Shape;

typedef struct Survey {
    Arena *arena;
    const Spelling *spelling;
    const char *line_word;
    bool adds_columns;       // Otherwise it learns only the habits of the table's.
    const char *always_adds; // A top-level column that it adds even so, or NULL.
    bool has_key;            // Set it when shape_infer() will be asked about a key.
    Shape *root;
    VEC(Shape *) shapes;
    size_t added_count;
    int64_t line;
    int64_t first_line; // Of the first row that is not known to be a removal; or 0.
    Buffer scratch;
} Survey;

// `table` is a struct, perhaps with no fields. All of it must last as long as `arena`.
Survey *survey_open(const Type *table, const Spelling *spelling, const char *line_word,
                    bool adds_columns, Arena *arena);
RowSink survey_sink(Survey *survey);

// Call after the last row. True when the rows must be sent once more, now that habits are known.
bool survey_end_pass(Survey *survey);

unsigned survey_habits(const Survey *survey, const Field *field);

// The type for a new primitive column. ERR_INVALID when that hangs on an ambiguous value.
MUST_USE Status shape_infer(const Shape *shape, bool is_key, Type *out, Error *err);
// Whether a primitive column of the table needs a promotion, and to what.
bool shape_promote(const Shape *shape, Type *out);
