// The proxies whose word is taken for who their client is.
#pragma once
#include "base/arena.h"

typedef struct Network {
    uint8_t address[16]; // IPv4 is mapped into IPv6.
    int64_t prefix_bits;
} Network;

typedef VEC(Network) Proxies;

// Takes an address, or a network such as 10.0.0.0/8. Fails with ERR_INVALID.
MUST_USE Status proxies_add(Proxies *proxies, const char *text, Arena *arena, Error *err);

// Walks back from `peer` through the hops of X-Forwarded-For while each is a trusted proxy, since
// anyone may have written the rest. Returns an address in its one usual spelling, in `arena`.
const char *proxies_find_client(const Proxies *proxies, const char *peer, Strings hops,
                                Arena *arena);
