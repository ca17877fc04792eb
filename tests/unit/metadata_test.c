#include "tests/unit/check.h"

#include "base/shared.h"
#include "storage/column/column.h"
#include "storage/iceberg/update.h"

#define UUID "9c12d441-03fe-4693-9a96-a0705ddf69c1"
#define ID_FIELD "{'id':1,'name':'id','type':'long','required':true}"

// JSON with ' for ", which spares the backslashes.
static json_t *json_of(const char *text, Arena *arena)
{
    char *quoted = arena_strdup(arena, text);
    for (char *at = quoted; (at = strchr(at, '\''));)
        *at = '"';
    Error err;
    json_t *json = NULL;
    assert_ok(json_parse(bytes_of(quoted), arena, &json, &err));
    return json;
}

static const Schema *schema_of(const char *fields, Arena *arena)
{
    Error err;
    const Schema *schema = NULL;
    const json_t *json = json_of(arena_printf(arena, "{'fields':[%s]}", fields), arena);
    assert_ok(schema_from_json(json, arena, &schema, &err));
    return schema;
}

static const Metadata *new_table(Arena *arena)
{
    Error err;
    const NewTable table = {.uuid = UUID,
                            .location = "s3://b/t/",
                            .schema = json_of("{'fields':[" ID_FIELD "]}", arena)};
    const Metadata *draft = NULL;
    assert_ok(metadata_create(&table, 1000, arena, &draft, &err));
    return metadata_seal(draft, NULL, arena);
}

static const Metadata *updated(const Metadata *base, const char *updates, Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0}; // The result must not borrow from the request.
    Error err;
    const Metadata *next = NULL;
    assert_ok(metadata_update(base, json_of(updates, &scratch), 2000, arena, &next, &err));
    return next;
}

static const Metadata *appended(const Metadata *base, long long id, Arena *arena)
{
    const char *updates = arena_printf(
        arena,
        "[{'action':'add-snapshot','snapshot':{'snapshot-id':%lld,'sequence-number':%lld,"
        "'timestamp-ms':1500,'manifest-list':'l','summary':{'operation':'append'}}},"
        "{'action':'set-snapshot-ref','ref-name':'main','type':'branch','snapshot-id':%lld}]",
        id, (long long)base->last_sequence_number + 1, id);
    return updated(base, updates, arena);
}

TEST(defaults_become_columns)
{
    SCOPED(arena_release) Arena arena = {0};
    const Field *fields =
        schema_of("{'id':1,'name':'d','type':'decimal(5,2)','required':true,"
                  " 'initial-default':'-1.28'},"
                  "{'id':2,'name':'f','type':'float','required':false,'write-default':0.1,"
                  " 'initial-default':null},"
                  "{'id':3,'name':'p','required':false,'initial-default':{},'write-default':{},"
                  " 'type':{'type':'struct','fields':[{'id':4,'name':'x','type':'date',"
                  " 'required':false,'initial-default':'1970-01-03'}]}},"
                  "{'id':5,'name':'m','required':false,"
                  " 'write-default':{'keys':['a','b'],'values':[7,null]},"
                  " 'type':{'type':'map','key-id':6,'key':'string','value-id':7,'value':'int',"
                  " 'value-required':false}}",
                  &arena)
            ->type.fields;
    assert_true(column_get(fields[0].initial_default, 0).decimal == -128);
    assert_null(fields[0].write_default);
    assert_true(column_get(fields[1].write_default, 0).real == (double)0.1F);
    assert_null(fields[1].initial_default);
    assert_int_equal(column_get(&fields[2].initial_default->children[0], 0).integer, 2);
    assert_false(column_is_null(fields[2].write_default, 0));
    assert_true(column_is_null(&fields[2].write_default->children[0], 0));

    const Column *map = fields[3].write_default;
    assert_int_equal(map->count, 1);
    assert_int_equal(column_offsets(map)[1], 2);
    assert_true(bytes_equal(column_get(&map->children[0], 1).bytes, bytes_of("b")));
    assert_int_equal(column_get(&map->children[1], 0).integer, 7);
    assert_true(column_is_null(&map->children[1], 1));
}

