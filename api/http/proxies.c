#include "api/http/proxies.h"

#include "base/text.h"

#include <arpa/inet.h>

#define ADDRESS_BITS 128
#define IPV4_BITS 32

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, 0xff};

static bool parse_address(const char *text, uint8_t out[16])
{
    memcpy(out, ipv4_prefix, sizeof ipv4_prefix);
    return inet_pton(AF_INET, text, out + sizeof ipv4_prefix) == 1 ||
           inet_pton(AF_INET6, text, out) == 1;
}

// Some proxies add the port: 192.0.2.1:80 or [2001:db8::1]:80.
static bool parse_hop(const char *hop, Arena *arena, uint8_t out[16])
{
    const Bytes host =
        *hop == '[' ? bytes_at(hop + 1, strcspn(hop + 1, "]")) : bytes_at(hop, strcspn(hop, ":"));
    return parse_address(hop, out) || parse_address(arena_string(arena, host), out);
}

Status proxies_add(Proxies *proxies, const char *text, Arena *arena, Error *err)
{
    const char *slash = strchr(text, '/');
    const int64_t width = strchr(text, ':') ? ADDRESS_BITS : IPV4_BITS;
    int64_t bits = width;
    Network network;
    if (!parse_address(arena_string(arena, bytes_at(text, strcspn(text, "/"))), network.address) ||
        (slash && !text_to_int64(bytes_of(slash + 1), &bits)) || bits < 0 || bits > width)
        return FAIL(err, ERR_INVALID,
                    "expected an address, or a network such as 10.0.0.0/8, not \"%s\"", text);
    network.prefix_bits = ADDRESS_BITS - width + bits;
    VEC_PUSH(arena, *proxies, network);
    return OK;
}

static bool is_trusted(const Proxies *proxies, const uint8_t address[16])
{
    for (size_t i = 0; i < proxies->count; i++) {
        const Network *network = &proxies->items[i];
        const size_t whole = (size_t)network->prefix_bits / 8,
                     rest = (size_t)network->prefix_bits % 8;
        if (memcmp(address, network->address, whole) == 0 &&
            (!rest || (address[whole] ^ network->address[whole]) >> (8 - rest) == 0))
            return true;
    }
    return false;
}

const char *proxies_find_client(const Proxies *proxies, const char *peer, Strings hops,
                                Arena *arena)
{
    uint8_t client[16], earlier[16];
    if (!parse_address(peer, client)) // It has a zone, as in fe80::1%eth0.
        return arena_strdup(arena, peer);
    while (hops.count && is_trusted(proxies, client) &&
           parse_hop(hops.items[--hops.count], arena, earlier))
        memcpy(client, earlier, sizeof client);
    char text[INET6_ADDRSTRLEN];
    if (memcmp(client, ipv4_prefix, sizeof ipv4_prefix) == 0)
        inet_ntop(AF_INET, client + sizeof ipv4_prefix, text, sizeof text);
    else
        inet_ntop(AF_INET6, client, text, sizeof text);
    return arena_strdup(arena, text);
}
