// The listening socket.
#pragma once
#include "base/arena.h"

typedef struct Listener {
    int socket;          // The caller closes it.
    const char *address; // HOST:PORT, as bound.
    bool is_loopback;
} Listener;

// `address` is HOST:PORT, with an IPv6 host in brackets; port 0 picks a free one. With
// `loopback_only`, any other host is ERR_FORBIDDEN. The address lives in `arena`.
MUST_USE Status listener_open(const char *address, bool loopback_only, Arena *arena, Listener *out,
                              Error *err);
