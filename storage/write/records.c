#include "storage/write/records.h"

#include "base/text.h"
#include "storage/text/json_rows.h"
#include "storage/text/lexer.h"

#include <inttypes.h>

#define STEP_RECORDS 64

// Decodes either keys or values.
typedef struct Side {
    JsonParser *json;
    Connect *connect;
    AvroRecords *avro;
    Datum text;
} Side;

typedef struct Records {
    RowReader reader;
    RecordPass pass;
    Arena *arena;
    const char *line_word;
    Side key, value;
    Debezium *debezium;
    const Type *declared;
    DatumTree row;
    const Messages *messages;
    size_t next;
} Records;

static Records *records_open(RecordPass pass, const Messages *messages, Arena *arena)
{
    Records *records = ARENA_NEW(arena, Records);
    *records = (Records){.pass = pass,
                         .arena = arena,
                         .line_word = messages ? RECORD_WORD : "line",
                         .messages = messages,
                         .key.connect = connect_open(arena),
                         .value.connect = connect_open(arena)};
    *pass.notes = (RecordNotes){0};
    // A message's fate must not depend on which others share its batch.
    if (pass.debezium)
        records->debezium = debezium_open(pass.debezium, pass.target, pass.sink, pass.notes,
                                          messages != NULL, arena);
    datum_tree_tie(&records->row, arena);
    return records;
}

static Status make_delete(Records *records, const Datum *key, Error *err)
{
    if (!key)
        return FAIL(err, ERR_INVALID, "it has neither a key nor a value");
    datum_tree_clear(&records->row);
    datum_tree_add(&records->row, DATUM_OBJECT, bytes_of("-D"));
    TRY(record_key_copy(key, &records->pass.target, &records->row, err));
    datum_tree_end(&records->row, 0);
    return OK;
}

static Status prepare_row(Records *records, Payload key, Payload *value, Error *err)
{
    const RowSink *sink = &records->pass.sink;
    if (!value->datum) {
        TRY(make_delete(records, key.datum, err));
        *value = (Payload){datum_tree_root(&records->row), NULL};
    }
    if (value->datum->kind != DATUM_OBJECT)
        return FAIL(err, ERR_INVALID, "a row must be an object, not %s",
                    datum_show(value->datum).text);
    if (value->datum->name.size && value->datum != datum_tree_root(&records->row)) {
        datum_tree_clear(&records->row); // A member's name must not pass for an operation.
        datum_tree_copy(&records->row, value->datum, bytes_of(""));
        value->datum = datum_tree_root(&records->row);
    }
    if (!value->type || value->type == records->declared)
        return OK;
    records->declared = value->type;
    return sink->declare(sink->context, value->type, err);
}

static Status take(Records *records, Payload key, Payload value, int64_t line, Error *err)
{
    RecordNotes *notes = records->pass.notes;
    if (!records->debezium) {
        TRY_WITH(prepare_row(records, key, &value, err), err, "%s %" PRId64, records->line_word,
                 line);
        notes->rows++;
        return records->pass.sink.take(records->pass.sink.context, value.datum, line, err);
    }
    const int64_t rows_before = notes->rows;
    TRY(debezium_take(records->debezium, key, value, records->line_word, line, err));
    if (notes->key.count || notes->rows == rows_before || !key.datum ||
        key.datum->kind != DATUM_OBJECT)
        return OK;
    for (const Datum *part = key.datum + 1; part < datum_end(key.datum); part = datum_end(part))
        VEC_PUSH(records->arena, notes->key, arena_string(records->arena, part->name));
    return OK;
}

static Status read_json(Records *records, Side *side, Bytes text, Payload *out, Error *err)
{
    const Datum *json;
    if (avro_records_is_framed(text))
        return FAIL(err, ERR_INVALID, "it is not JSON, and may be Avro, which needs a registry");
    TRY(json_read_value(&side->json, lexer_trim(text), records->arena, &json, err));
    return connect_read(side->connect, json, out, err);
}

