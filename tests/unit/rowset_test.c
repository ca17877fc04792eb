#include "base/text.h"
#include "storage/column/rowset.h"
#include "tests/unit/check.h"

#define HIGH (INT64_C(3) << 32)

// Members in every kind of container, and past 32 bits.
static bool in_sample(int64_t low)
{
    return low < 70000 ? low % 3 == 0 : low < 140000 ? low % 1000 == 0 : low >= 200000;
}

static RowSet *sample(int64_t end, Arena *arena)
{
    RowSet *set = rowset_new(arena);
    rowset_add(set, HIGH + 5);
    for (int64_t position = 0; position < end; position++)
        if (in_sample(position))
            rowset_add(set, position);
    return set;
}

static RowSet *round_trip(const RowSet *set, Arena *arena)
{
    SCOPED(buffer_free) Buffer bytes = {0};
    Error err;
    RowSet *copy = NULL;
    rowset_serialize(set, &bytes);
    assert_ok(rowset_deserialize(buffer_bytes(&bytes), arena, &copy, &err));
    return copy;
}

TEST(counts_and_reads_from_any_position)
{
    SCOPED(arena_release) Arena arena = {0};
    const RowSet *set = round_trip(sample(270000, &arena), &arena);
    int64_t below = 0, next[2];
    for (int64_t position = 0; position < 270000; below += in_sample(position++)) {
        if (position % 37 && position % 65536 > 1)
            continue;
        assert_int_equal(rowset_contains(set, position), in_sample(position));
        assert_int_equal(rowset_count_below(set, position), below);
        assert_int_equal(rowset_read(set, position, next, 1), 1);
        assert_true(next[0] >= position && in_sample(next[0]));
        assert_int_equal(rowset_count_below(set, next[0]), below);
    }
    assert_int_equal(rowset_count(set), below + 1);
    assert_int_equal(rowset_count_below(set, HIGH + 5), below);
    assert_int_equal(rowset_read(set, 270000, next, 2), 1);
    assert_int_equal(next[0], HIGH + 5);
    assert_int_equal(rowset_read(set, HIGH + 6, next, 2), 0);
    assert_false(rowset_contains(set, -1));
}

TEST(adds_and_removes_sets)
{
    SCOPED(arena_release) Arena arena = {0};
    const RowSet *small = sample(10, &arena), *large = round_trip(sample(210000, &arena), &arena);
    RowSet *set = rowset_new(&arena);
    rowset_add_all(set, NULL);
    rowset_add_all(set, large);
    rowset_add_all(set, small);
    rowset_remove_all(set, NULL);
    assert_int_equal(rowset_count(set), rowset_count(large));
    rowset_remove_all(set, small);
    assert_int_equal(rowset_count(round_trip(set, &arena)), rowset_count(large) - 5);
    int64_t first;
    assert_int_equal(rowset_read(set, 0, &first, 1), 1);
    assert_int_equal(first, 12);
    rowset_remove_all(set, set);
    assert_int_equal(rowset_read(set, 0, &first, 1), 0);
    assert_int_equal(rowset_count(round_trip(NULL, &arena)), 0);
}

TEST(inconsistent_bitmaps_are_refused)
{
#define ONE "0100000000000000 00000000 "
    static const char *const cases[][2] = {
        {ONE "3a300000 01000000 00000100 10000000 0500 0400", "members are out of order"},
        {ONE "3a300000 02000000 01000000 01000000 00000000 00000000 0100 0200", "containers are"},
        {ONE "3b300000 01 00000300 0200 0100 0100 0200 0100", "runs overlap"},
        {ONE "3b300000 01 00000100 0100 ffff 0100", "leave their container"},
        {ONE "3b300000 01 00000000 0000", "claims 1 members and has 0"},
        {ONE "3a300000 ffffffff", "too short"},
        {ONE "00000000", "not a Roaring bitmap"},
        {ONE "3a300000 00000000 00", "follow the last bitmap"},
        {"0100000000000000 00000080 3a300000 00000000", "negative"},
        {"0200000000000000 01000000 3a300000 00000000 01000000", "bitmaps are out of order"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(arena_release) Arena arena = {0};
        SCOPED(buffer_free) Buffer bytes = {0};
        for (const char *at = cases[i][0]; *at; at += *at == ' ' ? 1 : 2)
            assert_true(*at == ' ' || hex_decode(bytes_at(at, 2), &bytes));
        Error err;
        RowSet *set;
        assert_fails(rowset_deserialize(buffer_bytes(&bytes), &arena, &set, &err), ERR_CORRUPT,
                     cases[i][1]);
    }
}

TEST(an_altered_bitmap_is_refused_or_sound)
{
    SCOPED(arena_release) Arena arena = {0};
    SCOPED(buffer_free) Buffer bytes = {0};
    rowset_serialize(sample(200100, &arena), &bytes);
    for (size_t at = 0; at < bytes.size; at += at < 80 || at + 250 > bytes.size ? 1 : 61) {
        SCOPED(arena_release) Arena scratch = {0};
        Error err;
        RowSet *set;
        assert_int_equal(rowset_deserialize(bytes_at(bytes.data, at), &scratch, &set, &err),
                         ERR_CORRUPT);
        bytes.data[at] ^= 0x11;
        if (rowset_deserialize(buffer_bytes(&bytes), &scratch, &set, &err) == OK) {
            const size_t count = (size_t)rowset_count(set);
            int64_t *members = ARENA_ARRAY(&scratch, int64_t, count + 1);
            assert_int_equal(rowset_read(set, 0, members, count + 1), count);
            for (size_t i = 1; i < count; i++)
                assert_true(members[i - 1] < members[i]);
        }
        bytes.data[at] ^= 0x11;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_and_reads_from_any_position),
        cmocka_unit_test(adds_and_removes_sets),
        cmocka_unit_test(inconsistent_bitmaps_are_refused),
        cmocka_unit_test(an_altered_bitmap_is_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
