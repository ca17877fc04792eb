// Random values from the kernel. Safe from any thread.
#pragma once
#include "base/arena.h"

void random_bytes(void *out, size_t size);
int64_t random_id(void);         // Positive, using all 63 bits.
char *random_uuid(Arena *arena); // Version 4, in lower case.
