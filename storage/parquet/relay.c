#include "storage/parquet/relay.h"

#include "base/parallel.h"
#include "storage/parquet/chunk_writer.h"
#include "storage/parquet/reader_parts.h"

#include <stdatomic.h>

#define PARALLEL_ROWS_MIN 4096 // Fewer are done sooner than another thread wakes.

typedef struct RelayedColumn {
    LeafReader *leaf; // NULL unless it is carried.
    const char *path;
    PlainEntries entries; // Of the row group's dictionary; zeroed until a page uses it.
    size_t row_size, rows_foreseen;
    int64_t dropped_nulls;
    Buffer values, decoded, ends;
} RelayedColumn;

struct ParquetRelay {
    ParquetReader *reader;
    RelayedColumn *columns; // One for each of the reader's fields.
    size_t field_count, group;
    Type rest;
    atomic_bool has_failed;
};

static bool can_carry(const Plan *plan, const PlanNode *node)
{
    if (node->kind != PLAN_LEAF || node->field->id > FIELD_ID_USER_MAX)
        return false;
    const PlanLeaf *leaf = &plan->leaves.items[node->leaf];
    const Conversion *conversion = &leaf->conversion;
    if (leaf->node->max_repetition)
        return false;
    if (leaf->type->kind != TYPE_DECIMAL)
        return conversion->kind == CONVERSION_NONE;
    SchemaElement ours = {0};
    writer_schema_describe_decimal(&ours, leaf->type);
    return conversion->multiplier == conversion->divisor &&
           conversion->from->physical == ours.physical &&
           physical_width(conversion->from) == physical_width(&ours);
}

static void relay_close(void *handle)
{
    ParquetRelay *relay = handle;
    for (size_t i = 0; i < relay->field_count; i++) {
        buffer_free(&relay->columns[i].values);
        buffer_free(&relay->columns[i].decoded);
        buffer_free(&relay->columns[i].ends);
    }
}

ParquetRelay *relay_open(ParquetReader *reader, Arena *arena)
{
    const Plan *plan = reader_plan(reader);
    const size_t field_count = reader_type(reader)->field_count;
    bool *wanted = ARENA_ARRAY(arena, bool, plan->leaves.count);
    VEC(Field) rest = {0};
    for (size_t i = 0; i < field_count; i++) {
        if (can_carry(plan, &plan->fields[i]))
            wanted[plan->fields[i].leaf] = true;
        else
            VEC_PUSH(arena, rest, *plan->fields[i].field);
    }
    if (rest.count == field_count)
        return NULL;

    ParquetRelay *relay = ARENA_NEW(arena, ParquetRelay);
    relay->reader = reader;
    relay->columns = ARENA_ARRAY(arena, RelayedColumn, field_count);
    relay->field_count = field_count;
    relay->rest = (Type){.kind = TYPE_STRUCT, .fields = rest.items, .field_count = rest.count};
    LeafReader *leaf = reader_narrow(reader, wanted);
    for (size_t i = 0; i < field_count; i++)
        if (can_carry(plan, &plan->fields[i]))
            relay->columns[i] = (RelayedColumn){.leaf = leaf++, .path = plan->fields[i].path};
    arena_defer(arena, relay_close, relay);
    return relay;
}

const Type *relay_rest_type(const ParquetRelay *relay)
{
    return &relay->rest;
}

// A decimal is stored in more digits than its type allows, so it is converted only to be checked.
static Status check_range(LeafReader *leaf, const uint8_t *values, size_t count, Error *err)
{
    const Conversion *conversion = &leaf->plan->conversion;
    return conversion->kind == CONVERSION_NONE ? OK
                                               : conversion_check(conversion, values, count, err);
}

static Status learn_entries(RelayedColumn *column, Error *err)
{
    static atomic_uint_fast64_t serials;
    PageDictionary *dictionary = &column->leaf->pages.own_dictionary;
    buffer_reserve(&dictionary->page, PLAIN_SLACK);
    column->entries = (PlainEntries){.data = dictionary->page.data,
                                     .starts = (const void *)dictionary->starts.data,
                                     .count = dictionary->count,
                                     .serial = ++serials};
    return check_range(column->leaf, dictionary->page.data, dictionary->count, err);
}

// Each of these takes `count` values, and puts those to keep in `rows`.

static Status take_indexes(RelayedColumn *column, const uint8_t *keep, size_t count, FlatRows *rows,
                           Error *err)
{
    if (!column->entries.serial)
        TRY(learn_entries(column, err));
    uint32_t *indexes = (void *)buffer_reserve(&column->values, count * sizeof *indexes);
    TRY(values_decode_indexes(&column->leaf->decoder, count, indexes, err));
    if (rows->value_count < count)
        items_keep(indexes, sizeof *indexes, keep, count, indexes);
    rows->indexes = indexes;
    rows->entries = &column->entries;
    rows->size = entries_size(rows->entries, rows->width, indexes, rows->value_count);
    return OK;
}

static Status take_fixed(RelayedColumn *column, const uint8_t *keep, size_t count, FlatRows *rows,
                         Error *err)
{
    TRY(values_decode(&column->leaf->decoder, count, &column->values, NULL, err));
    TRY(check_range(column->leaf, column->values.data, count, err));
    if (rows->value_count < count)
        items_keep(column->values.data, rows->width, keep, count, column->values.data);
    rows->plain = column->values.data;
    rows->size = rows->value_count * rows->width;
    return OK;
}