TEST(defaults_must_fit_their_types)
{
    static const char *const cases[][2] = {
        {"int", "2147483648"}, {"long", "1.5"},      {"boolean", "1"},     {"float", "1e39"},
        {"date", "17"},        {"fixed[2]", "'00'"}, {"variant", "'any'"},
    };
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const Schema *schema;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = arena_printf(
            &arena,
            "{'fields':[{'id':1,'name':'c','required':false,'type':'%s','write-default':%s}]}",
            cases[i][0], cases[i][1]);
        assert_fails(schema_from_json(json_of(text, &arena), &arena, &schema, &err), ERR_INVALID,
                     "write-default of c");
    }
}

TEST(a_short_schema_cannot_claim_much_memory)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const Schema *schema;
    const char *half = "'required':false,'type':'fixed[524288]'}";
    const char *both =
        arena_printf(&arena, "{'id':1,'name':'a',%s,{'id':2,'name':'b',%s", half, half);
    schema_of(both, &arena);
    const char *text = arena_printf(&arena, "{'fields':[%s,{'id':3,'name':'c',%s]}", both, half);
    assert_fails(schema_from_json(json_of(text, &arena), &arena, &schema, &err), ERR_INVALID,
                 "more than 1 MB");

    text = "'type':'long','write-default':1";
    for (int id = 2; id < 20; id += 2)
        text = arena_printf(&arena,
                            "'write-default':[{},{},{},{},{},{},{},{}],'type':{'type':'list',"
                            "'element-id':%d,'element-required':false,'element':{'type':'struct',"
                            "'fields':[{'id':%d,'name':'a','required':false,%s}]}}",
                            id, id + 1, text);
    text = arena_printf(&arena, "{'fields':[{'id':1,'name':'a','required':false,%s}]}", text);
    assert_fails(schema_from_json(json_of(text, &arena), &arena, &schema, &err), ERR_INVALID,
                 "more than 64 KB");
}

TEST(spelling_does_not_make_schemas_differ)
{
    SCOPED(arena_release) Arena arena = {0};
    const Schema *tight =
        schema_of("{'id':1,'name':'a','type':'decimal(9,2)','required':true}", &arena);
    const Schema *loose =
        schema_of("{'required':true,'doc':null,'type':'decimal(9, 2)','name':'a','id':1}", &arena);
    const Schema *wider =
        schema_of("{'id':1,'name':'a','type':'decimal(10,2)','required':true}", &arena);
    assert_true(bytes_equal(tight->shape, loose->shape));
    assert_false(bytes_equal(tight->shape, wider->shape));
}

TEST(a_transform_of_several_columns_is_kept_but_unknown)
{
    SCOPED(arena_release) Arena arena = {0};
    const Metadata *metadata = updated(new_table(&arena),
                                       "[{'action':'add-spec','spec':{'fields':["
                                       "{'name':'z','transform':'zorder','source-ids':[1,2]},"
                                       "{'name':'b','transform':'bucket[2]','source-ids':[1]}]}}]",
                                       &arena);
    const PartitionSpec *spec = metadata_spec(metadata, 1);
    assert_int_equal(spec->fields.items[0].source_id, -1);
    assert_int_equal(spec->fields.items[1].source_id, 1);
    const Type type = metadata_partition_type(metadata, spec, &arena);
    assert_int_equal(type.fields[0].type.kind, TYPE_UNKNOWN);
    assert_int_equal(type.fields[1].type.kind, TYPE_INT);
    assert_int_equal(type.fields[1].id, 1001);
}

TEST(a_dropped_field_is_found_in_the_newest_schema_that_has_it)
{
    SCOPED(arena_release) Arena arena = {0};
    const Metadata *metadata = updated(new_table(&arena),
                                       "[{'action':'add-schema','schema':{'fields':[{'id':2,'name':"
                                       "'n','type':'int','required':false}]}},"
                                       "{'action':'add-schema','schema':{'fields':[{'id':2,'name':'"
                                       "n','type':'long','required':false}]}}]",
                                       &arena);
    assert_int_equal(metadata->schema->id, 0);
    assert_int_equal(metadata_field(metadata, 2)->type.kind, TYPE_LONG);
    assert_null(metadata_field(metadata, 3));
}

