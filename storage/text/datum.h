// A row as its body has it, before a table gives its values their types. Every format is read into
// this form, so that names, spellings and inference are dealt with once.
#pragma once
#include "storage/column/column.h"

#define ROW_SIZE_MAX ((size_t)16 << 20) // Bytes of text.
#define ROW_VALUES_MAX 1000000
#define ROW_DEPTH_MAX (2 * TYPE_DEPTH_MAX) // A map takes two levels of JSON.

typedef enum DatumKind {
    DATUM_NULL,
    DATUM_BOOLEAN, // These three are JSON's, with their text.
    DATUM_NUMBER,
    DATUM_STRING,
    DATUM_CELL,      // CSV's text, which may be of any type.
    DATUM_STORED,    // A slot of a primitive column, not null.
    DATUM_UNCHANGED, // In place of a row's column: the value that the key's row has.
    DATUM_OBJECT,
    DATUM_ARRAY,
} DatumKind;

// The members of an object or an array follow it in memory.
typedef struct Datum {
    DatumKind kind;
    uint32_t span; // Itself and all within it.
    Bytes name;    // In an object. A row's own, if not empty, stands for its `_op`.
    union {
        Bytes text;
        struct {
            const Column *column;
            size_t slot;
        };
    };
} Datum;

static inline const Datum *datum_end(const Datum *datum) // Where its next sibling would be.
{
    return datum + datum->span;
}

static inline bool datum_is_text(const Datum *datum)
{
    return datum->kind == DATUM_STRING || datum->kind == DATUM_CELL;
}

static inline bool datum_is_nested(const Datum *datum)
{
    return datum->kind >= DATUM_OBJECT;
}

static inline Bytes datum_text(const Datum *datum) // Empty for NULL, and where there is none.
{
    return datum && datum->kind > DATUM_NULL && datum->kind <= DATUM_CELL ? datum->text
                                                                          : bytes_of("");
}

size_t datum_count(const Datum *parent); // Of its members.
// These give NULL unless `object`, which may be NULL, is one and has the member.
const Datum *datum_find_named(const Datum *object, Bytes name);
static inline const Datum *datum_find(const Datum *object, const char *name)
{
    return datum_find_named(object, bytes_of(name));
}

static inline const Datum *datum_member(const Datum *object, const char *name) // Nor if it is null.
{
    const Datum *member = datum_find(object, name);
    return member && member->kind != DATUM_NULL ? member : NULL;
}

bool datum_to_int64(const Datum *datum, int64_t *out); // Also "7" and 7.0. Accepts NULL.

typedef struct DatumShown {
    char text[104];
} DatumShown;
DatumShown datum_show(const Datum *datum); // As JSON, cut to a length that suits a message.

// Walks a map that is written as an object, as {"keys": [], "values": []}, or as a list of pairs.
typedef struct DatumEntries {
    const Datum *next, *end;
    const Datum *next_value; // With keys and values apart.
    bool named;
    Datum name;
} DatumEntries;

bool datum_entries_open(const Datum *map, DatumEntries *out); // False when it is none of those.
bool datum_entries_next(DatumEntries *entries, const Datum **key, const Datum **value);

// Builds one row after another in the same memory. Zero-initialised, it is empty.
typedef struct DatumTree {
    Buffer datums;
    Arena blocks; // Of text. They never move, so that datums can point into them.
    uint8_t *block;
    size_t block_size, block_used;
} DatumTree;

void datum_tree_free(DatumTree *tree);
void datum_tree_tie(DatumTree *tree, Arena *arena); // Frees it with the arena.
void datum_tree_grow(DatumTree *tree, size_t text_size);

static inline void datum_tree_clear(DatumTree *tree)
{
    tree->datums.size = tree->block_used = 0;
}

static inline size_t datum_tree_count(const DatumTree *tree)
{
    return tree->datums.size / sizeof(Datum);
}

static inline Datum *datum_tree_root(const DatumTree *tree) // Holds until the next addition.
{
    return (Datum *)(void *)tree->datums.data;
}

static inline Bytes datum_tree_keep(DatumTree *tree, const void *text, size_t size)
{
    if (size >= tree->block_size - tree->block_used)
        datum_tree_grow(tree, size);
    uint8_t *copy = memcpy(tree->block + tree->block_used, text, size);
    tree->block_used += size;
    return bytes_at(copy, size);
}

static inline Datum *datum_tree_add(DatumTree *tree, DatumKind kind, Bytes name)
{
    Datum *datum = (Datum *)(void *)buffer_extend(&tree->datums, sizeof *datum);
    *datum = (Datum){.kind = kind, .span = 1, .name = name};
    return datum;
}

// Adds a datum of another tree, with all within it, and borrows what those point to.
static inline void datum_tree_copy(DatumTree *tree, const Datum *datum, Bytes name)
{
    const size_t index = datum_tree_count(tree);
    buffer_append(&tree->datums, datum, datum->span * sizeof *datum);
    datum_tree_root(tree)[index].name = name;
}

// Adds a column's slot, and borrows from the column. A map becomes a list of pairs.
void datum_tree_add_slot(DatumTree *tree, const Column *column, size_t slot, Bytes name);

// Ends the object or array at `index`, after its members.
static inline void datum_tree_end(DatumTree *tree, size_t index)
{
    datum_tree_root(tree)[index].span = (uint32_t)(datum_tree_count(tree) - index);
}

// ERR_TOO_LARGE once the row, which has taken `size` bytes of text so far, is past a limit.
MUST_USE Status datum_tree_check(const DatumTree *tree, size_t size, Error *err);

// Where a reader sends its rows. What it passes is borrowed for the call, except as noted.
typedef struct RowSink {
    Status (*take)(void *context, const Datum *row, int64_t line, Error *err);
    // May be NULL. Gets the columns of a format that lists them before its rows, as a struct that
    // lasts as long as the reader. A CSV header's are of unknown type.
    Status (*declare)(void *context, const Type *columns, Error *err);
    // May be NULL. Takes a batch in place of its rows, whose lines count up from `line`, if none of
    // its values needs converting or could be refused. Returns whether it did.
    bool (*take_batch)(void *context, const Column *batch, int64_t line);
    void *context;
} RowSink;

// Each format's reader starts with this. After a failure it is fit only to be closed.
typedef struct RowReader {
    Status (*step)(struct RowReader *self, Error *err); // Sends a few rows, or perhaps none.
    RowSink sink;
    bool ended;
    bool lacks_line_end; // Once ended: the body is CSV, and all in one line.
} RowReader;

// How much text a reader takes in a step: little, so that a batch ends near its limit.
#define ROW_STEP_SIZE ((size_t)4096)
