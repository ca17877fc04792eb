#include "tests/unit/check.h"

#include "base/clock.h"
#include "base/windows.h"

#define MONDAY_MS (20094 * DAY_MS) // 6 January 2025.

// Both in hours from that midnight.
static int64_t next_hour(const char *text, int64_t hour)
{
    Error err;
    int64_t next_ms;
    assert_ok(windows_next(text, MONDAY_MS + hour * HOUR_MS, &next_ms, &err));
    return (next_ms - MONDAY_MS) / HOUR_MS;
}

TEST(the_next_moment_lies_in_the_nearest_window)
{
    assert_int_equal(next_hour("Always", 7), 7);
    assert_int_equal(next_hour("22:00-06:00", 5), 5);
    assert_int_equal(next_hour("22:00-06:00", 6), 22);
    assert_int_equal(next_hour("22:00 - 6:00, 12:00-13:00", 6), 12);
    assert_int_equal(next_hour("sun 22:00-06:00", 5), 5);
    assert_int_equal(next_hour("sun 22:00-06:00", 6), 6 * 24 + 22);
    assert_int_equal(next_hour("Sat-Mon 00:00-24:00", 23), 23);
    assert_int_equal(next_hour("Sat-Mon 00:00-24:00", 24), 5 * 24);
}

TEST(ill_formed_windows_are_refused)
{
    static const char *const texts[] = {"",
                                        ",",
                                        "mon",
                                        "22-06",
                                        "22:00",
                                        "1:00-1:00",
                                        "1:0-2:00",
                                        "24:00-01:00",
                                        "01:60-03:00",
                                        "1:00-24:01",
                                        "mon- 1:00-2:00",
                                        "1:00-2:00-3:00",
                                        "1:00-2:00 CET",
                                        "1:00-2:00, always"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        Error err;
        assert_fails(windows_next(texts[i], 0, &(int64_t){0}, &err), ERR_INVALID, "in UTC");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_moment_lies_in_the_nearest_window),
        cmocka_unit_test(ill_formed_windows_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
