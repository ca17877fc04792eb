#include "storage/column/value_text.h"
#include "storage/text/spelling.h"
#include "tests/unit/check.h"

typedef struct Case {
    const char *text;
    const char *expected; // In Iceberg's form, "null", or after a ! the words of a refusal.
} Case;

static void check(const char *type_text, Spelling spelling, const Case *cases, size_t count)
{
    Error err;
    Type type;
    assert_ok(type_parse(type_text, &type, &err));
    for (const Case *at = cases; at < cases + count; at++) {
        ValueReader reader = {.spelling = &spelling, .knows_habits = true};
        const Datum cell = {.kind = DATUM_CELL, .span = 1, .text = bytes_of(at->text)};
        Buffer got = {0};
        Value value;
        const bool refused = spelling_read(&reader, &type, &cell, &value, &err) != OK;
        if (refused || value.kind == VALUE_NULL)
            buffer_append_text(&got, refused ? err.message : "null");
        else
            value_format(&got, &type, value);
        if (at->expected[0] == '!' ? !refused || !strstr(err.message, at->expected + 1)
                                   : strcmp(buffer_string(&got), at->expected) != 0)
            fail_msg("%s as %s: %s instead of %s", at->text, type_text, buffer_string(&got),
                     at->expected);
        buffer_free(&got);
        buffer_free(&reader.scratch);
    }
}

#define CHECK_WITH(type, option, ...)                                                              \
    check((type), (Spelling){option}, (const Case[]){__VA_ARGS__},                                 \
          COUNT_OF(((const Case[]){__VA_ARGS__})))
#define CHECK(type, ...) CHECK_WITH(type, 0, __VA_ARGS__)
#define WRONG "!is not of type"

TEST(booleans)
{
    CHECK("boolean", {"TRUE", "true"}, {" no ", "false"}, {"Y", "true"}, {"0", "false"},
          {"WAHR", "true"}, {"N/A", "null"}, {"2", WRONG}, {"maybe", WRONG});
}

TEST(integers)
{
    CHECK("int", {"+7", "7"}, {"007", "7"}, {"12.0", "12"}, {"1.2e3", "1200"}, {"\u00a05 ", "5"},
          {"-2147483648", "-2147483648"}, {"2147483648", WRONG}, {"1.5", WRONG}, {"0x10", WRONG},
          {"1e999999", WRONG}, {"0e999999", "0"}, {"1e", WRONG}, {".", WRONG}, {"--1", WRONG},
          {"NaN", "null"}, {"-", "null"});
    CHECK("long", {"9223372036854775807.0", "9223372036854775807"}, {"9223372036854775808", WRONG},
          {"1,234,567", "1234567"}, {"1.234.567", "1234567"}, {"12,34,567", "1234567"},
          {"1 234", "1234"}, {"1'234", "1234"}, {"1,234", "!decimal-mark"}, {"12 34", WRONG},
          {"1,234 567.0", WRONG}, {"1234,567,890", WRONG}, {"0,123,456", WRONG});
}

TEST(decimals)
{
    CHECK("decimal(6, 2)", {"1,234.5", "1234.50"}, {"1.234,5", "1234.50"},
          {"1\u202f234,5", "1234.50"}, {",5", "0.50"}, {"(5.25)", "-5.25"}, {"5.25-", "-5.25"},
          {"\u22125", "-5.00"}, {"1.2300", "1.23"}, {"1.235", WRONG}, {"10000", WRONG},
          {"(5", WRONG}, {"-5-", WRONG}, {"$5", WRONG}, {"5 kg", WRONG}, {"inf", WRONG});
    CHECK_WITH("decimal(9, 3)", .decimal_mark = ',', {"1,234", "1.234"}, {"1.234", "1234.000"},
               {"1.5", WRONG});
    CHECK_WITH("decimal(9, 3)", .doubts_point = true, {"1.234", "!decimal-mark"},
               {"0.234", "0.234"}, {"1234.567", "1234.567"});
}

TEST(reals)
{
    CHECK("double", {"-0", "-0.0"}, {"1,5E-3", "0.0015"}, {"-inf", "-Infinity"}, {"nan", "NaN"},
          {"1.000000000000000056e-01", "0.1"}, {"0.10000000000000000001", WRONG},
          {"9007199254740993", WRONG}, {"1e309", WRONG}, {"1e-400", WRONG}, {"1e1300", WRONG});
    CHECK("float", {"0.1", "0.1"}, {"0.10000000149011612", "0.1"}, {"16777216", "16777216.0"},
          {"3.4028235e38", "3.4028235e+38"}, {"16777217", WRONG}, {"1234567.89", WRONG},
          {"1e39", WRONG});
}

