#include "api/console.h"

#include "base/text.h"

// Nothing inline and nothing from elsewhere, and no way for a script to turn text into markup.
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *media_type_of(const char *name)
{
    return text_ends_with(name, ".js")    ? "text/javascript; charset=utf-8"
           : text_ends_with(name, ".css") ? "text/css; charset=utf-8"
           : text_ends_with(name, ".svg") ? "image/svg+xml"
                                          : "text/html; charset=utf-8";
}

Status get_console(Request *request, Error *err)
{
    const char *name = request_has_parameter(request, "file")
                           ? request_parameter(request, "file", false)
                           : "index.html";
    const ConsoleFile *file = console_files;
    while (file->name && !text_equal(file->name, name))
        file++;
    if (!file->name)
        return FAIL(err, ERR_NOT_FOUND, "The console has no file \"%.200s\"", name);
    reply_start(request, 200, media_type_of(name));
    reply_header(request, "Content-Security-Policy", POLICY);
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Referrer-Policy", "same-origin");
    reply_header(request, "Cache-Control", "no-cache"); // An upgrade must not mix two versions.
    reply_add(request, file->contents);
    return OK;
}
