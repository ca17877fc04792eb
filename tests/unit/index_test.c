#include "storage/index/merge.h"
#include "storage/index/sort.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static KeySpec key_of(const char *uuid, const char *type, Arena *arena)
{
    Error err;
    json_t *json = NULL;
    const Schema *schema = NULL;
    KeySpec key = {0};
    const char *text =
        arena_printf(arena,
                     "{\"type\":\"struct\",\"identifier-field-ids\":[1],\"fields\":"
                     "[{\"id\":1,\"name\":\"k\",\"required\":true,\"type\":\"%s\"}]}",
                     type);
    assert_ok(json_parse(bytes_of(text), arena, &json, &err));
    assert_ok(schema_from_json(json, arena, &schema, &err));
    assert_ok(key_spec_of(&(Metadata){.uuid = uuid}, schema, arena, &key, &err));
    return key;
}

static KeyHash hash_of(const char *uuid, const char *type, Value value)
{
    SCOPED(arena_release) Arena arena = {0};
    const KeySpec key = key_of(uuid, type, &arena);
    Column *batch = column_in(&arena, &key.type);
    column_append(&batch->children[0], value);
    column_end_slot(batch);
    KeyHash hash;
    key_hash_rows(&key, batch, &hash);
    return hash;
}

static bool same_hash(KeyHash a, KeyHash b)
{
    return a.high == b.high && a.low == b.low;
}

TEST(a_signature_changes_when_hashes_would)
{
    SCOPED(arena_release) Arena arena = {0};
    assert_string_equal(key_of("t", "int", &arena).signature,
                        key_of("t", "long", &arena).signature);
    assert_string_equal(key_of("t", "decimal(5,2)", &arena).signature,
                        key_of("t", "decimal(30,2)", &arena).signature);
    assert_string_not_equal(key_of("t", "date", &arena).signature,
                            key_of("t", "timestamp", &arena).signature);
    assert_false(key_of("t", "timestamptz_ns", &arena).wide);
    assert_true(key_of("t", "uuid", &arena).wide);
    const Value minus_one = value_integer(-1);
    assert_true(same_hash(hash_of("t", "int", minus_one), hash_of("t", "long", minus_one)));
    assert_false(same_hash(hash_of("t", "int", minus_one), hash_of("u", "int", minus_one)));
}

// Stored segments outlive a release, so these change only with SEGMENT_VERSION.
TEST(hashes_are_those_of_the_format)
{
    assert_true(
        same_hash(hash_of("t", "long", value_integer(42)), (KeyHash){0xaf0125b31cf83f21, 0}));
    assert_true(same_hash(hash_of("t", "string", value_bytes(bytes_of("ice"))),
                          (KeyHash){0x2563e31b38e511cd, 0x7abc459e6e294d85}));
    assert_true(same_hash(hash_of("t", "decimal(5,2)", value_decimal(-128)),
                          (KeyHash){0x806d2f966ab0eea7, 0x2dfc2461d7c08c30}));
}

static void remove_folder(void *folder)
{
    folder_remove(folder);
}

static SegmentHome new_home(bool wide, Arena *arena)
{
    const char *parent = getenv("TMPDIR");
    char *folder = arena_printf(arena, "%s/frazil-index-XXXXXX", parent ? parent : P_tmpdir);
    assert_non_null(mkdtemp(folder));
    arena_defer(arena, remove_folder, folder);
    return (SegmentHome){folder, bytes_of("definition"), wide};
}

// Rows 2n and 2n + 1 share a key. The least and the greatest hash occur, and some wide keys
// differ only in their low half.
static KeyHash key_of_row(size_t row, bool wide)
{
    const uint64_t number = row / 2, high = wide ? number / 3 : number;
    return (KeyHash){high == 1 ? UINT64_MAX : high * 0x9e3779b97f4a7c15, wide ? number % 3 : 0};
}

// A file with a third of the rows, an empty one, and one with the rest.
static Segment *write_segment(const SegmentHome *home, size_t rows, Arena *arena)
{
    SegmentEntry *entries = ARENA_ARRAY(arena, SegmentEntry, rows);
    for (size_t row = 0; row < rows; row++)
        entries[row] = (SegmentEntry){key_of_row(row, home->wide), (uint32_t)row};
    entries_sort(entries, rows);
    SegmentFile files[] = {{.path = "a", .size = 1, .rows = (int64_t)(rows / 3)},
                           {.path = "empty", .size = 2},
                           {.path = "b", .size = 3, .rows = (int64_t)(rows - rows / 3)}};
    Error err;
    SegmentWriter *writer = NULL;
    Segment *segment = NULL;
    assert_ok(segment_writer_open(home, (SegmentFiles){files, 3, 3}, 5, arena, &writer, &err));
    for (size_t i = 0; i < rows; i++)
        assert_ok(segment_write(writer, &entries[i], &err));
    assert_ok(segment_writer_finish(writer, true, arena, &segment, &err));
    return segment;
}

