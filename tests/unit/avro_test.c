#include "storage/avro/binary.h"
#include "tests/unit/check.h"

#define INPUT(text) cursor_over(bytes_at(text, sizeof(text) - 1))

// Single quotes stand for double ones.
static Status parse(const char *text, Arena *arena, const AvroType **out, Error *err)
{
    char *json = arena_strdup(arena, text);
    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    return avro_schema_parse(bytes_of(json), arena, out, err);
}

static Status skip_all(const char *schema, Cursor in, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    const AvroType *type;
    TRY(parse(schema, &arena, &type, err));
    TRY(avro_skip(&in, type, err));
    assert_int_equal(cursor_left(&in), 0);
    return OK;
}

TEST(a_schema_keeps_ids_and_logical_types)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err;
    const AvroType *type = NULL;
    assert_ok(parse("{'type':'record','name':'a.R','fields':["
                    "{'name':'d','field-id':7,'type':[{'type':'fixed','name':'D','size':3,"
                    "  'logicalType':'decimal','precision':5,'scale':2},'null']},"
                    "{'name':'m','type':{'type':'map','values':'a.D','key-id':8,'value-id':'9'}},"
                    "{'name':'t','type':{'type':'long','adjust-to-utc':true}}]}",
                    &arena, &type, &err));
    const AvroField *fields = type->fields.items;
    const AvroType *decimal = avro_without_null(fields[0].type);
    assert_string_equal(decimal->name, "a.D");
    assert_string_equal(decimal->logical_type, "decimal");
    assert_true(fields[0].id == 7 && decimal->precision == 5 && decimal->scale == 2);
    assert_true(fields[1].id == AVRO_NO_ID && fields[1].type->item == decimal);
    assert_true(fields[1].type->key_id == 8 && fields[1].type->item_id == 9);
    assert_true(fields[2].type->adjust_to_utc);
}

TEST(ill_formed_schemas_and_values_are_refused)
{
    Error err;
    assert_fails(skip_all("{", INPUT(""), &err), ERR_CORRUPT, "Avro schema");
    assert_fails(skip_all("'Missing'", INPUT(""), &err), ERR_CORRUPT, "unknown type");
    assert_fails(skip_all("{'type':'array'}", INPUT(""), &err), ERR_CORRUPT, "missing");
    assert_fails(skip_all("[['int']]", INPUT(""), &err), ERR_CORRUPT, "holds a union");
    assert_fails(skip_all("{'type':'fixed','name':'f','size':-1}", INPUT(""), &err), ERR_CORRUPT,
                 "size");
    assert_fails(skip_all("['null','int']", INPUT("\x04"), &err), ERR_CORRUPT, "union branch 2");
    assert_fails(skip_all("'string'", INPUT("\x01"), &err), ERR_CORRUPT, "negative length");
    assert_fails(skip_all("'bytes'", INPUT("\x04x"), &err), ERR_CORRUPT, "too short");
    assert_fails(skip_all("'boolean'", INPUT("\x02"), &err), ERR_CORRUPT, "boolean");
    assert_fails(skip_all("'int'", INPUT("\x80\x80\x80\x80\x10"), &err), ERR_CORRUPT, "an int");
}

TEST(skipping_is_bounded_by_the_input)
{
    Error err;
    assert_ok(skip_all("{'type':'array','items':'null'}", INPUT("\xfe\x7f\x00"), &err));
    assert_fails(skip_all("{'type':'array','items':'null'}",
                          INPUT("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x00"), &err),
                 ERR_CORRUPT, "too many items");
    assert_fails(skip_all("{'type':'record','name':'R','fields':[{'name':'r','type':'R'}]}",
                          INPUT(""), &err),
                 ERR_CORRUPT, "nest");

    // Each level holds the one below twice, and none of the 2^40 leaves takes a byte.
    SCOPED(arena_release) Arena arena = {0};
    const char *schema = "{'type':'record','name':'R0','fields':[]}";
    for (int i = 1; i <= 40; i++)
        schema = arena_printf(&arena,
                              "{'type':'record','name':'R%d','fields':[{'name':'a','type':%s},"
                              "{'name':'b','type':'R%d'}]}",
                              i, schema, i - 1);
    assert_ok(skip_all(schema, INPUT(""), &err));
}

TEST(blocks_may_give_their_size)
{
    Error err;
    assert_ok(
        skip_all("{'type':'array','items':'int'}", INPUT("\x03\x04\x02\x04\x02\x06\x00"), &err));
}

TEST(any_text_gives_a_legal_name)
{
    SCOPED(arena_release) Arena arena = {0};
    assert_string_equal(avro_legal_name("id_Bucket2", &arena), "id_Bucket2");
    assert_string_equal(avro_legal_name("a key", &arena), "a_x20key");
    assert_string_equal(avro_legal_name("1st", &arena), "_1st");
    assert_string_equal(avro_legal_name("한글", &arena), "_xD55C_xAE00");
    assert_string_equal(avro_legal_name("\xff.", &arena), "_xFF_x2E");
    assert_string_equal(avro_legal_name("", &arena), "_");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schema_keeps_ids_and_logical_types),
        cmocka_unit_test(ill_formed_schemas_and_values_are_refused),
        cmocka_unit_test(skipping_is_bounded_by_the_input),
        cmocka_unit_test(blocks_may_give_their_size),
        cmocka_unit_test(any_text_gives_a_legal_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
