#include "api/http/listener.h"

#include "base/text.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

static void free_addresses(void *addresses)
{
    freeaddrinfo(addresses);
}

static Status resolve(const char *address, Arena *arena, const struct addrinfo **out, Error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || colon == address || !text_to_int64(bytes_of(colon + 1), &port) || port < 0 ||
        port > UINT16_MAX)
        return FAIL(err, ERR_INVALID, "expected HOST:PORT, with a port from 0 to 65535");
    Bytes host = bytes_at(address, (size_t)(colon - address));
    if (address[0] == '[' && colon[-1] == ']')
        host = bytes_at(host.data + 1, host.size - 2);

    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    const int code = getaddrinfo(arena_string(arena, host), colon + 1, &hints, &found);
    if (code != 0)
        return FAIL(err, ERR_INVALID, "%s", gai_strerror(code));
    arena_defer(arena, free_addresses, found);
    *out = found;
    // Where a name has both kinds of address, every client can reach IPv4.
    for (; found && (*out)->ai_family != AF_INET; found = found->ai_next)
        if (found->ai_family == AF_INET)
            *out = found;
    return OK;
}

static bool is_loopback(const struct addrinfo *address)
{
    const void *raw = address->ai_addr;
    if (address->ai_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)raw)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)raw)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static const char *address_of(int socket, Arena *arena)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(socket, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return arena_printf(arena, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

Status listener_open(const char *address, bool loopback_only, Arena *arena, Listener *out,
                     Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const struct addrinfo *local;
    TRY_WITH(resolve(address, &scratch, &local, err), err, "cannot listen on %s", address);
    if (loopback_only && !is_loopback(local))
        return FAIL(err, ERR_FORBIDDEN, "%s is not a loopback address", address);

    const int on = 1, fd = socket(local->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, local->ai_addr, local->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        error_set(err, "cannot listen on %s: %s", address, strerror(errno));
        if (fd >= 0)
            close(fd);
        return ERR_IO;
    }
    *out = (Listener){
        .socket = fd, .address = address_of(fd, arena), .is_loopback = is_loopback(local)};
    return OK;
}
