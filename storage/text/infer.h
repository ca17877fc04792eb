// The survey's work on single values. Also holds shape_infer() and shape_promote().
#pragma once
#include "storage/text/survey.h"

// Adds a datum that is neither null nor nested to the facts of its column.
void infer_note(Survey *survey, Shape *shape, const Datum *datum);

// Whether the datum is the word that starts a row of totals, below numbers or dates.
bool infer_is_total(const Shape *shape, const Datum *datum);
