#include "storage/text/log_position.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

typedef struct Source {
    const Datum *datum;
    bool is_flat;
    Buffer *out;
    size_t part_count;
    const Datum *unreadable;
} Source;

static const Datum *field(const Source *source, const char *name)
{
    if (!source->is_flat)
        return datum_member(source->datum, name);
    char flat[32];
    snprintf(flat, sizeof flat, "__source_%s", name);
    const Datum *found = datum_member(source->datum, flat);
    snprintf(flat, sizeof flat, "__%s", name);
    // A bare __ts_ms is when the connector saw the change.
    return found || text_equal(name, "ts_ms") ? found : datum_member(source->datum, flat);
}

static bool number_in(Source *source, const char *name, int64_t *out)
{
    const Datum *given = field(source, name);
    const bool is_number = datum_to_int64(given, out);
    if (given && !is_number)
        source->unreadable = given;
    return is_number && *out >= 0;
}

static void add_part(Source *source, uint64_t part)
{
    buffer_append_text(source->out, source->part_count++ ? ":" : "");
    part = __builtin_bswap64(part);
    hex_append(source->out, bytes_at(&part, sizeof part));
}

static void add_number(Source *source, const char *name)
{
    int64_t number;
    add_part(source, number_in(source, name, &number) ? (uint64_t)number : 0);
}

// SQL Server's 00000025:00000d98:00a2, which is 80 bits.
static void add_hex_groups(Source *source, const char *name)
{
    const Bytes text = datum_text(field(source, name));
    Uint128 number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (isxdigit(text.data[i]))
            number = number << 4 | ((text.data[i] & 0xfU) + (isdigit(text.data[i]) ? 0 : 9));
    }
    add_part(source, (uint64_t)(number >> 64));
    add_part(source, (uint64_t)number);
}

// Each server numbers its own files, so after a failover the order of arrival must do. A snapshot
// has a server id of 0.
static void add_binlog(Source *source)
{
    const Bytes file = datum_text(field(source, "file"));
    size_t start = file.size;
    while (start && isdigit(file.data[start - 1]))
        start--;
    int64_t number;
    if (!text_to_int64(bytes_at(file.data + start, file.size - start), &number))
        return;
    int64_t server;
    if (number_in(source, "server_id", &server) && server)
        buffer_printf(source->out, "%" PRId64 "/", server);
    add_part(source, (uint64_t)number);
    add_number(source, "pos");
    add_number(source, "row");
}

Status log_position_append(Buffer *out, const Datum *datum, bool is_flat, bool is_read, Error *err)
{
    Source source = {datum, is_flat, out, 0, NULL};
    int64_t number;
    bool may_straddle = false;
    // Such a read shows the row as of its place in the stream, which its position does not tell.
    if (text_is_word(datum_text(field(&source, "snapshot")), "incremental"))
        return OK;
    if (number_in(&source, "lsn", &number)) { // PostgreSQL.
        add_part(&source, (uint64_t)number);
        may_straddle = field(&source, "sequence");
    } else if (datum_text(field(&source, "file")).size && field(&source, "pos")) { // MySQL.
        add_binlog(&source);
    } else if (field(&source, "commit_lsn")) { // SQL Server.
        add_hex_groups(&source, "commit_lsn");
        add_hex_groups(&source, "change_lsn");
        add_number(&source, "event_serial_no");
    } else if (number_in(&source, "scn", &number)) { // Oracle.
        add_number(&source, !is_read && field(&source, "commit_scn") ? "commit_scn" : "scn");
        add_part(&source, is_read ? 0 : (uint64_t)number);
    } else if (!is_read && field(&source, "ord") && field(&source, "ts_ms")) { // MongoDB.
        add_number(&source, "ts_ms");
        add_number(&source, "ord");
    }
    if (source.part_count)
        buffer_append_byte(out, is_read ? 'r' : may_straddle ? 't' : 's');
    return source.unreadable
               ? FAIL(err, ERR_INVALID,
                      "the log position's %.*s is %s, and not a whole number; order=arrival "
                      "ignores it",
                      BYTES_SHOWN(source.unreadable->name), datum_show(source.unreadable).text)
               : OK;
}

static Bytes take_origin(Bytes *position)
{
    const uint8_t *slash = position->size ? memchr(position->data, '/', position->size) : NULL;
    const Bytes origin = bytes_at(position->data, slash ? (size_t)(slash + 1 - position->data) : 0);
    if (slash)
        *position = bytes_at(slash + 1, position->size - origin.size);
    return origin;
}

bool log_position_precedes(Bytes event, Bytes row)
{
    const Bytes event_origin = take_origin(&event), row_origin = take_origin(&row);
    if (!event.size || event.size != row.size ||
        (event_origin.size && row_origin.size && !bytes_equal(event_origin, row_origin)))
        return false;
    const size_t last = event.size - 1;
    const int order = memcmp(event.data, row.data, last);
    if (row.data[last] == 'r')
        return order < 0 && event.data[last] != 't';
    return order < 0 || (order == 0 && event.data[last] == 'r');
}