TEST(a_version_shares_its_history_and_outlives_its_base)
{
    SCOPED(arena_release) Arena old = {0};
    SCOPED(arena_release) Arena arena = {0};
    const Metadata *base = appended(new_table(&old), 7, &old);
    const Metadata *next = appended(base, INT64_MAX, &arena);
    assert_ptr_equal(next->snapshots.items[0], base->snapshots.items[0]);
    assert_ptr_equal(next->schema, base->schema);
    assert_int_equal(base->snapshots.count, 1);
    assert_int_equal(metadata_head(base, MAIN_BRANCH)->id, 7);
    assert_ptr_equal(updated(base, "[]", &old), base);

    arena_release(&old);
    assert_string_equal(metadata_snapshot(next, 7)->operation, "append");
    assert_int_equal(metadata_head(next, MAIN_BRANCH)->id, INT64_MAX);
    assert_non_null(strstr((const char *)metadata_stage(next, &arena)->text.data,
                           "\"current-snapshot-id\":9223372036854775807"));
}

TEST(a_failed_update_leaves_its_base_alone)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const Metadata *base = metadata_stage(appended(new_table(&arena), 7, &arena), &arena), *next;
    const json_t *updates = json_of("[{'action':'remove-snapshots','snapshot-ids':[7]},"
                                    "{'action':'set-properties','updates':{'k':'v'}},"
                                    "{'action':'remove-schemas','schema-ids':[0]}]",
                                    &arena);
    assert_fails(metadata_update(base, updates, 0, &arena, &next, &err), ERR_INVALID,
                 "Cannot remove the current schema");
    assert_true(bytes_equal(metadata_stage(base, &arena)->text, base->text));
}

TEST(a_long_history_reads_back_as_it_was_written)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const Metadata *metadata = new_table(&arena), *read;
    for (long long i = 1; i <= 120; i++)
        metadata =
            metadata_seal(appended(metadata, i % 2 ? i << 40 : -i, &arena), metadata, &arena);
    assert_non_null(strstr(metadata->file, "s3://b/t/metadata/00120-"));
    assert_int_equal(metadata->metadata_log.count, 100);
    assert_non_null(strstr(metadata->metadata_log.items[0].location, "/00020-"));

    assert_ok(metadata_parse(metadata->text, metadata->file, &arena, &read, &err));
    assert_true(bytes_equal(read->text, metadata->text));
    for (long long i = 1; i <= 120; i++)
        assert_int_equal(metadata_snapshot(read, i % 2 ? i << 40 : -i)->sequence_number, i);
    assert_null(metadata_snapshot(read, 1));
    assert_true(shared_size(read) > 120 * shared_size(read->snapshots.items[0]));
}

TEST(every_cut_of_a_file_is_damage)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const Metadata *whole = metadata_stage(appended(new_table(&arena), 7, &arena), &arena), *read;
    for (size_t size = 0; size < whole->text.size; size++)
        assert_fails(
            metadata_parse(bytes_at(whole->text.data, size), "f.json", &arena, &read, &err),
            ERR_CORRUPT, "f.json");
    assert_fails(metadata_parse(bytes_of("{\"format-version\":4}"), "f.json", &arena, &read, &err),
                 ERR_UNSUPPORTED, "unsupported version 4");
}

TEST(requirements_without_a_table)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const json_t *create = json_of("[{'type':'assert-create'}]", &arena);
    const json_t *uuid = json_of("[{'type':'assert-table-uuid','uuid':'" UUID "'}]", &arena);
    assert_true(requirements_assert_create(create));
    assert_false(requirements_assert_create(uuid));
    assert_ok(requirements_check(NULL, create, &err));
    assert_fails(requirements_check(NULL, uuid, &err), ERR_CONFLICT, "table does not exist");
    assert_fails(requirements_check(new_table(&arena), create, &err), ERR_CONFLICT,
                 "already exists");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_become_columns),
        cmocka_unit_test(defaults_must_fit_their_types),
        cmocka_unit_test(a_short_schema_cannot_claim_much_memory),
        cmocka_unit_test(spelling_does_not_make_schemas_differ),
        cmocka_unit_test(a_transform_of_several_columns_is_kept_but_unknown),
        cmocka_unit_test(a_dropped_field_is_found_in_the_newest_schema_that_has_it),
        cmocka_unit_test(a_version_shares_its_history_and_outlives_its_base),
        cmocka_unit_test(a_failed_update_leaves_its_base_alone),
        cmocka_unit_test(a_long_history_reads_back_as_it_was_written),
        cmocka_unit_test(every_cut_of_a_file_is_damage),
        cmocka_unit_test(requirements_without_a_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
