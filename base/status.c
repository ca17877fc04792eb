#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(Error *err, const char *format, ...)
{
    Error text; // The values may include the message that this one replaces.
    va_list values;
    va_start(values, format);
    vsnprintf(text.message, sizeof text.message, format, values);
    va_end(values);
    memcpy(err->message, text.message, strlen(text.message) + 1);
}

void error_prefix(Error *err, const char *format, ...)
{
    char context[sizeof err->message / 2];
    va_list values;
    va_start(values, format);
    vsnprintf(context, sizeof context, format, values);
    va_end(values);
    error_set(err, "%s: %s", context, err->message);
}