TEST(dates)
{
    static const char day[] = "2026-03-14";
    CHECK("date", {"2026/3/14", day}, {"20260314", day}, {"14.03.2026", day}, {"3/14/2026", day},
          {"14. 3. 2026", day}, {"14-MAR-2026", day}, {"14MAR2026", day}, {"March 14th, 2026", day},
          {"Sat, 14 Mar 2026", day}, {"2026-03-14 00:00:00", day}, {"3/3/2026", "2026-03-03"},
          {"-0044-03-15", "-0044-03-15"}, {"+12026-03-14", "+12026-03-14"},
          {"2024-02-29", "2024-02-29"}, {"2026-02-29", WRONG}, {"0000-00-00", WRONG},
          {"2026-03/14", WRONG}, {"2026-03-14 10:00", WRONG}, {"+9999999-01-01", WRONG},
          {"03/04/2026", "!date-order"}, {"14-Mar-26", "!date-order"}, {"46095", "!epoch-unit"});
    CHECK_WITH("date", .date_order = DATE_ORDER_MDY, {"3/4/26", "2026-03-04"},
               {"3/4/69", "1969-03-04"}, {"14-Mar-26", day}, {day, day}, {"14/3/2026", WRONG});
    CHECK_WITH("date", .date_order = DATE_ORDER_YMD, {"26/03/14", day}, {"03/04/2026", WRONG});
    CHECK_WITH("date", .epoch_unit = EPOCH_DAYS, {"-1", "1969-12-31"}, {"1.5", WRONG});
    CHECK_WITH("date", .epoch_unit = EPOCH_EXCEL, {"46095", day}, {"60", WRONG});
}

TEST(times)
{
    CHECK("time", {"9:05", "09:05:00"}, {"12:00 AM", "00:00:00"}, {"12:30pm", "12:30:00"},
          {"3 p.m.", "15:00:00"}, {"10:20:30,5", "10:20:30.500000"},
          {"10:20:30.1234560000", "10:20:30.123456"}, {"10:20:30.1234567", WRONG}, {"24:00", WRONG},
          {"13:00 PM", WRONG}, {"10", WRONG}, {"10:20:60", WRONG});
}

TEST(timestamps)
{
    static const char utc[] = "2026-03-14T10:20:30+00:00";
    CHECK("timestamptz", {"2026-03-14 10:20:30", utc}, {"2026-03-14t10:20:30z", utc},
          {"2026-03-14 11:20:30+01", utc}, {"2026-03-14 04:50:30 -0530", utc},
          {"20260314T102030Z", utc}, {"3/14/2026, 10:20:30\u202fAM", utc},
          {"Sat, 14 Mar 2026 10:20:30 GMT", utc}, {"2026-03-14 11:20:30 +0100 CET", utc},
          {"2026-03-14T11:20:30+01:00[Europe/Paris]", utc}, {"2026-03-14 10:20:30 CST", WRONG},
          {"2026-03-14 10:20:30 +0000 PM", WRONG}, {"+300000-01-01", WRONG},
          {"1773483630", "!epoch-unit"}, {"20260314", "!epoch-unit"});
    CHECK("timestamp", {"2026-03-14T10:20:30Z", "2026-03-14T10:20:30"},
          {"2026-03-14T10:20:30+01:00", "!time-zone"}, {"2026-03-14T10:20:30.0000001", WRONG});
    CHECK("timestamp_ns", {"1969-12-31 23:59:59.999999999", "1969-12-31T23:59:59.999999999"},
          {"2263-01-01", WRONG});
    CHECK_WITH("timestamptz", .epoch_unit = EPOCH_MILLIS, {"1773483630000", utc}, {utc, utc},
               {"-0.5", "1969-12-31T23:59:59.999500+00:00"}, {"0.0001", WRONG}, {"1e30", WRONG});
    CHECK_WITH("timestamp", .epoch_unit = EPOCH_EXCEL, {"46095.75", "2026-03-14T18:00:00"},
               {"46095.4305555556", WRONG});
}

TEST(bytes)
{
    static const char uuid[] = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    CHECK("uuid", {"F79C3E09677C4BBDA4793F349CB785E7", uuid},
          {"{f79c3e09-677c-4bbd-a479-3f349cb785e7}", uuid},
          {"urn:uuid:f79c3e09-677c-4bbd-a479-3f349cb785e7", uuid},
          {"{f79c3e09-677c-4bbd-a479-3f349cb785e7", WRONG}, {"f79c3e09", WRONG}, {"{", WRONG},
          {"", "null"});
    CHECK("binary", {"0x00FF", "00ff"}, {"\\x00ff", "00ff"}, {"", ""}, {"abc", WRONG});
    CHECK("fixed[2]", {"00ff", "00ff"}, {"00", WRONG}, {"", "null"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(booleans),   cmocka_unit_test(integers), cmocka_unit_test(decimals),
        cmocka_unit_test(reals),      cmocka_unit_test(dates),    cmocka_unit_test(times),
        cmocka_unit_test(timestamps), cmocka_unit_test(bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
