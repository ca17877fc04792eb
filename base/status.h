// How every fallible function reports failure: a Status to act on, and an Error to show.
#pragma once

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

// Calls release(&variable) when the variable leaves scope. Initialise it where it is declared.
#define SCOPED(release) __attribute__((cleanup(release)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef enum Status {
    OK,
    ERR_INVALID,         // The request is malformed or breaks a rule.
    ERR_UNPROCESSABLE,   // The request contradicts itself.
    ERR_TOO_LARGE,       // A documented limit or a memory budget was passed.
    ERR_UNAUTHENTICATED, // The caller has not shown who it is.
    ERR_THROTTLED,       // The caller has failed at that too often.
    ERR_FORBIDDEN,       // Not granted, outside the allowed locations, or refused by the store.
    ERR_UNSUPPORTED,     // Valid, but frazil cannot handle it faithfully.
    ERR_NOT_FOUND,       // A missing file, or anything missing that has no code of its own.
    ERR_NO_NAMESPACE,    // No such namespace.
    ERR_NO_TABLE,        // No such table.
    ERR_NO_VIEW,         // No such view.
    ERR_NO_FUNCTION,     // No such function.
    ERR_NO_ROW,          // No row with that key.
    ERR_GONE,            // The snapshot has expired.
    ERR_EXISTS,          // The name or the object is taken.
    ERR_NOT_EMPTY,       // The namespace still holds something.
    ERR_CONFLICT,        // A commit lost a race; nothing changed.
    ERR_CORRUPT,         // A stored file is truncated or damaged.
    ERR_IO,              // The disk, the store or the database failed; nothing took effect.
    ERR_UNAVAILABLE,     // Busy or stopping; nothing took effect, and a retry may work.
    ERR_OUTCOME_UNKNOWN, // A write may or may not have taken effect.
    ERR_CANCELLED,       // The caller asked for the work to stop.
} Status;

// Owned by the caller, and meaningful only after a call that did not return OK.
typedef struct Error {
    char message[1024];
} Error;

PRINTF_LIKE(2, 3) void error_set(Error *err, const char *format, ...);
PRINTF_LIKE(2, 3) void error_prefix(Error *err, const char *format, ...); // Adds "context: ".

// Records the cause and yields `code`. A macro, so that compilers see which code comes back.
#define FAIL(err, code, ...) (error_set((err), __VA_ARGS__), (code))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const Status try_status = (call);                                                          \
        if (try_status != OK)                                                                      \
            return try_status;                                                                     \
    } while (0)

#define TRY_WITH(call, err, ...)                                                                   \
    do {                                                                                           \
        const Status try_status = (call);                                                          \
        if (try_status != OK) {                                                                    \
            error_prefix((err), __VA_ARGS__);                                                      \
            return try_status;                                                                     \
        }                                                                                          \
    } while (0)
