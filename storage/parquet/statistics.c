#include "storage/parquet/statistics.h"

#include "base/text.h"
#include "storage/parquet/thrift_writer.h"

#include <math.h>

#define CODE_POINT_MAX 0x10ffff
#define SURROGATES_FIRST 0xd800
#define SURROGATES_END 0xe000

typedef enum BoundaryOrder {
    BOUNDARY_UNORDERED,
    BOUNDARY_ASCENDING,
    BOUNDARY_DESCENDING,
} BoundaryOrder;

// `at` is the value itself, after any length.
static Value plain_value(const WriterLeaf *leaf, const uint8_t *at, size_t size)
{
    const bool is_decimal = leaf->field->type.kind == TYPE_DECIMAL;
    float single;
    double real;
    Int128 unscaled;
    switch (leaf->element->physical) {
    case PHYSICAL_BOOLEAN:
        return value_integer(*at & 1);
    case PHYSICAL_INT32:
    case PHYSICAL_INT64: {
        const int64_t number = size == 4 ? (int32_t)load_le32(at) : (int64_t)load_le64(at);
        return is_decimal ? value_decimal(number) : value_integer(number);
    }
    case PHYSICAL_FLOAT:
        memcpy(&single, at, sizeof single);
        return value_real(single);
    case PHYSICAL_DOUBLE:
        memcpy(&real, at, sizeof real);
        return value_real(real);
    default:
        if (is_decimal && decimal_from_bytes(bytes_at(at, size), &unscaled))
            return value_decimal(unscaled);
        return value_bytes(bytes_at(at, size));
    }
}

Value statistics_read_bound(const WriterLeaf *leaf, Bytes bound)
{
    if (!leaf->width)
        return value_bytes(bound);
    if (!bound.data || bound.size != leaf->width)
        return value_null();
    return plain_value(leaf, bound.data, bound.size);
}

// Flipping a negative real's other bits makes reals sort as integers do: -0 before 0, and NaNs at
// both ends. `flip` is 0 for integers. Flipping again gives the value back.
#define FIND_BOUNDS(Integer, load, flip)                                                           \
    do {                                                                                           \
        const unsigned sign_bit = sizeof(Integer) * 8 - 1;                                         \
        Integer lower = (Integer)load(values.data);                                                \
        lower ^= (lower >> sign_bit) & (flip);                                                     \
        Integer upper = lower;                                                                     \
        for (size_t i = 0; i < values.size / sizeof(Integer); i++) {                               \
            Integer key = (Integer)load(values.data + i * sizeof key);                             \
            key ^= (key >> sign_bit) & (flip);                                                     \
            lower = MIN(lower, key);                                                               \
            upper = MAX(upper, key);                                                               \
        }                                                                                          \
        lower ^= (lower >> sign_bit) & (flip);                                                     \
        upper ^= (upper >> sign_bit) & (flip);                                                     \
        out->lower = plain_value(leaf, (const uint8_t *)&lower, sizeof lower);                     \
        out->upper = plain_value(leaf, (const uint8_t *)&upper, sizeof upper);                     \
    } while (0)

static void measure_numbers(const WriterLeaf *leaf, Bytes values, Measure *out)
{
    if (leaf->element->physical == PHYSICAL_INT32)
        FIND_BOUNDS(int32_t, load_le32, 0);
    else if (leaf->element->physical == PHYSICAL_INT64)
        FIND_BOUNDS(int64_t, load_le64, 0);
    else if (leaf->element->physical == PHYSICAL_FLOAT)
        FIND_BOUNDS(int32_t, load_le32, INT32_MAX);
    else
        FIND_BOUNDS(int64_t, load_le64, INT64_MAX);
}