typedef struct Count {
    size_t shift, entries;
} Count;

static Status count_entry(void *context, const SegmentEntry *wanted, uint32_t row, Error *err)
{
    (void)err;
    Count *count = context;
    assert_int_equal((row + count->shift) / 2, wanted->row / 2);
    count->entries++;
    return OK;
}

// Counts a key's entries, which must be those of its rows less `shift`.
static size_t count_entries(Segment *segment, size_t row, size_t shift)
{
    const SegmentEntry wanted = {key_of_row(row, segment->wide), (uint32_t)row};
    Count count = {.shift = shift};
    Error err;
    assert_ok(segment_find(segment, &wanted, 1, count_entry, &count, &err));
    return count.entries;
}

TEST(a_segment_finds_each_key_and_no_other)
{
    static const size_t sizes[] = {0, 2, 12, 20, 22, 472, 480, 30000};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        SCOPED(arena_release) Arena arena = {0};
        const SegmentHome home = new_home(i % 2, &arena);
        const size_t rows = sizes[i / 2];
        Segment *segment = write_segment(&home, rows, &arena);
        for (size_t row = 0; row < rows + 100; row++) {
            assert_int_equal(count_entries(segment, row, 0), row < rows ? 2 : 0);
            if (row < rows)
                assert_string_equal(segment_file_at(segment, (uint32_t)row)->path,
                                    row < rows / 3 ? "a" : "b");
        }
        assert_true(segment_verify(segment) && !segment->damaged);
        assert_true(segment->mapping->size <= 700 + rows * (home.wide ? 22 : 13));
    }
}

TEST(a_merge_drops_whole_files)
{
    SCOPED(arena_release) Arena arena = {0};
    const SegmentHome home = new_home(true, &arena);
    Segment *input = write_segment(&home, 600, &arena), *merged = NULL;
    int64_t *shifts = (int64_t[]){ROW_DROPPED, ROW_DROPPED, -200};
    const MergePlan plan = {{&input, 1, 1}, &shifts, {&input->head.files.items[2], 1, 1}, 5};
    Error err;
    assert_ok(merge_write(&home, &plan, NULL, &arena, &merged, &err));
    for (size_t row = 0; row < 600; row++)
        assert_int_equal(count_entries(merged, row, 200), row < 200 ? 0 : 2);
    const atomic_bool cancel = true;
    assert_fails(merge_write(&home, &plan, &cancel, &arena, &merged, &err), ERR_CANCELLED,
                 "cancel");
    assert_int_equal(folder_names(home.folder, &arena).count, 2);
}

static bool opens_sound(const SegmentHome *home, int descriptor)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    Segment *segment;
    return segment_open(home, descriptor, &arena, &segment, &err) == OK && segment_verify(segment);
}

TEST(every_altered_or_missing_byte_is_noticed)
{
    SCOPED(arena_release) Arena arena = {0};
    const SegmentHome home = new_home(false, &arena);
    const Segment *segment = write_segment(&home, 50, &arena);
    const int descriptor = open(segment->path, O_RDWR);
    assert_false(opens_sound(&(SegmentHome){home.folder, bytes_of("another"), false}, descriptor));
    const Bytes whole =
        arena_copy(&arena, bytes_at(segment->mapping->data, segment->mapping->size));
    for (size_t at = 0; at < whole.size; at++) {
        assert_true(opens_sound(&home, descriptor));
        const uint8_t altered = whole.data[at] ^ (uint8_t)(1 << at % 8);
        assert_int_equal(pwrite(descriptor, &altered, 1, (off_t)at), 1);
        assert_false(opens_sound(&home, descriptor));
        assert_int_equal(ftruncate(descriptor, (off_t)at), 0);
        assert_false(opens_sound(&home, descriptor));
        assert_int_equal(pwrite(descriptor, whole.data, whole.size, 0), whole.size);
    }
    close(descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signature_changes_when_hashes_would),
        cmocka_unit_test(hashes_are_those_of_the_format),
        cmocka_unit_test(a_segment_finds_each_key_and_no_other),
        cmocka_unit_test(a_merge_drops_whole_files),
        cmocka_unit_test(every_altered_or_missing_byte_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
