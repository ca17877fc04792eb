#include "storage/text/debezium.h"

#include "base/text.h"
#include "storage/text/log_position.h"
#include "storage/text/names.h"
#include "storage/text/placeholder.h"
#include "storage/text/spelling.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum Style {
    STYLE_UNKNOWN,
    STYLE_ENVELOPE,
    STYLE_FLAT,
} Style;

struct Debezium {
    const DebeziumOptions *options;
    RecordTarget target;
    RowSink sink;
    RecordNotes *notes;
    NameIndex columns, key_columns;
    Placeholder placeholder;

    Style style;
    bool may_mix, follows_delete;
    Buffer deleted_key; // That of the delete's record, spelled out.
    const Type *declared;
    Buffer position, scratch[3];
    DatumTree row;
};

// One record, whatever its style.
typedef struct Event {
    char op; // Debezium's letter, or 0 for a record that changes no row.
    bool is_flat;
    const Datum *key, *before, *after, *source;
    const Type *row_type; // Or NULL.
} Event;

static void debezium_close(void *handle)
{
    Debezium *debezium = handle;
    buffer_free(&debezium->position);
    buffer_free(&debezium->deleted_key);
    for (size_t i = 0; i < COUNT_OF(debezium->scratch); i++)
        buffer_free(&debezium->scratch[i]);
    datum_tree_free(&debezium->row);
}

Debezium *debezium_open(const DebeziumOptions *options, RecordTarget target, RowSink sink,
                        RecordNotes *notes, bool may_mix, Arena *arena)
{
    Debezium *debezium = ARENA_NEW(arena, Debezium);
    *debezium = (Debezium){options,
                           target,
                           sink,
                           notes,
                           .may_mix = may_mix,
                           .columns.arena = arena,
                           .key_columns.arena = arena,
                           .placeholder = placeholder_of(options->placeholder, arena)};
    for (size_t i = 0; target.type && i < target.type->field_count; i++)
        names_add(&debezium->columns, bytes_of(target.type->fields[i].name));
    for (size_t i = 0; i < target.key.count; i++)
        names_add(&debezium->key_columns, bytes_of(target.key.items[i]));
    arena_defer(arena, debezium_close, debezium);
    return debezium;
}

static const Type *struct_in(const Type *envelope, const char *name)
{
    for (size_t i = 0; envelope && i < envelope->field_count; i++) {
        const Field *field = &envelope->fields[i];
        if (text_equal(field->name, name) && field->type.kind == TYPE_STRUCT)
            return &field->type;
    }
    return NULL;
}

static Status read_op(const Datum *op, char *out, Error *err)
{
    const Bytes text = datum_text(op);
    if (text.size != 1 || !text.data[0] || !strchr("crudtm", text.data[0]))
        return FAIL(err, ERR_INVALID, "op is %s, and not c, r, u, d, t or m", datum_show(op).text);
    *out = (char)(text.data[0] == 'm' ? 0 : text.data[0]);
    return OK;
}

// A heartbeat, a transaction's mark or a change of schema.
static bool is_notice(const Datum *value)
{
    return (value->span == 2 && datum_member(value, "ts_ms")) ||
           (datum_member(value, "status") && datum_find(value, "event_count") &&
            datum_find(value, "data_collections")) ||
           (datum_member(value, "source") && datum_find(value, "ddl") &&
            datum_find(value, "databaseName"));
}

static bool is_envelope(const Datum *value)
{
    static const char *const parts[] = {"after", "before", "source"};
    const bool has_op = datum_find(value, "op");
    size_t objects = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const Datum *part = datum_member(value, parts[i]);
        objects += part && part->kind == DATUM_OBJECT;
    }
    // A truncate may have nothing else, and an envelope that lacks its op is no row.
    return has_op ? objects || value->span == 2 ||
                        (datum_find(value, "after") && datum_find(value, "before"))
                  : objects > 1;
}

static Status read_envelope(Payload value, Event *event, Error *err)
{
    if (!datum_member(value.datum, "op"))
        return FAIL(err, ERR_INVALID, "the envelope has no op");
    event->before = datum_member(value.datum, "before");
    event->after = datum_member(value.datum, "after");
    event->source = datum_member(value.datum, "source");
    event->row_type = struct_in(value.type, "after");
    return read_op(datum_member(value.datum, "op"), &event->op, err);
}

static Status read_flat(Payload value, Event *event, Error *err)
{
    event->is_flat = true;
    event->source = value.datum;
    event->row_type = value.type;
    event->op = 'c';
    if (datum_member(value.datum, "__op"))
        TRY(read_op(datum_member(value.datum, "__op"), &event->op, err));
    if (text_is_word(datum_text(datum_member(value.datum, "__deleted")), "true"))
        event->op = 'd';
    *(event->op == 'd' ? &event->before : &event->after) = value.datum;
    return OK;
}

