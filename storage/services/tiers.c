#include "storage/services/tiers.h"

static int by_size(const void *a, const void *b)
{
    const Piece *x = a, *y = b;
    return (x->size > y->size) - (x->size < y->size);
}

void tiers_choose(Pieces *pieces, double extra, TierRule rule)
{
    VEC_SORT(*pieces, by_size);
    double rest = extra;
    for (size_t i = 0; i < pieces->count; i++)
        rest += pieces->items[i].size;
    for (; pieces->count; pieces->count--) {
        const double largest = pieces->items[pieces->count - 1].size;
        rest -= largest;
        if (largest <= rule.always_size || rest >= largest * rule.growth)
            break;
    }
}
