// What every fuzzer shares. An input is a few parts with PART_BREAK between them, so that one part
// can grow or shrink while the harness keeps the lengths and checksums around it right. Each part
// is an allocation of its own. Chance and the clock are fixed and there is one thread, so an input
// always does the same.
#pragma once
#include "base/json.h"

#define PART_BREAK "\n--8<--\n"
#define PARTS_MAX 8
// Of the arena. scripts/fuzz allows no allocation of a few times this.
#define FUZZ_BUDGET ((size_t)16 << 20)
// A few bytes can rightly hold billions of rows, so reading stops after this many.
#define FUZZ_ROWS_MAX 5000

typedef struct Input {
    Bytes parts[PARTS_MAX]; // Empty from `count` on.
    size_t count;
} Input;

// Each fuzzer defines this. It may fail, with a message, and aborts if a promise is broken.
MUST_USE Status fuzz(const Input *input, Arena *arena, Error *err);

Input input_split(Bytes bytes);                      // Borrows them.
bool input_is(const Input *input, const char *kind); // By its first part.
const char *input_text(const Input *input, size_t part, Arena *arena);
Bytes exact_copy(Bytes bytes, Arena *arena); // With no byte after it that may be read.
void fuzz_restart_chance(void);

// Aborts unless the status is OK or has its bit in `allowed`.
Status status_among(Status status, unsigned allowed, const char *call, const Error *err);

// These need `err` in scope. The first two are TRY for reading a stored file and a request.
#define FILE_FAULTS (1U << ERR_CORRUPT | 1U << ERR_UNSUPPORTED | 1U << ERR_TOO_LARGE)
#define REQUEST_FAULTS (1U << ERR_INVALID | 1U << ERR_TOO_LARGE)
#define TRY_FILE(call) TRY(status_among((call), FILE_FAULTS, #call, err))
#define TRY_REQUEST(call) TRY(status_among((call), REQUEST_FAULTS, #call, err))
#define MUST(call) status_among((call), 0, #call, err)

void must_equal(Bytes a, Bytes b); // Prints both before it aborts.