static Status take_byte_arrays(RelayedColumn *column, const uint8_t *keep, size_t count,
                               FlatRows *rows, Error *err)
{
    ValueDecoder *decoder = &column->leaf->decoder;
    if (decoder->encoding == ENCODING_PLAIN) {
        TRY(values_keep_plain(decoder, keep, count, &column->values, err));
    } else {
        column->decoded.size = column->ends.size = 0;
        TRY(values_decode(decoder, count, &column->decoded, &column->ends, err));
        const uint32_t *ends = (const void *)column->ends.data;
        for (uint32_t i = 0, start = 0; i < count; start = ends[i++]) {
            if (keep[i])
                buffer_append_le32(&column->values, ends[i] - start);
            if (keep[i] && ends[i] > start)
                buffer_append(&column->values, column->decoded.data + start, ends[i] - start);
        }
    }
    rows->plain = column->values.data;
    rows->size = column->values.size;
    return OK;
}

// Takes up to SLICE_VALUES rows of one page. *out borrows `valid`, which has room for them.
static Status take_rows(RelayedColumn *column, const uint8_t *keep, size_t count, uint8_t *valid,
                        FlatRows *out, Error *err)
{
    LeafReader *leaf = column->leaf;
    size_t present;
    TRY(leaf_take_flat(leaf, count, valid, &present, err));
    *out = (FlatRows){.width = physical_width(&leaf->plan->node->element)};
    out->row_count = out->value_count = levels_count(keep, count, 1);
    uint8_t values_keep[SLICE_VALUES];
    if (present < count) {
        items_keep(keep, 1, valid, count, values_keep);
        items_keep(valid, 1, keep, count, valid);
        keep = values_keep;
        out->valid = valid;
        out->value_count = levels_count(keep, present, 1);
        column->dropped_nulls += (int64_t)(count - present - (out->row_count - out->value_count));
    }
    column->values.size = 0;
    if (!present)
        return OK;
    if (encoding_uses_dictionary(leaf->decoder.encoding))
        return take_indexes(column, keep, present, out, err);
    return out->width ? take_fixed(column, keep, present, out, err)
                      : take_byte_arrays(column, keep, present, out, err);
}

static Status foresee(RelayedColumn *column, Error *err)
{
    LeafReader *leaf = column->leaf;
    if (leaf->row == leaf->pages.row_count)
        return OK;
    return leaf_foresee_flat(leaf, &column->rows_foreseen, &column->row_size, err);
}

static Status note_reading(ParquetRelay *relay, const RelayedColumn *column, Status status,
                           Error *err)
{
    if (status != OK)
        relay->has_failed = true;
    TRY_WITH(status, err, "%s: row group %zu: column %s", reader_file(relay->reader)->location,
             relay->group, column->path);
    return OK;
}

// With no chunk, the rows go nowhere.
Status relay_pour(const RelayedRows *rows, size_t count, size_t field, ChunkWriter *chunk,
                  Error *err)
{
    ParquetRelay *relay = rows->relay;
    RelayedColumn *column = &relay->columns[field];
    for (size_t done = 0, step; done < count; done += step) {
        step = MIN(MIN(count - done, column->rows_foreseen),
                   MIN(BATCH_BYTES / column->row_size + 1, SLICE_VALUES));
        uint8_t valid[SLICE_VALUES];
        FlatRows taken = {0};
        TRY(note_reading(relay, column,
                         take_rows(column, rows->keep + done, step, valid, &taken, err), err));
        if (chunk)
            TRY(chunk_add_flat(chunk, taken, err));
        TRY(note_reading(relay, column, foresee(column, err), err));
    }
    return OK;
}

static Status start_column(void *context, size_t field, Error *err)
{
    ParquetRelay *relay = context;
    RelayedColumn *column = &relay->columns[field];
    column->entries = (PlainEntries){0};
    return column->leaf ? note_reading(relay, column, foresee(column, err), err) : OK;
}

static Status for_each_field(const ParquetRelay *relay, int64_t row_count, ParallelTask task,
                             void *context, Error *err)
{
    if (row_count >= PARALLEL_ROWS_MIN)
        return parallel_for(relay->field_count, task, context, err);
    for (size_t i = 0; i < relay->field_count; i++)
        TRY(task(context, i, err));
    return OK;
}

Status relay_start_group(ParquetRelay *relay, size_t group, Error *err)
{
    relay->group = group;
    TRY(reader_start_group(relay->reader, group, err));
    return for_each_field(relay, parquet_group(reader_file(relay->reader), group).row_count,
                          start_column, relay, err);
}

static Status skip_column(void *context, size_t field, Error *err)
{
    const RelayedRows *rows = context;
    return rows->relay->columns[field].leaf ? relay_pour(rows, rows->count, field, NULL, err) : OK;
}

Status relay_skip_dropped(RelayedRows *rows, Error *err)
{
    const uint8_t *first = memchr(rows->keep, 1, rows->count);
    RelayedRows dropped = *rows;
    dropped.count = first ? (size_t)(first - rows->keep) : rows->count;
    rows->keep += dropped.count;
    rows->count -= dropped.count;
    return for_each_field(rows->relay, (int64_t)dropped.count, skip_column, &dropped, err);
}

int64_t relay_dropped_nulls(const ParquetRelay *relay, size_t field)
{
    return relay->columns[field].dropped_nulls;
}

bool relay_has_failed(const ParquetRelay *relay)
{
    return relay->has_failed;
}

size_t relay_row_size(const ParquetRelay *relay, size_t field)
{
    return relay->columns[field].row_size;
}

size_t relay_rows_foreseen(const ParquetRelay *relay)
{
    size_t rows = SIZE_MAX;
    for (size_t i = 0; i < relay->field_count; i++) {
        const RelayedColumn *column = &relay->columns[i];
        if (column->leaf && type_is_variable(column->leaf->plan->type))
            rows = MIN(rows, column->rows_foreseen);
    }
    return rows;
}