// Equal values, nested alike, give equal bytes. NULL gives none.
static Bytes spell(Debezium *debezium, const Datum *datum, Buffer *out)
{
    out->size = 0;
    for (size_t i = 0; datum && i < datum->span; i++) {
        const Datum part = datum[i].kind == DATUM_STORED
                               ? spelling_of_stored(&datum[i], &debezium->scratch[0])
                               : datum[i];
        buffer_append_le32(out, (uint32_t)datum_text(&part).size);
        buffer_append_bytes(out, datum_text(&part));
    }
    return buffer_bytes(out);
}

// One that follows its key's delete only repeats it, and has no position to say whether it is late.
static Status read_tombstone(Debezium *debezium, Event *event, Error *err)
{
    if (debezium->follows_delete &&
        (!event->key || bytes_equal(spell(debezium, event->key, &debezium->scratch[1]),
                                    buffer_bytes(&debezium->deleted_key))))
        return OK;
    if (!event->key && debezium->style == STYLE_FLAT)
        return FAIL(err, ERR_INVALID,
                    "a tombstone among flattened records must say what it deletes, as "
                    "{\"key\": {…}, \"value\": null}");
    event->op = event->key ? 'd' : 0;
    return OK;
}

static Status read_event(Debezium *debezium, Payload value, Event *event, Error *err)
{
    if (!value.datum)
        return read_tombstone(debezium, event, err);
    if (value.datum->kind != DATUM_OBJECT)
        return FAIL(err, ERR_INVALID, "an event must be an object, not %s",
                    datum_show(value.datum).text);
    const Style style = is_envelope(value.datum) ? STYLE_ENVELOPE : STYLE_FLAT;
    if (style == STYLE_FLAT && is_notice(value.datum))
        return OK;
    if (debezium->style && debezium->style != style && !debezium->may_mix)
        return FAIL(err, ERR_INVALID,
                    "envelopes and other records are mixed at %s; a record with its key is "
                    "{\"key\": …, \"value\": …}",
                    datum_show(value.datum).text);
    debezium->style = style;
    TRY((style == STYLE_ENVELOPE ? read_envelope : read_flat)(value, event, err));

    const bool writes = event->op && strchr("cru", event->op);
    const Datum *row = writes ? event->after : event->before;
    const bool is_document = writes && row && datum_is_text(row) && event->key;
    if (writes && !row)
        return FAIL(err, ERR_INVALID, "op is \"%c\", but there is no \"after\"", event->op);
    if (writes && row->kind != DATUM_OBJECT && !is_document)
        return FAIL(err, ERR_INVALID,
                    "\"after\" is %s, and not an object; a MongoDB document needs its record's key",
                    datum_show(row).text);
    if (event->before && event->before->kind != DATUM_OBJECT)
        event->before = NULL;
    if (event->op == 'd' && !event->before && !event->key)
        return FAIL(err, ERR_INVALID, "a delete has neither \"before\" nor a key");
    return OK;
}

static bool has_column(const Type *type, Bytes name)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (text_is_word(name, type->fields[i].name))
            return true;
    }
    return false;
}

Status record_key_copy(const Datum *key, const RecordTarget *target, DatumTree *row, Error *err)
{
    const bool is_object = key->kind == DATUM_OBJECT;
    if (target->key.count == 1 &&
        (!is_object || (key->span == 2 && !has_column(target->type, key[1].name)))) {
        datum_tree_copy(row, key + is_object, bytes_of(target->key.items[0]));
    } else if (is_object) {
        for (const Datum *member = key + 1; member < datum_end(key); member = datum_end(member))
            datum_tree_copy(row, member, member->name);
    } else if (target->type) {
        return FAIL(err, ERR_INVALID,
                    "the record's key, %s, does not fit the table's %zu key columns",
                    datum_show(key).text, target->key.count);
    }
    return OK;
}

static bool is_metadata(const Event *event, Bytes name)
{
    return event->is_flat && name.size > 2 && memcmp(name.data, "__", 2) == 0;
}

static bool is_in(NameIndex *names, Bytes name)
{
    return names_search(names, name, SIZE_MAX) != NAME_UNKNOWN;
}

static Status declare(Debezium *debezium, const Event *event, Error *err)
{
    static const Field position = {.name = LOG_POSITION_COLUMN, .type.kind = TYPE_STRING};
    const RowSink *sink = &debezium->sink;
    const Type *type = event->row_type;
    if (debezium->target.type || !type || type == debezium->declared || type->kind != TYPE_STRUCT)
        return OK;
    debezium->declared = type;
    SCOPED(arena_release) Arena scratch = {0};
    VEC(Field) fields = {0};
    for (size_t i = 0; i < type->field_count; i++) {
        if (!is_metadata(event, bytes_of(type->fields[i].name)))
            VEC_PUSH(&scratch, fields, type->fields[i]);
    }
    if (debezium->position.size)
        VEC_PUSH(&scratch, fields, position);
    const Type columns = {.kind = TYPE_STRUCT, .fields = fields.items, .field_count = fields.count};
    return sink->declare(sink->context, &columns, err);
}

