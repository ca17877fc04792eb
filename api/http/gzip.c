#include "api/http/gzip.h"

#include "base/compress.h"
#include "base/text.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <xxhash.h>

#define SMALLEST_BYTES 1024 // Less than this travels in one packet anyway.
#define LEVEL 1             // The client waits, and metadata repeats itself a lot.

typedef struct Accepted {
    bool gzip;
    bool others; // It lists another coding too, as the defaults of client libraries do.
} Accepted;

static Accepted read_accepted(const char *header, Arena *arena)
{
    const Strings codings = text_split(header ? header : "", ',', arena);
    bool named = false;
    Accepted accepted = {0};
    for (size_t i = 0; i < codings.count; i++) {
        const char *coding = codings.items[i], *weight = strchr(coding, '=');
        const Bytes name = bytes_at(coding, strcspn(coding, "; \t"));
        const bool wanted = !weight || strtod(weight + 1, NULL) > 0;
        const bool is_gzip = text_is_word(name, "gzip") || text_is_word(name, "x-gzip");
        if (is_gzip || (!named && text_is_word(name, "*")))
            accepted.gzip = wanted;
        named |= is_gzip;
        accepted.others |= wanted && !is_gzip;
    }
    return accepted;
}

static bool peer_is_loopback(const Request *request)
{
    const void *peer =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    if (((const struct sockaddr *)peer)->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)peer)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)peer)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static bool has_etag(const Reply *reply)
{
    for (size_t i = 0; i < reply->headers.count; i++)
        if (text_equal(reply->headers.items[i].name, "ETag"))
            return true;
    return false;
}

// Hashing costs far less than compressing, and no key made from it can be stale.
static Bytes cache_key(const Reply *reply, Arena *arena)
{
    XXH128_hash_t *hashes = ARENA_ARRAY(arena, XXH128_hash_t, reply->pieces.count);
    for (size_t i = 0; i < reply->pieces.count; i++)
        hashes[i] = XXH3_128bits(reply->pieces.items[i].data, reply->pieces.items[i].size);
    return bytes_at(hashes, reply->pieces.count * sizeof *hashes);
}

static const Bytes *compress_body(const Reply *reply, Arena *arena)
{
    SCOPED(buffer_free) Buffer plain = {0};
    SCOPED(buffer_free) Buffer packed = {0};
    for (size_t i = 0; i < reply->pieces.count; i++)
        buffer_append_bytes(&plain, reply->pieces.items[i]);
    compress_append(CODEC_GZIP, LEVEL, buffer_bytes(&plain), &packed);
    Bytes *body = SHARED_IN(arena, Bytes);
    *body = arena_copy(shared_arena(body), buffer_bytes(&packed));
    return body;
}

void gzip_reply(Request *request, Cache *cache)
{
    Reply *reply = &request->reply;
    Arena *arena = &request->arena;
    if (reply->stream || reply_size(reply) < SMALLEST_BYTES)
        return;
    reply_header(request, "Vary", "Accept-Encoding");
    // On loopback, inflating costs more than the copy that it saves. There a client gets gzip only
    // if it names nothing else.
    const Accepted accepted = read_accepted(request_header(request, "Accept-Encoding"), arena);
    if (!accepted.gzip || (accepted.others && peer_is_loopback(request)))
        return;

    const Bytes key = has_etag(reply) ? cache_key(reply, arena) : (Bytes){0};
    const Bytes *body = key.size ? cache_get(cache, key, arena) : NULL;
    if (!body) {
        body = compress_body(reply, arena);
        if (key.size)
            cache_put(cache, key, body);
    }
    reply->pieces.count = 0;
    reply_add(request, *body);
    reply_header(request, "Content-Encoding", "gzip");
}