static void measure_around_nans(const WriterLeaf *leaf, Bytes values, Measure *out)
{
    out->lower = out->upper = value_null();
    for (size_t at = 0; at < values.size; at += leaf->width) {
        const Value value = plain_value(leaf, values.data + at, leaf->width);
        if (isnan(value.real))
            out->nan_count++;
        else if (out->lower.kind == VALUE_NULL)
            out->lower = out->upper = value;
        else if (value_compare(value, out->lower) < 0)
            out->lower = value;
        else if (value_compare(value, out->upper) > 0)
            out->upper = value;
    }
}

// A byte string with its first eight bytes as a number, which settles most comparisons.
typedef struct Sortable {
    uint64_t head;
    Bytes bytes;
} Sortable;

static inline Sortable sortable_at(const uint8_t *at, size_t width, uint64_t sign)
{
    const Bytes bytes =
        width ? bytes_at(at, width) : bytes_at(at + sizeof(uint32_t), load_le32(at));
    const uint64_t mask = bytes.size < 8 ? ~(UINT64_MAX >> bytes.size * 8) : UINT64_MAX;
    return (Sortable){(__builtin_bswap64(load_le64(bytes.data)) & mask) ^ sign, bytes};
}

static inline bool sorts_before(Sortable a, Sortable b)
{
    return a.head != b.head ? a.head < b.head : bytes_compare(a.bytes, b.bytes) < 0;
}

// Big-endian decimals of one size sort as bytes do, once their sign bit is flipped.
static void measure_bytes(const WriterLeaf *leaf, Bytes values, Measure *out)
{
    const size_t width = leaf->width;
    const uint64_t sign = leaf->field->type.kind == TYPE_DECIMAL ? UINT64_C(1) << 63 : 0;
    Sortable lower = sortable_at(values.data, width, sign), upper = lower;
    for (const uint8_t *at = values.data; at < values.data + values.size;) {
        const Sortable value = sortable_at(at, width, sign);
        if (sorts_before(upper, value))
            upper = value;
        else if (sorts_before(value, lower))
            lower = value;
        at = value.bytes.data + value.bytes.size;
    }
    out->lower = plain_value(leaf, lower.bytes.data, lower.bytes.size);
    out->upper = plain_value(leaf, upper.bytes.data, upper.bytes.size);
}

Measure statistics_measure(const WriterLeaf *leaf, const Shredded *page, Bytes values)
{
    Measure measure = {.level_count = (int64_t)page->level_count,
                       .null_count = (int64_t)(page->level_count - page->value_count)};
    if (!values.size)
        return measure;
    const PhysicalType physical = leaf->element->physical;
    if (physical == PHYSICAL_BOOLEAN) {
        measure.lower = value_integer(memchr(values.data, 0, values.size) == NULL);
        measure.upper = value_integer(memchr(values.data, 1, values.size) != NULL);
    } else if (physical == PHYSICAL_BYTE_ARRAY || physical == PHYSICAL_FIXED) {
        measure_bytes(leaf, values, &measure);
    } else {
        measure_numbers(leaf, values, &measure);
        if (leaf_is_real(leaf) && (isnan(measure.lower.real) || isnan(measure.upper.real)))
            measure_around_nans(leaf, values, &measure);
    }
    return measure;
}

static Value keep(Value value, Buffer *home)
{
    if (value.kind != VALUE_BYTES)
        return value;
    home->size = 0;
    buffer_append_bytes(home, value.bytes);
    return value_bytes(buffer_bytes(home));
}

void tally_add(Tally *tally, const Measure *measure)
{
    Measure *sum = &tally->sum;
    sum->level_count += measure->level_count;
    sum->null_count += measure->null_count;
    sum->nan_count += measure->nan_count;
    if (measure->lower.kind == VALUE_NULL)
        return;
    const bool is_first = sum->lower.kind == VALUE_NULL;
    if (is_first || value_compare(measure->lower, sum->lower) < 0)
        sum->lower = keep(measure->lower, &tally->lower);
    if (is_first || value_compare(measure->upper, sum->upper) > 0)
        sum->upper = keep(measure->upper, &tally->upper);
}

