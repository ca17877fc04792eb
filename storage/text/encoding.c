#include "storage/text/encoding.h"

#include "base/text.h"
#include "storage/column/calendar.h"
#include "storage/text/moment.h"

#include <inttypes.h>

#define PRECISION_MAX 38
#define UNSCALED_SIZE_MAX 1024
#define SCALE_MAX 16383 // PostgreSQL's.
// What Debezium sends for PostgreSQL's infinite timestamps, whatever the unit.
#define INFINITY_COUNT INT64_C(9223372036825200000)
#define MINUS_INFINITY_COUNT INT64_C(-9223372036832400000)

Field *encoding_nest(Encoding *encoding, TypeKind kind, size_t count, Arena *arena)
{
    Field *fields = ARENA_ARRAY(arena, Field, count);
    encoding->type = (Type){.kind = kind, .fields = fields, .field_count = count};
    encoding->children = ARENA_ARRAY(arena, Encoding, count);
    return fields;
}

void encoding_set_decimal(Encoding *encoding, int64_t precision, int64_t scale)
{
    scale = MAX(MIN(scale, INT32_MAX), -INT32_MAX);
    const int64_t kept_scale = MAX(scale, 0);
    const int64_t digits = precision <= 0 || precision > INT32_MAX
                               ? MAX(PRECISION_MAX, scale)
                               : MAX(precision - scale, 0) + kept_scale;
    *encoding =
        (Encoding){.type.kind = TYPE_STRING, .meaning = MEANS_DECIMAL, .scale = (int32_t)scale};
    if (digits <= PRECISION_MAX)
        encoding->type = (Type){
            .kind = TYPE_DECIMAL, .precision = (int32_t)digits, .scale = (int32_t)kept_scale};
}

bool encoding_set_logical(Encoding *encoding, Bytes name)
{
    // Nanoseconds need format version 3, so a new column keeps them as text.
    static const struct {
        const char *name;
        Meaning meaning;
        TypeKind declared, counted;
        int64_t factor;
    } known[] = {
        {"io.debezium.time.Date", MEANS_COUNT, TYPE_DATE, TYPE_DATE, 1},
        {"io.debezium.time.Time", MEANS_COUNT, TYPE_TIME, TYPE_TIME, 1000},
        {"io.debezium.time.MicroTime", MEANS_COUNT, TYPE_TIME, TYPE_TIME, 1},
        {"io.debezium.time.NanoTime", MEANS_NANO_TIME, TYPE_STRING, 0, 0},
        {"io.debezium.time.Timestamp", MEANS_COUNT, TYPE_TIMESTAMP, TYPE_TIMESTAMP, 1000},
        {"io.debezium.time.MicroTimestamp", MEANS_COUNT, TYPE_TIMESTAMP, TYPE_TIMESTAMP, 1},
        {"io.debezium.time.NanoTimestamp", MEANS_COUNT, TYPE_STRING, TYPE_TIMESTAMP_NS, 1},
        {"io.debezium.time.ZonedTimestamp", MEANS_ZONED_TEXT, TYPE_TIMESTAMPTZ, 0, 0},
        {"io.debezium.time.IsoDate", MEANS_LOCAL_TEXT, TYPE_DATE, 0, 0},
        {"io.debezium.time.IsoTime", MEANS_LOCAL_TEXT, TYPE_TIME, 0, 0},
        {"io.debezium.time.IsoTimestamp", MEANS_LOCAL_TEXT, TYPE_TIMESTAMP, 0, 0},
        {"io.debezium.data.Uuid", MEANS_ITSELF, TYPE_UUID, 0, 0},
        {"io.debezium.data.VariableScaleDecimal", MEANS_SCALED_DECIMAL, TYPE_STRING, 0, 0},
        {"org.apache.kafka.connect.data.Date", MEANS_COUNT, TYPE_DATE, TYPE_DATE, 1},
        {"org.apache.kafka.connect.data.Time", MEANS_COUNT, TYPE_TIME, TYPE_TIME, 1000},
        {"org.apache.kafka.connect.data.Timestamp", MEANS_COUNT, TYPE_TIMESTAMP, TYPE_TIMESTAMP,
         1000},
        {"date", MEANS_COUNT, TYPE_DATE, TYPE_DATE, 1},
        {"time-millis", MEANS_COUNT, TYPE_TIME, TYPE_TIME, 1000},
        {"time-micros", MEANS_COUNT, TYPE_TIME, TYPE_TIME, 1},
        {"timestamp-millis", MEANS_COUNT, TYPE_TIMESTAMPTZ, TYPE_TIMESTAMPTZ, 1000},
        {"timestamp-micros", MEANS_COUNT, TYPE_TIMESTAMPTZ, TYPE_TIMESTAMPTZ, 1},
        {"timestamp-nanos", MEANS_COUNT, TYPE_STRING, TYPE_TIMESTAMPTZ_NS, 1},
        {"local-timestamp-millis", MEANS_COUNT, TYPE_TIMESTAMP, TYPE_TIMESTAMP, 1000},
        {"local-timestamp-micros", MEANS_COUNT, TYPE_TIMESTAMP, TYPE_TIMESTAMP, 1},
        {"local-timestamp-nanos", MEANS_COUNT, TYPE_STRING, TYPE_TIMESTAMP_NS, 1},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (bytes_equal(name, bytes_of(known[i].name))) {
            *encoding = (Encoding){.type.kind = known[i].declared,
                                   .meaning = known[i].meaning,
                                   .counted = known[i].counted,
                                   .factor = known[i].factor};
            return true;
        }
    }
    return false;
}

