// The open connections, and a thread that cuts those that keep the server waiting. Only the
// client's time counts: the clock stands still while a handler works or waits.
#pragma once
#include "base/arena.h"
#include "base/clock.h"

// Connections past the limit that are accepted all the same, to be told so.
#define PEERS_SURPLUS_MAX 256
#define PEERS_IDLE_MS (5 * MINUTE_MS)
#define PEERS_SILENCE_FACTOR 10 // Times the patience: the longest pause in a body or a reply.

typedef struct PeerLimits {
    size_t connections;
    int64_t patience_ms; // For a request's headers. A body and a reply get this, and 1 ms a byte.
} PeerLimits;

typedef struct Peers Peers;
typedef struct Peer Peer;

MUST_USE Status peers_open(PeerLimits limits, bool is_tls, Peers **out, Error *err);
void peers_close(Peers *peers); // Every peer must have been removed.

// A new peer owes its first headers. Remove it before its socket is closed.
Peer *peers_add(Peers *peers, int socket);
void peers_remove(Peers *peers, Peer *peer);

Arena *peer_arena(Peer *peer); // Released when it is removed.
bool peer_is_surplus(const Peer *peer);

// What the server is waiting for.
typedef enum Wait {
    WAIT_NEXT_REQUEST,
    WAIT_HEADERS,
    WAIT_BODY,
    WAIT_READING
} Wait;

// Starts the clock afresh, with time for `size` bytes whose progress will not be reported.
void peer_await(Peer *peer, Wait wait, size_t size);
// Stops the clock. False if the peer has been cut: then its request must have no effect.
bool peer_pause(Peer *peer);
// Lets it run on, with time for the bytes that have moved.
void peer_resume(Peer *peer, size_t moved);