void tally_free(Tally *tally)
{
    buffer_free(&tally->lower);
    buffer_free(&tally->upper);
    tally->sum = (Measure){0};
}

// Steps back from `at` to where a character starts.
static size_t character_start(Bytes text, size_t at)
{
    while (at && (text.data[at] & 0xc0) == 0x80)
        at--;
    return at;
}

void statistics_cut_lower(Bytes value, size_t size_max, bool is_text, Buffer *out)
{
    if (value.size > size_max)
        value.size = is_text ? character_start(value, size_max) : size_max;
    buffer_append_bytes(out, value);
}

// Appends the first `at` bytes and the successor of the character there, if it has one.
static bool append_successor(Bytes value, size_t at, bool is_text, Buffer *out)
{
    uint32_t last = value.data[at];
    if (is_text && !utf8_decode(bytes_at(value.data + at, value.size - at), &last))
        return false;
    if (last == (is_text ? CODE_POINT_MAX : UINT8_MAX))
        return false;
    buffer_append(out, value.data, at);
    if (is_text)
        utf8_append(out, last + 1 == SURROGATES_FIRST ? SURROGATES_END : last + 1);
    else
        buffer_append_byte(out, (uint8_t)(last + 1));
    return true;
}

void statistics_cut_upper(Bytes value, size_t size_max, bool is_text, Buffer *out)
{
    if (value.size > size_max) {
        for (size_t at = is_text ? character_start(value, size_max) : size_max; at;) {
            at = is_text ? character_start(value, at - 1) : at - 1;
            if (append_successor(value, at, is_text, out))
                return;
        }
    }
    buffer_append_bytes(out, value);
}

// The format has a zero bound stand for both zeros, by taking the sign that lies further out.
static void append_real_bound(const WriterLeaf *leaf, double real, bool is_upper, Buffer *out)
{
    if (real == 0)
        real = is_upper ? 0.0 : -0.0;
    const float single = (float)(leaf->width == sizeof single ? real : 0);
    buffer_append(out, leaf->width == sizeof single ? (const void *)&single : &real, leaf->width);
}

static void append_bound(const WriterLeaf *leaf, Value value, bool is_upper, size_t size_max,
                         Buffer *out)
{
    const bool is_text = leaf->field->type.kind == TYPE_STRING;
    if (value.kind == VALUE_INTEGER)
        buffer_append(out, &value.integer, leaf->width);
    else if (value.kind == VALUE_REAL)
        append_real_bound(leaf, value.real, is_upper, out);
    else if (value.kind == VALUE_DECIMAL && leaf->element->physical != PHYSICAL_FIXED)
        buffer_append(out, &value.decimal, leaf->width);
    else if (value.kind == VALUE_DECIMAL)
        decimal_to_bytes(value.decimal, buffer_extend(out, leaf->width), leaf->width);
    else if (is_upper)
        statistics_cut_upper(value.bytes, size_max, is_text, out);
    else
        statistics_cut_lower(value.bytes, size_max, is_text, out);
}

// Engines sort NaN above every number, and most know nothing of NaN counts: bounds that leave NaN
// out would make them skip rows that match. Fixed values cannot be cut, as readers expect their
// full width.
static bool can_state_bounds(const WriterLeaf *leaf, const Measure *measure)
{
    return !measure->nan_count && leaf->width <= CHUNK_BOUND_SIZE_MAX;
}

static StatisticsBound chunk_bound(const WriterLeaf *leaf, Value value, bool is_upper, Arena *arena)
{
    SCOPED(buffer_free) Buffer bound = {0};
    append_bound(leaf, value, is_upper, CHUNK_BOUND_SIZE_MAX, &bound);
    return (StatisticsBound){
        .present = true,
        .has_exact = true,
        .exact = value.kind != VALUE_BYTES || bytes_equal(buffer_bytes(&bound), value.bytes),
        .value = arena_copy(arena, buffer_bytes(&bound)),
    };
}

