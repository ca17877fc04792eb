// Expressions and the other small languages of a table. Parts, one of:
// - "filter"; an expression on the sample table, as JSON or text
// - "value"; a type; a value of it; a transform
// - "property"; its name; its value, which is also read as each property with a language would be
#include "base/clock.h"
#include "base/windows.h"
#include "storage/column/name_mapping.h"
#include "storage/column/value_text.h"
#include "storage/iceberg/cluster_by.h"
#include "storage/iceberg/expression_prune.h"
#include "storage/iceberg/expression_rows.h"
#include "storage/iceberg/expression_text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sample.h"

#include <assert.h>

// What metadata says of a file of one row, and what is left of the filter, must agree with the row.
static void check_pruning(const Expression *filter, int32_t spec_id, Arena *arena, Error *err)
{
    const Sample *table = sample();
    const Pruner *pruner = pruner_new(filter, metadata_spec(table->metadata, spec_id),
                                      &table->partition_types[spec_id], arena);
    for (size_t row = 0; row < table->rows->count; row++) {
        const ContentFile *file = &table->files[spec_id].items[row];
        const Match match = pruner_match_file(pruner, file);
        SCOPED(buffer_free) Buffer text = {0};
        pruner_write_residual(pruner, file, &text);
        if (!expression_is_decidable(filter))
            continue;
        const bool holds = expression_holds(filter, table->rows, row);
        assert(match != (holds ? MATCH_NONE : MATCH_ALL));
        if (match != MATCH_SOME)
            continue;
        json_t *json;
        const Expression *residual;
        MUST(json_parse(buffer_bytes(&text), arena, &json, err));
        MUST(expression_bind(json, table->rows->type, false, arena, &residual, err));
        assert(expression_holds(residual, table->rows, row) == holds);
    }
}

static Status read_filter(const char *text, Arena *arena, Error *err)
{
    json_t *json;
    const Expression *filter;
    TRY_REQUEST(expression_parse(text, arena, &json, err));
    TRY_REQUEST(expression_bind(json, sample()->rows->type, strlen(text) % 2, arena, &filter, err));
    for (int32_t spec_id = 0; spec_id < SAMPLE_SPECS; spec_id++)
        check_pruning(filter, spec_id, arena, err);
    return OK;
}

static Status read_value(const Input *input, Arena *arena, Error *err)
{
    Type type, named;
    Value value, again;
    Transform transform;
    TRY_REQUEST(type_parse(input_text(input, 1, arena), &type, err));
    MUST(type_parse(type_name(&type).text, &named, err));
    if (value_kind_of(&type) == VALUE_NULL)
        return OK;
    TRY_REQUEST(value_parse(&type, input->parts[2], arena, &value, err));
    SCOPED(buffer_free) Buffer text = {0}, binary = {0};
    value_format(&text, &type, value);
    MUST(value_parse(&named, buffer_bytes(&text), arena, &again, err));
    assert(value_compare(value, again) == 0);
    value_append_binary(&binary, &type, value);
    MUST(value_from_binary(&type, buffer_bytes(&binary), &again, err));
    assert(value_compare(value, again) == 0);
    TRY_REQUEST(transform_parse(input_text(input, 3, arena), &transform, err));
    if (transform.kind != TRANSFORM_UNKNOWN && transform_accepts(transform, &type))
        transform_apply(transform, &type, value);
    return OK;
}

static Status read_property(const char *name, const char *text, Arena *arena, Error *err)
{
    ClusterBy by;
    NameMapping mapping;
    int64_t opens_ms, again_ms;
    status_among(cluster_by_parse(text, arena, &by, err), REQUEST_FAULTS, "cluster", err);
    status_among(name_mapping_parse(text, arena, &mapping, err), REQUEST_FAULTS, "mapping", err);
    if (windows_next(text, clock_now_ms(), &opens_ms, err) == OK) {
        MUST(windows_next(text, opens_ms, &again_ms, err));
        assert(opens_ms >= clock_now_ms() && opens_ms <= clock_now_ms() + 7 * DAY_MS);
        assert(again_ms == opens_ms);
    }
    TRY_REQUEST(settings_check(name, text, err));
    Properties properties = {0};
    Settings settings;
    properties_set(&properties, name, text, arena);
    MUST(settings_read(&properties, &settings, err));
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    if (input_is(input, "value"))
        return read_value(input, arena, err);
    if (input_is(input, "property"))
        return read_property(input_text(input, 1, arena), input_text(input, 2, arena), arena, err);
    return read_filter(input_text(input, 1, arena), arena, err);
}
