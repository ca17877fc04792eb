// Limits how often something may happen for each key: a burst, and then once an interval. Its size
// is fixed, so keys may share an allowance, but no flood of keys resets one. Threads may share it.
#pragma once
#include "base/bytes.h"

typedef struct Throttle Throttle;

Throttle *throttle_open(int64_t burst, int64_t interval_ms);
void throttle_close(Throttle *throttle); // Accepts NULL.

// Uses up one time and returns 0, or else returns how long to wait for one.
int64_t throttle_take(Throttle *throttle, Bytes key);
int64_t throttle_wait_ms(Throttle *throttle, Bytes key); // The same, but uses up nothing.