ChunkStatistics statistics_of_chunk(const WriterLeaf *leaf, const Measure *measure, Arena *arena)
{
    ChunkStatistics statistics = {.null_count = measure->null_count,
                                  .nan_count = leaf_is_real(leaf) ? measure->nan_count : -1};
    if (measure->lower.kind != VALUE_NULL && can_state_bounds(leaf, measure)) {
        statistics.min = chunk_bound(leaf, measure->lower, false, arena);
        statistics.max = chunk_bound(leaf, measure->upper, true, arena);
    }
    return statistics;
}

// The order is judged on bounds as they are written, because cutting can change it.
static void add_page_bound(ColumnIndexBuilder *index, const WriterLeaf *leaf, Value value,
                           bool is_upper)
{
    Buffer *last = is_upper ? &index->last_upper : &index->last_lower;
    Buffer bound = {0};
    append_bound(leaf, value, is_upper, MAX(leaf->width, PAGE_BOUND_SIZE_MAX), &bound);
    thrift_append_binary(is_upper ? &index->uppers : &index->lowers, buffer_bytes(&bound));
    if (index->has_last) {
        const int order = value_compare(statistics_read_bound(leaf, buffer_bytes(&bound)),
                                        statistics_read_bound(leaf, buffer_bytes(last)));
        index->rises |= order > 0;
        index->falls |= order < 0;
    }
    buffer_free(last);
    *last = bound;
}

void column_index_add(ColumnIndexBuilder *index, const WriterLeaf *leaf, const Measure *page)
{
    index->impossible |= !can_state_bounds(leaf, page);
    if (index->impossible)
        return;
    const bool all_null = page->lower.kind == VALUE_NULL;
    index->page_count++;
    thrift_append_bool(&index->null_pages, all_null);
    buffer_append_zigzag(&index->null_counts, page->null_count);
    if (all_null) {
        thrift_append_binary(&index->lowers, (Bytes){0});
        thrift_append_binary(&index->uppers, (Bytes){0});
        return;
    }
    add_page_bound(index, leaf, page->lower, false);
    add_page_bound(index, leaf, page->upper, true);
    index->has_last = true;
}

static void put_page_list(ThriftWriter *writer, int id, ThriftType type, size_t page_count,
                          const Buffer *items)
{
    thrift_put_list(writer, id, type, page_count);
    buffer_append_bytes(writer->out, buffer_bytes(items));
}

void column_index_append(const ColumnIndexBuilder *index, const WriterLeaf *leaf, Buffer *out)
{
    if (index->impossible)
        return;
    const size_t count = index->page_count;
    ThriftWriter writer = thrift_begin(out);
    put_page_list(&writer, 1, THRIFT_TRUE, count, &index->null_pages);
    put_page_list(&writer, 2, THRIFT_BINARY, count, &index->lowers);
    put_page_list(&writer, 3, THRIFT_BINARY, count, &index->uppers);
    thrift_put_i32(&writer, 4,
                   !index->falls   ? BOUNDARY_ASCENDING
                   : !index->rises ? BOUNDARY_DESCENDING
                                   : BOUNDARY_UNORDERED);
    put_page_list(&writer, 5, THRIFT_I64, count, &index->null_counts);
    if (leaf_is_real(leaf)) { // Its NaN counts, which are all zero.
        thrift_put_list(&writer, 8, THRIFT_I64, count);
        memset(buffer_extend(out, count), 0, count);
    }
    thrift_end(&writer);
}

void column_index_free(ColumnIndexBuilder *index)
{
    buffer_free(&index->null_pages);
    buffer_free(&index->lowers);
    buffer_free(&index->uppers);
    buffer_free(&index->null_counts);
    buffer_free(&index->last_lower);
    buffer_free(&index->last_upper);
    *index = (ColumnIndexBuilder){0};
}