// The other columns of a delete may be made up, as PostgreSQL's are, so only its key is loaded.
static void copy_columns(Debezium *debezium, const Event *event, const Datum *from, bool only_key)
{
    DatumTree *row = &debezium->row;
    Buffer *digits = &debezium->scratch[0];
    for (const Datum *member = from + 1; member < datum_end(from); member = datum_end(member)) {
        if ((only_key && debezium->target.type && !is_in(&debezium->key_columns, member->name)) ||
            (is_metadata(event, member->name) && !is_in(&debezium->columns, member->name)))
            continue;
        digits->size = 0;
        if (placeholder_matches(&debezium->placeholder, member)) {
            datum_tree_add(row, DATUM_UNCHANGED, member->name)->text = bytes_of("unchanged");
        } else if (!event->row_type && connect_read_scaled_decimal(member, digits)) {
            const Bytes text = datum_tree_keep(row, digits->data, digits->size);
            datum_tree_add(row, DATUM_STRING, member->name)->text = text;
        } else {
            datum_tree_copy(row, member, member->name);
        }
    }
}

static Status build_row(Debezium *debezium, const Event *event, bool deletes, Error *err)
{
    DatumTree *row = &debezium->row;
    const Datum *from = deletes ? event->before : event->after;
    datum_tree_clear(row);
    datum_tree_add(row, DATUM_OBJECT, bytes_of(deletes ? "-D" : event->op == 'u' ? "+U" : "+I"));
    if (from && from->kind == DATUM_OBJECT)
        copy_columns(debezium, event, from, deletes);
    else
        TRY(record_key_copy(event->key, &debezium->target, row, err));
    if (from && from->kind != DATUM_OBJECT)
        datum_tree_copy(row, from, bytes_of("document"));
    if (debezium->position.size)
        datum_tree_add(row, DATUM_STRING, bytes_of(LOG_POSITION_COLUMN))->text =
            buffer_bytes(&debezium->position);
    datum_tree_end(row, 0);
    return OK;
}

static bool is_same(Debezium *debezium, const Datum *a, const Datum *b)
{
    return bytes_equal(spell(debezium, a, &debezium->scratch[1]),
                       spell(debezium, b, &debezium->scratch[2]));
}

// Most connectors send a delete and a create instead.
static bool changes_key(Debezium *debezium, const Event *event)
{
    const Datum *before = event->before;
    if (event->op != 'u' || !before || !debezium->target.type)
        return false;
    size_t found = 0;
    bool differs = false;
    for (const Datum *old = before + 1; old < datum_end(before); old = datum_end(old)) {
        if (old->kind == DATUM_NULL || !is_in(&debezium->key_columns, old->name))
            continue;
        const Datum *fresh = datum_find_named(event->after, old->name);
        found++;
        differs |= fresh && !is_same(debezium, old, fresh);
    }
    return differs && found == debezium->target.key.count;
}

static void note_truncate(Debezium *debezium, int64_t line)
{
    Truncation *truncation = &debezium->notes->truncation;
    const Bytes position = buffer_bytes(&debezium->position);
    if (debezium->options->ignores_truncate ||
        log_position_precedes(position, bytes_of(truncation->position))) {
        debezium->notes->idle++;
        return;
    }
    *truncation =
        (Truncation){.is_given = true, .line = line, .rows_before = debezium->notes->rows};
    snprintf(truncation->position, sizeof truncation->position, "%s",
             buffer_string(&debezium->position));
}

static Status prepare(Debezium *debezium, Payload value, Event *event, Error *err)
{
    TRY(read_event(debezium, value, event, err));
    debezium->follows_delete = value.datum && event->op == 'd';
    if (debezium->follows_delete)
        spell(debezium, event->key, &debezium->deleted_key);
    debezium->position.size = 0;
    if (event->source && !debezium->options->by_arrival)
        TRY(log_position_append(&debezium->position, event->source, event->is_flat,
                                event->op == 'r', err));
    return declare(debezium, event, err);
}

Status debezium_take(Debezium *debezium, Payload key, Payload value, const char *line_word,
                     int64_t line, Error *err)
{
    Event event = {.key = key.datum};
    TRY_WITH(prepare(debezium, value, &event, err), err, "%s %" PRId64, line_word, line);
    debezium->notes->idle += !event.op;
    if (event.op == 't')
        note_truncate(debezium, line);
    if (!event.op || event.op == 't')
        return OK;
    const bool moves = changes_key(debezium, &event);
    for (int step = !moves; step < 2; step++) {
        TRY_WITH(build_row(debezium, &event, !step || event.op == 'd', err), err, "%s %" PRId64,
                 line_word, line);
        debezium->notes->rows++;
        TRY(debezium->sink.take(debezium->sink.context, datum_tree_root(&debezium->row), line,
                                err));
    }
    return OK;
}
