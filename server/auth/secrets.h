// Secrets and tokens: random text that is shown once, and kept only as a digest. Safe from any
// thread. With 256 random bits, a fast hash protects them as well as a slow one would.
#pragma once
#include "base/arena.h"

#define SECRET_PREFIX "frs_"
#define TOKEN_PREFIX "frt_"

// "<prefix><secret's id>_<random>", so that either leads to the secret that it stands on.
const char *secret_text_new(const char *prefix, int64_t secret_id, Arena *arena);
bool secret_text_id(const char *text, const char *prefix, int64_t *out); // False: not such a text.

const char *secret_salt_new(Arena *arena);
const char *secret_digest(const char *salt, const char *text, Arena *arena); // In hex.
// In a time that tells nothing of where they differ.
bool secret_matches(const char *text, const char *salt, const char *digest);
