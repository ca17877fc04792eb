#include "storage/store/location.h"
#include "tests/unit/check.h"

TEST(spellings_become_one)
{
    static const char *const cases[][2] = {
        {"/x/y", "file:///x/y"},
        {"file:/x/y", "file:///x/y"},
        {"file:///x//./y/", "file:///x/y"},
        {"file://localhost/x", "file:///x"},
        {"file:////", "file:///"},
        {"/x/../y%20 z", "file:///x/../y%20 z"},
        {"s3a://b/t//./m/", "s3://b/t//./m/"},
        {"S3N://b/T", "s3://b/T"},
        {"file://host/x", "file://host/x"},
        {"file://localhost2/x", "file://localhost2/x"},
        {"gs://b//x", "gs://b//x"},
        {"x/y", "x/y"},
        {"", ""},
    };
    SCOPED(arena_release) Arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(location_canonical(cases[i][0], &arena), cases[i][1]);
}

TEST(a_folder_contains_only_what_is_below_it)
{
    static const struct {
        const char *root, *location;
        bool contains, covers;
    } cases[] = {
        {"/w/t", "file:/w/t/f", true, true},
        {"s3://b/t/", "s3a://b/t//f", true, true},
        {"s3://b", "s3://b/f", true, true},
        {"/", "/f", true, true},
        {"/w/t", "/w/t/..f/g..", true, true},
        {"/w/t", "file:///w/t/.", false, true},
        {"s3://b/t", "s3://b/t/", false, true},
        {"/", "/", false, true},
        {"/w/t", "/w/t2/f", false, false},
        {"/w/t", "/w", false, false},
        {"/w/t", "/w/t/../t/f", false, false},
        {"s3://b/t", "s3://b/t/f/..", false, false},
        {"s3://b/t", "s3://c/t/f", false, false},
        {"s3://b", "s3://b2/f", false, false},
        {"s3://b/t", "s3://b//t/f", false, false},
        {"/", "file://host/f", false, false},
        {"", "/f", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (location_contains(cases[i].root, cases[i].location) != cases[i].contains ||
            location_covers(cases[i].root, cases[i].location) != cases[i].covers)
            fail_msg("%s and %s", cases[i].root, cases[i].location);
}

TEST(joining_leaves_one_slash)
{
    SCOPED(arena_release) Arena arena = {0};
    assert_string_equal(location_join("s3a://b/t", "f", &arena), "s3a://b/t/f");
    assert_string_equal(location_join("s3://b/t//", "/f//g", &arena), "s3://b/t/f//g");
    assert_string_equal(location_join("/", "f", &arena), "/f");
    assert_string_equal(location_join("file:///", "f", &arena), "file:///f");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_become_one),
        cmocka_unit_test(a_folder_contains_only_what_is_below_it),
        cmocka_unit_test(joining_leaves_one_slash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
