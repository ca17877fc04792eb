// Runs another program, with no shell between, and passes on what it prints. Safe from any thread.
#pragma once
#include "base/arena.h"

#include <stdatomic.h>

typedef struct ChildCall {
    Strings arguments; // The first is the program, which is sought in PATH.
    const char *const
        *hidden_prefixes; // Of the variables that it does not inherit; NULL ends them.
    // Each line of its output and of its errors, borrowed for the call. Long ones are cut.
    void (*on_line)(void *context, const char *line);
    void *context;
    const atomic_bool *cancel; // Ends it, and the processes that it has started.
} ChildCall;

// Returns once it has ended. Any end but exit code 0 is ERR_IO, or ERR_CANCELLED.
MUST_USE Status child_run(const ChildCall *call, Error *err);
