// What every unit test includes: cmocka, and assertions on a Status.
#pragma once
#include "base/status.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

// Both need an `Error err` in scope, which the call fills.
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != OK)                                                                          \
            fail_msg("%s: %s", #call, err.message);                                                \
    } while (0)

#define assert_fails(call, status, words)                                                          \
    do {                                                                                           \
        assert_int_equal((call), (status));                                                        \
        if (!strstr(err.message, (words)))                                                         \
            fail_msg("\"%s\" does not say \"%s\"", err.message, (words));                          \
    } while (0)

#define TEST(name) static void name(__attribute__((unused)) void **state)
