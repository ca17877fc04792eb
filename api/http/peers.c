#include "api/http/peers.h"

#include "base/lock.h"
#include "base/metrics.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define SWEEPS_IN_PATIENCE 10
#define SURPLUS_PATIENCE_MS (2 * SECOND_MS)

GAUGE(open_count, "frazil_http_connections", "Connections that are open.");
COUNTER(refusals, "frazil_http_connections_refused_total", "Connections past the limit.");
COUNTER(cuts, "frazil_http_slow_clients_total", "Connections that were cut for being too slow.");

struct Peer {
    LIST_ENTRY(Peer) link;
    Arena arena;
    int socket;
    bool is_surplus;
    int64_t patience_ms;

    pthread_mutex_t mutex; // For the rest.
    Wait wait;
    bool is_paused, is_cut;
    int64_t since_ms, allowed_ms;
};

struct Peers {
    PeerLimits limits;
    bool is_tls;
    pthread_t thread;
    pthread_cond_t closed;

    pthread_mutex_t mutex; // For the rest. Taken before a peer's.
    LIST_HEAD(, Peer) list;
    size_t admitted;
    bool is_closing;
};

// libmicrohttpd cannot answer in the middle of a request, but neither is it writing then.
static void send_timeout(const Peer *peer)
{
    char body[256], reply[512];
    const int body_size = snprintf(body, sizeof body,
                                   "{\"error\":{\"message\":\"The request's %s came too slowly\","
                                   "\"type\":\"RequestTimeoutException\",\"code\":408}}",
                                   peer->wait == WAIT_HEADERS ? "headers" : "body");
    const int size = snprintf(reply, sizeof reply,
                              "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n"
                              "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
                              body_size, body);
    send(peer->socket, reply, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void cut_if_late(const Peers *peers, Peer *peer, int64_t now_ms)
{
    LOCKED(&peer->mutex);
    const bool is_idle = peer->wait == WAIT_NEXT_REQUEST;
    const bool must_make_room = is_idle && peers->admitted >= peers->limits.connections;
    if (peer->is_paused || peer->is_cut ||
        now_ms - peer->since_ms <= (must_make_room ? peer->patience_ms : peer->allowed_ms))
        return;
    peer->is_cut = true;
    counter_add(&cuts, !is_idle);
    if (!peers->is_tls && (peer->wait == WAIT_HEADERS || peer->wait == WAIT_BODY))
        send_timeout(peer);
    shutdown(peer->socket, SHUT_RDWR); // Its own thread then finds it closed.
}

static void *sweep(void *context)
{
    Peers *peers = context;
    LOCKED(&peers->mutex);
    while (!peers->is_closing) {
        const int64_t now_ms = clock_steady_ms();
        for (Peer *peer = LIST_FIRST(&peers->list); peer; peer = LIST_NEXT(peer, link))
            cut_if_late(peers, peer, now_ms);
        clock_wait_ms(&peers->closed, &peers->mutex,
                      MIN(peers->limits.patience_ms / SWEEPS_IN_PATIENCE, SECOND_MS));
    }
    return NULL;
}

static void free_peers(Peers *peers)
{
    pthread_cond_destroy(&peers->closed);
    pthread_mutex_destroy(&peers->mutex);
    free(peers);
}

Status peers_open(PeerLimits limits, bool is_tls, Peers **out, Error *err)
{
    Peers *peers = heap_alloc(1, sizeof *peers);
    *peers = (Peers){.limits = limits, .is_tls = is_tls};
    pthread_mutex_init(&peers->mutex, NULL);
    pthread_cond_init(&peers->closed, NULL);
    if (pthread_create(&peers->thread, NULL, sweep, peers) != 0) {
        free_peers(peers);
        return FAIL(err, ERR_IO, "cannot start a thread");
    }
    *out = peers;
    return OK;
}

void peers_close(Peers *peers)
{
    {
        LOCKED(&peers->mutex);
        peers->is_closing = true;
        pthread_cond_signal(&peers->closed);
    }
    pthread_join(peers->thread, NULL);
    free_peers(peers);
}

Peer *peers_add(Peers *peers, int socket)
{
    Peer *peer = heap_alloc(1, sizeof *peer);
    *peer = (Peer){.socket = socket, .patience_ms = peers->limits.patience_ms};
    pthread_mutex_init(&peer->mutex, NULL);
    LOCKED(&peers->mutex);
    peer->is_surplus = peers->admitted >= peers->limits.connections;
    if (peer->is_surplus)
        peer->patience_ms = MIN(peer->patience_ms, SURPLUS_PATIENCE_MS);
    else
        peers->admitted++;
    counter_add(&refusals, peer->is_surplus);
    counter_add(&open_count, 1);
    peer_await(peer, WAIT_HEADERS, 0);
    LIST_INSERT_HEAD(&peers->list, peer, link);
    return peer;
}

void peers_remove(Peers *peers, Peer *peer)
{
    {
        LOCKED(&peers->mutex);
        LIST_REMOVE(peer, link);
        peers->admitted -= !peer->is_surplus;
    }
    counter_add(&open_count, -1);
    arena_release(&peer->arena);
    pthread_mutex_destroy(&peer->mutex);
    free(peer);
}

Arena *peer_arena(Peer *peer)
{
    return &peer->arena;
}

bool peer_is_surplus(const Peer *peer)
{
    return peer->is_surplus;
}

void peer_await(Peer *peer, Wait wait, size_t size)
{
    LOCKED(&peer->mutex);
    peer->wait = wait;
    peer->is_paused = false;
    peer->since_ms = clock_steady_ms();
    peer->allowed_ms =
        wait == WAIT_NEXT_REQUEST ? PEERS_IDLE_MS : peer->patience_ms + (int64_t)size;
}

bool peer_pause(Peer *peer)
{
    LOCKED(&peer->mutex);
    if (!peer->is_paused)
        peer->allowed_ms -= clock_steady_ms() - peer->since_ms;
    peer->is_paused = true;
    return !peer->is_cut;
}

void peer_resume(Peer *peer, size_t moved)
{
    LOCKED(&peer->mutex);
    peer->is_paused = false;
    peer->since_ms = clock_steady_ms();
    // With no ceiling, a quick start would pay for hours of trickling.
    peer->allowed_ms =
        MIN(peer->allowed_ms + (int64_t)moved, peer->patience_ms * PEERS_SILENCE_FACTOR);
}
