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

static void put_sized(Cache *cache, const char *key, size_t size)
{
    SCOPED(arena_release) Arena arena = {0};
    int *object = SHARED_IN(&arena, int);
    arena_charge(shared_arena(object), size);
    cache_put(cache, bytes_of(key), object);
}

TEST(outsize_items_and_the_others_leave_each_other_alone)
{
    Cache *cache = cache_open(100000);
    put_sized(cache, "small", 40000);
    put_sized(cache, "huge", 1000000);
    put_sized(cache, "large", 60000);
    put_sized(cache, "huge", 1000000);
    put_sized(cache, "little", 40000);
    assert_true(has(cache, "small") && has(cache, "large") && has(cache, "huge"));
    put_sized(cache, "third", 60000);
    assert_true(has(cache, "third") && has(cache, "huge") && has(cache, "little"));
    assert_false(has(cache, "large"));
    put_sized(cache, "more", 40000);
    assert_false(has(cache, "small"));
    cache_close(cache);
}

TEST(an_outsize_item_outlasts_a_budget_of_newer_ones)
{
    Cache *cache = cache_open(100000);
    put_sized(cache, "huge", 1000000);
    put_sized(cache, "first", 40000);
    put_sized(cache, "second", 40000);
    put_sized(cache, "third", 40000);
    assert_false(has(cache, "first"));
    assert_true(has(cache, "huge") && has(cache, "second") && has(cache, "third"));
    cache_close(cache);
}

TEST(a_flood_of_brief_items_takes_about_half_the_budget)
{
    SCOPED(arena_release) Arena arena = {0};
    Cache *cache = cache_open(100000);
    put_sized(cache, "lasting", 30000);
    for (int i = 0; i < 50; i++) {
        int *object = SHARED_IN(&arena, int);
        arena_charge(shared_arena(object), 10000);
        cache_put_briefly(cache, bytes_of(arena_printf(&arena, "%d", i)), object, HOUR_MS);
    }
    assert_true(has(cache, "lasting") && has(cache, "49") && has(cache, "45"));
    assert_false(has(cache, "40"));
    cache_close(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_put_drops_only_the_brief_items_that_went_unused),
        cmocka_unit_test(outsize_items_and_the_others_leave_each_other_alone),
        cmocka_unit_test(an_outsize_item_outlasts_a_budget_of_newer_ones),
        cmocka_unit_test(a_flood_of_brief_items_takes_about_half_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
