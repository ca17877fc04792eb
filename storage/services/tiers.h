// Merging in tiers: a piece is rewritten only when that makes it grow by a fixed share, so each row
// or entry is rewritten a logarithmic number of times, and logarithmically many pieces are left.
#pragma once
#include "base/arena.h"

typedef struct Piece {
    double size;
    const void *item;
} Piece;

typedef VEC(Piece) Pieces;

typedef struct TierRule {
    double growth;      // The least share of its own size that a piece must gain.
    double always_size; // Up to this, rewriting a piece costs less than keeping it apart.
} TierRule;

// Sorts the pieces, smallest first, and drops those that dwarf the rest. `extra` is the size of
// what will be merged with them in any case.
void tiers_choose(Pieces *pieces, double extra, TierRule rule);
