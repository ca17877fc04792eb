#include "base/url.h"

#include "base/text.h"

#include <arpa/inet.h>

Bytes url_host(const char *url)
{
    const char *after_scheme = url + strcspn(url, ":/");
    const char *start = text_starts_with(after_scheme, "://") ? after_scheme + strlen("://") : url;
    const char *end = start + strcspn(start, "/?#");
    const char *user_end = memrchr(start, '@', (size_t)(end - start));
    start = user_end ? user_end + 1 : start;
    const size_t size = *start == '[' ? strcspn(start, "]") + 1 : strcspn(start, ":");
    return bytes_at(start, MIN(size, (size_t)(end - start)));
}

bool url_is_loopback(const char *url)
{
    const Bytes host = url_host(url);
    char text[INET_ADDRSTRLEN] = "";
    struct in_addr address;
    if (host.size < sizeof text)
        memcpy(text, host.data, host.size);
    return text_is_word(host, "localhost") || text_is_word(host, "[::1]") ||
           (inet_pton(AF_INET, text, &address) == 1 &&
            ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}
