#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static const char *const level_names[] = {"info", "warning", "error"};

static LogLevel least_level;
static bool is_json;
static _Thread_local const char *request_id;

bool log_level_named(const char *name, LogLevel *out)
{
    for (size_t i = 0; i < COUNT_OF(level_names); i++) {
        *out = (LogLevel)i;
        if (text_equal(name, level_names[i]))
            return true;
    }
    return false;
}

void log_configure(LogLevel least, bool as_json)
{
    least_level = least;
    is_json = as_json;
}

void log_set_request_id(const char *id)
{
    request_id = id;
}

const char *log_request_id(void)
{
    return request_id;
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029;
}

static void append_escaped(Buffer *line, Bytes text, bool in_quotes)
{
    while (text.size) {
        uint32_t code = 0;
        size_t size = utf8_decode(text, &code);
        if (size && !is_control(code)) {
            if (in_quotes && (code == '"' || code == '\\'))
                buffer_append_byte(line, '\\');
            buffer_append(line, text.data, size);
        } else if (is_json) {
            buffer_printf(line, "\\u%04" PRIx32, size ? code : 0xfffd);
            size = MAX(size, 1);
        } else {
            buffer_printf(line, "\\x%02x", text.data[0]);
            size = 1;
        }
        text = bytes_at(text.data + size, text.size - size);
    }
}

static void append_field(Buffer *line, LogField field)
{
    buffer_printf(line, is_json ? ",\"%s\":" : " %s=", field.name);
    if (!field.text) {
        buffer_printf(line, "%" PRId64, field.number);
        return;
    }
    buffer_append_byte(line, '"');
    append_escaped(line, bytes_of(field.text), true);
    buffer_append_byte(line, '"');
}

static void append_time(Buffer *line)
{
    const int64_t now_ms = clock_now_ms();
    const time_t seconds = now_ms / SECOND_MS;
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    buffer_printf(line, is_json ? "{\"time\":\"%s.%03dZ\"" : "%s.%03dZ", stamp,
                  (int)(now_ms % SECOND_MS));
}

static void write_line(LogLevel level, const char *message, const LogField *fields)
{
    SCOPED(buffer_free) Buffer line = {0};
    append_time(&line);
    if (is_json) {
        append_field(&line, (LogField){.name = "level", .text = level_names[level]});
        if (request_id)
            append_field(&line, (LogField){.name = "request-id", .text = request_id});
        append_field(&line, (LogField){.name = "message", .text = message});
    } else {
        buffer_printf(&line, " %s ", level_names[level]);
        if (request_id)
            buffer_printf(&line, "[%s] ", request_id);
        append_escaped(&line, bytes_of(message), false);
    }
    for (; fields && fields->name; fields++)
        append_field(&line, *fields);
    buffer_append_text(&line, is_json ? "}\n" : "\n");
    fwrite(line.data, 1, line.size, stderr);
}

void log_always(const char *message, const LogField *fields)
{
    write_line(LOG_LEVEL_INFO, message, fields);
}

PRINTF_LIKE(2, 0) static void write_formatted(LogLevel level, const char *format, va_list values)
{
    if (level < least_level)
        return;
    char message[2048];
    vsnprintf(message, sizeof message, format, values);
    write_line(level, message, NULL);
}

void log_info(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_formatted(LOG_LEVEL_INFO, format, values);
    va_end(values);
}

void log_warning(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_formatted(LOG_LEVEL_WARNING, format, values);
    va_end(values);
}

void log_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_formatted(LOG_LEVEL_ERROR, format, values);
    va_end(values);
}
