#include "tests/unit/check.h"

#include "base/cache.h"
#include "base/clock.h"

static bool has(Cache *cache, const char *key)
{
    SCOPED(arena_release) Arena scratch = {0};
    return cache_get(cache, bytes_of(key), &scratch);
}

TEST(a_put_drops_only_the_brief_items_that_went_unused)
{
    SCOPED(arena_release) Arena arena = {0};
    Cache *cache = cache_open((size_t)1 << 20);
    cache_put(cache, bytes_of("lasting"), SHARED_IN(&arena, int));
    cache_put_briefly(cache, bytes_of("used"), SHARED_IN(&arena, int), HOUR_MS);
    cache_put_briefly(cache, bytes_of("unused"), SHARED_IN(&arena, int), 1);
    assert_true(has(cache, "used"));
    clock_sleep_ms(5);
    cache_put(cache, bytes_of("new"), SHARED_IN(&arena, int));
    assert_false(has(cache, "unused"));
    assert_true(has(cache, "lasting") && has(cache, "used") && has(cache, "new"));
    cache_close(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_put_drops_only_the_brief_items_that_went_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
