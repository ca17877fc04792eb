// A thread that calls a function again and again, and rests in between.
#pragma once
#include "base/status.h"

#include <stdint.h>

typedef struct Ticker Ticker;

// The first call comes after one rest. The caller owns *out until ticker_stop().
MUST_USE Status ticker_start(int64_t rest_ms, void (*tick)(void *context), void *context,
                             Ticker **out, Error *err);
void ticker_stop(Ticker *ticker); // Accepts NULL. Waits for a call that is under way.