// A key is often bare text.
static Status read_key_text(Records *records, Bytes text, Payload *out, Error *err)
{
    const Bytes visible = lexer_trim(text);
    if (visible.size && (visible.data[0] == '{' || visible.data[0] == '"'))
        return read_json(records, &records->key, text, out, err);
    records->key.text = (Datum){.kind = DATUM_STRING, .span = 1, .text = text};
    *out = (Payload){&records->key.text, NULL};
    return utf8_valid(text) ? OK : FAIL(err, ERR_INVALID, "it is neither JSON nor text");
}

static Status read_part(Records *records, Side *side, Bytes bytes, Payload *out, Error *err)
{
    *out = (Payload){0};
    if (!bytes.data)
        return OK;
    const bool is_key = side == &records->key;
    if (side->avro && (!is_key || avro_records_is_framed(bytes)))
        return avro_records_read(side->avro, bytes, out, err);
    return is_key ? read_key_text(records, bytes, out, err)
                  : read_json(records, side, bytes, out, err);
}

static Status read_message(Records *records, const Message *message, Payload *key, Payload *value,
                           Error *err)
{
    TRY(read_part(records, &records->value, message->value, value, err));
    // Of a plain row, only a tombstone's key is of any use.
    const Bytes wanted = records->debezium || !value->datum ? message->key : (Bytes){0};
    TRY_WITH(read_part(records, &records->key, wanted, key, err), err, "the key");
    return OK;
}

static Status step_messages(RowReader *self, Error *err)
{
    Records *records = (Records *)self;
    const Messages *messages = records->messages;
    for (const size_t end = MIN(records->next + STEP_RECORDS, messages->count);
         records->next < end;) {
        const Message *message = &messages->items[records->next++];
        Payload key, value;
        if (message->is_left_out)
            continue;
        TRY_WITH(read_message(records, message, &key, &value, err), err, RECORD_WORD " %zu",
                 records->next);
        TRY(take(records, key, value, (int64_t)records->next, err));
    }
    self->ended = records->next == messages->count;
    return OK;
}

RowReader *records_of_messages(const Messages *messages, RecordPass pass, Arena *arena)
{
    Records *records = records_open(pass, messages, arena);
    records->reader.step = step_messages;
    if (messages->schemas.find) {
        records->key.avro = avro_records_open(messages->schemas, arena);
        records->value.avro = avro_records_open(messages->schemas, arena);
    }
    return &records->reader;
}

static bool is_object_or_null(const Datum *datum)
{
    return datum && (datum->kind == DATUM_OBJECT || datum->kind == DATUM_NULL);
}

static Status read_wrapped(Records *records, Side *side, const Datum *part, Payload *out,
                           Error *err)
{
    return part && datum_is_text(part) ? read_part(records, side, part->text, out, err)
                                       : connect_read(side->connect, part, out, err);
}

// A line is a value, or a whole record as Kafka's REST proxy or `kcat -J` prints it.
static Status read_line(Records *records, const Datum *line, Payload *key, Payload *value,
                        Error *err)
{
    const Datum *key_part = datum_find(line, "key"), *value_part = datum_find(line, "value");
    const bool is_printed = key_part && datum_find(line, "topic") &&
                            datum_find(line, "partition") && datum_find(line, "offset");
    if (is_printed && !value_part)
        value_part = datum_find(line, "payload");
    const bool is_whole = is_printed ? value_part != NULL
                                     : is_object_or_null(key_part) &&
                                           is_object_or_null(value_part) && datum_count(line) == 2;
    TRY_WITH(read_wrapped(records, &records->key, is_whole ? key_part : NULL, key, err), err,
             "the key");
    return read_wrapped(records, &records->value, is_whole ? value_part : line, value, err);
}

static Status take_line(void *context, const Datum *json, int64_t line, Error *err)
{
    Records *records = context;
    Payload key, value;
    TRY_WITH(read_line(records, json, &key, &value, err), err, "line %" PRId64, line);
    return take(records, key, value, line, err);
}

RowReader *records_of_body(TextBody *body, RecordPass pass, Arena *arena)
{
    const RowSink sink = {.take = take_line, .context = records_open(pass, NULL, arena)};
    return json_values_open(body, sink, arena);
}