static void decoded_free(void *handle)
{
    Decoded *decoded = handle;
    datum_tree_free(&decoded->tree);
    for (size_t i = 0; i < COUNT_OF(decoded->cells); i++)
        column_free(&decoded->cells[i]);
    buffer_free(&decoded->bytes);
    buffer_free(&decoded->text);
}

void decoded_tie(Decoded *decoded, Arena *arena)
{
    Type *types = ARENA_ARRAY(arena, Type, COUNT_OF(decoded->cells));
    for (size_t i = 0; i < COUNT_OF(decoded->cells); i++) {
        types[i].kind = (TypeKind)i;
        decoded->cells[i] = column_of(&types[i]);
    }
    arena_defer(arena, decoded_free, decoded);
}

void decoded_clear(Decoded *decoded)
{
    datum_tree_clear(&decoded->tree);
    for (size_t i = 0; i < COUNT_OF(decoded->cells); i++) {
        if (decoded->cells[i].count)
            column_clear(&decoded->cells[i]);
    }
}

void decoded_add_text(Decoded *decoded, DatumKind kind, Bytes name, Bytes text)
{
    const Bytes kept =
        text.size ? datum_tree_keep(&decoded->tree, text.data, text.size) : bytes_of("");
    datum_tree_add(&decoded->tree, kind, name)->text = kept;
}

void decoded_add_stored(Decoded *decoded, TypeKind kind, Bytes name, Value value)
{
    Datum *datum = datum_tree_add(&decoded->tree, DATUM_STORED, name);
    datum->column = &decoded->cells[kind];
    datum->slot = datum->column->count;
    column_append(&decoded->cells[kind], value);
}

bool decimal_append_digits(Buffer *out, Bytes unscaled, int64_t scale)
{
    if (!unscaled.size || unscaled.size > UNSCALED_SIZE_MAX || scale > SCALE_MAX ||
        scale < -SCALE_MAX)
        return false;
    uint8_t magnitude[UNSCALED_SIZE_MAX];
    const bool negative = unscaled.data[0] >= 0x80;
    unsigned carry = negative;
    for (size_t i = unscaled.size; i-- > 0; carry >>= 8) {
        carry += negative ? (uint8_t)~unscaled.data[i] : unscaled.data[i];
        magnitude[i] = (uint8_t)carry;
    }
    char reversed[3 * UNSCALED_SIZE_MAX];
    int64_t count = 0;
    for (size_t first = 0; first < unscaled.size;) {
        unsigned rest = 0;
        for (size_t i = first; i < unscaled.size; i++) {
            rest = rest << 8 | magnitude[i];
            magnitude[i] = (uint8_t)(rest / 10);
            rest %= 10;
        }
        reversed[count++] = (char)('0' + rest);
        while (first < unscaled.size && !magnitude[first])
            first++;
    }
    const bool is_zero = count == 1 && reversed[0] == '0';
    buffer_append_text(out, negative ? "-" : "");
    for (int64_t at = MAX(count - 1, scale); at >= (is_zero ? 0 : MIN(scale, 0)); at--) {
        buffer_append_byte(out, at >= 0 && at < count ? (uint8_t)reversed[at] : '0');
        if (at == scale && scale > 0)
            buffer_append_byte(out, '.');
    }
    return true;
}

