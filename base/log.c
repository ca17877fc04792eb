#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static void append_escaped(Buffer *line, Bytes text)
{
    while (text.size) {
        uint32_t code = 0;
        size_t size = utf8_decode(text, &code);
        if (size == 0 || code < 0x20 || (code >= 0x7f && code < 0xa0)) {
            size = 1;
            buffer_printf(line, "\\x%02x", text.data[0]);
        } else {
            buffer_append(line, text.data, size);
        }
        text = bytes_at(text.data + size, text.size - size);
    }
}

PRINTF_LIKE(2, 0) static void write_line(const char *level, const char *format, va_list values)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, values);

    const int64_t now_ms = clock_now_ms();
    const time_t seconds = now_ms / SECOND_MS;
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));

    SCOPED(buffer_free) Buffer line = {0};
    buffer_printf(&line, "%s.%03dZ %s ", stamp, (int)(now_ms % SECOND_MS), level);
    append_escaped(&line, bytes_of(message));
    buffer_append_byte(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
}

void log_info(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_line("info", format, values);
    va_end(values);
}

void log_warning(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_line("warning", format, values);
    va_end(values);
}

void log_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_line("error", format, values);
    va_end(values);
}
