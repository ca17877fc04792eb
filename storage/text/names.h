// Finds columns by name: exactly, or else in another case, with spaces around it, or with spaces
// for its underscores.
#pragma once
#include "base/buffer.h"
#include "base/map.h"

#define NAME_UNKNOWN SIZE_MAX
#define NAME_AMBIGUOUS (SIZE_MAX - 1) // Several names differ from it only in case.

typedef struct NameEntry {
    Bytes name;
    size_t index;
} NameEntry;

// Zero-initialised but for `arena`, it is empty. Even a search changes it.
typedef struct NameIndex {
    Arena *arena;
    size_t count;
    Map spelled, folded;
    VEC(const NameEntry *) recent; // The last name found at each position of a row.
} NameIndex;

size_t names_add(NameIndex *names, Bytes name); // Copies it, and returns its index, from 0 on.
size_t names_search(NameIndex *names, Bytes name, size_t position);

// `position` is where the name stands in its row, which is mostly where it stood in the last.
static inline size_t names_find(NameIndex *names, Bytes name, size_t position)
{
    const NameEntry *guess = position < names->recent.count ? names->recent.items[position] : NULL;
    return guess && bytes_equal(guess->name, name) ? guess->index
                                                   : names_search(names, name, position);
}

// Appends the name so that all its spellings that differ only in case come out alike.
void name_fold_case(Bytes name, Buffer *out);

// What a name means at the top of a row, when the table has no such column.
typedef enum NameRole {
    NAME_COLUMN,
    NAME_OPERATION, // _op
    NAME_IGNORED,   // The change feed's _snapshot_id, and the row numbers that pandas saves.
} NameRole;

NameRole name_role(Bytes name);

// Iceberg has a metadata column of exactly this name, and Spark cannot read a table that has one
// too.
bool name_is_reserved(Bytes name);
