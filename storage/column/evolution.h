// Reading rows that were written in one schema in another. Fields are matched by id.
#pragma once
#include "storage/column/type.h"

// The type with every field optional, but for the keys of maps: a field that is required now may
// have been optional, or absent, when a row was written. Borrows from `type`.
Type type_relaxed(const Type *type, Arena *arena);

// Whether each field of the struct `old` that `schema` has too is of the same type there, or was
// promoted to it. With `wholly`, `schema` must also have them all.
bool type_can_hold(const Type *schema, const Type *old, bool wholly);
// Whether rows of the struct `old` have a value, or a default, for each field that `type` requires.
bool type_has_required(const Type *old, const Type *type);