Status decoded_add_decimal(Decoded *decoded, Bytes name, Bytes unscaled, int64_t scale, Error *err)
{
    decoded->text.size = 0;
    if (!decimal_append_digits(&decoded->text, unscaled, scale))
        return FAIL(err, ERR_INVALID, "%zu bytes with a scale of %" PRId64 " are no decimal",
                    unscaled.size, scale);
    decoded_add_text(decoded, DATUM_NUMBER, name, buffer_bytes(&decoded->text));
    return OK;
}

static Status add_count(Decoded *decoded, const Encoding *encoding, Bytes name, int64_t count,
                        Error *err)
{
    const TypeKind kind = encoding->counted;
    int64_t ticks = count;
    bool fits = count == INFINITY_COUNT || count == MINUS_INFINITY_COUNT ||
                !__builtin_mul_overflow(count, encoding->factor, &ticks);
    if (kind == TYPE_DATE)
        fits = ticks == (int32_t)ticks;
    if (kind == TYPE_TIME)
        fits &= ticks >= 0 && ticks < DAY_MICROS;
    if (!fits)
        return FAIL(err, ERR_INVALID, "%" PRId64 " is beyond the range of type %s", count,
                    type_name(&(Type){.kind = kind}).text);
    decoded_add_stored(decoded, kind, name, value_integer(ticks));
    return OK;
}

static Status add_nano_time(Decoded *decoded, Bytes name, int64_t nanos, Error *err)
{
    if (nanos < 0 || nanos >= DAY_NANOS)
        return FAIL(err, ERR_INVALID, "%" PRId64 " is beyond the range of type time", nanos);
    const int seconds = (int)(nanos / SECOND_NANOS);
    decoded->text.size = 0;
    buffer_printf(&decoded->text, "%02d:%02d:%02d.%09" PRId64, seconds / 3600, seconds / 60 % 60,
                  seconds % 60, nanos % SECOND_NANOS);
    decoded_add_text(decoded, DATUM_STRING, name, buffer_bytes(&decoded->text));
    return OK;
}

static void add_string(Decoded *decoded, Meaning meaning, Bytes name, Bytes text)
{
    const bool is_infinite = meaning == MEANS_ZONED_TEXT &&
                             (text_is_word(text, "infinity") || text_is_word(text, "-infinity"));
    if (meaning == MEANS_LOCAL_TEXT && text.size && text.data[text.size - 1] == 'Z')
        text.size--;
    if (is_infinite)
        decoded_add_stored(
            decoded, TYPE_TIMESTAMPTZ, name,
            value_integer(text.data[0] == '-' ? MINUS_INFINITY_COUNT : INFINITY_COUNT));
    else
        decoded_add_text(decoded, DATUM_STRING, name, text);
}

Status decoded_add(Decoded *decoded, const Encoding *encoding, Bytes name, Value sent, Error *err)
{
    const Meaning meaning = encoding->meaning;
    if (sent.kind == VALUE_INTEGER && meaning == MEANS_COUNT)
        return add_count(decoded, encoding, name, sent.integer, err);
    if (sent.kind == VALUE_INTEGER && meaning == MEANS_NANO_TIME)
        return add_nano_time(decoded, name, sent.integer, err);
    if (sent.kind == VALUE_BYTES && meaning == MEANS_DECIMAL)
        return decoded_add_decimal(decoded, name, sent.bytes, encoding->scale, err);
    if (sent.kind == VALUE_INTEGER)
        decoded_add_stored(decoded, TYPE_LONG, name, sent);
    else if (meaning == MEANS_BYTES || !utf8_valid(sent.bytes))
        decoded_add_stored(decoded, TYPE_BINARY, name, sent);
    else
        add_string(decoded, meaning, name, sent.bytes);
    return OK;
}
