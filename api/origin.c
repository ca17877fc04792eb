#include "api/origin.h"

#include "base/text.h"
#include "base/url.h"

static bool is_allowed(const Api *api, const char *authority)
{
    for (size_t i = 0; i < api->allowed_hosts.count; i++)
        if (text_is_word(url_host(authority), api->allowed_hosts.items[i]))
            return true;
    return false;
}

Status origin_check(Request *request, Error *err)
{
    const Api *api = request->context;
    const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");
    if (host && api->is_on_loopback && !url_is_loopback(host) && !is_allowed(api, host))
        return FAIL(err, ERR_FORBIDDEN,
                    "Without authentication, the server answers only to a loopback name, not "
                    "\"%.200s\". --allow-host adds a name",
                    host);
    const char *site = origin ? strstr(origin, "://") : NULL;
    if (origin && !(site && host && text_is_word(bytes_of(site + strlen("://")), host)) &&
        !(site && is_allowed(api, origin)))
        return FAIL(
            err, ERR_FORBIDDEN,
            "Without authentication, the server refuses requests from the page at \"%.200s\"",
            origin);
    return OK;
}
