// URLs, locations, and the text around S3. Nothing here makes a request. Parts, one of:
// - "location"; a root; a location
// - "route"; a method; a path
// - "sign"; a method; a URI; headers as a JSON object; a body
// - "proxies"; a network; a peer; X-Forwarded-For
// - "xml"; a document, which is also read as a date
// - "profile"; the text of AWS's config file
#include "api/routes.h"
#include "base/text.h"
#include "base/url.h"
#include "server/auth/signing.h"
#include "storage/store/aws_config.h"
#include "storage/store/location.h"
#include "storage/store/s3_text.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ENDPOINT "http://127.0.0.1:9"

static bool climbs(const char *path)
{
    return strstr(path, "/../") || text_ends_with(path, "/..");
}

static void read_location(const char *root, const char *location, Arena *arena)
{
    const char *canonical = location_canonical(location, arena);
    must_equal(bytes_of(location_canonical(canonical, arena)), bytes_of(canonical));
    const bool is_inside = location_contains(root, location);
    assert(is_inside == location_contains(location_canonical(root, arena), canonical));
    assert(!is_inside || (location_covers(root, location) && !climbs(canonical)));
    assert(!is_inside || !location_contains(location, root));
    assert(!strchr(location_last_step(location), '/'));
    if (text_starts_with(canonical, LOCATION_S3))
        assert(!location_is_plain(canonical) || !climbs(canonical + strlen(LOCATION_S3)));
    assert(url_host(location).size <= strlen(location));
    url_is_loopback(location);
}

static void find_route(const char *method, const char *path)
{
    Request request = {.method = method, .path = path};
    const char *decoded;
    if (url_decode(bytes_of(path), false, &request.arena, &decoded)) {
        const Route *route = router_find(api_routes(), &request);
        assert(route || request.reply.code == 404 || request.reply.code == 405);
    }
    for (size_t i = 0; i < request.parameters.count; i++) {
        const char *name = request.parameters.items[i].name;
        const char *value = request_parameter(&request, name, true);
        assert(value && utf8_valid(bytes_of(value)));
        request_parameter_parts(&request, name);
    }
    arena_release(&request.arena);
}

static Store *s3_store(void)
{
    static Store *store;
    const char *root = "s3://bucket/w";
    const StoreOptions options = {{&root, 1, 1}, ENDPOINT, .s3_region = "us-east-1"};
    Error failure, *err = &failure;
    if (!store)
        MUST(store_open(&options, &store, err));
    return store;
}

// What is signed names the table's folder, or else the bucket for a listing or a bulk delete.
static Status sign(const Input *input, Arena *arena, Error *err)
{
    const char *folder = "s3://bucket/w/t/";
    const Scope scope = {{&folder, 1, 1}, {&folder, 1, 1}};
    Unsigned request = {input_text(input, 1, arena), input_text(input, 2, arena),
                        .body = input->count > 4 ? input_text(input, 4, arena) : NULL};
    json_t *headers;
    Signed done;
    TRY(json_parse(input->parts[3], arena, &headers, err));
    TRY(properties_from_json(headers, arena, &request.headers, err));
    const AwsKeys keys = {.id = "id", .secret = "secret"};
    TRY(status_among(signing_sign(s3_store(), &scope, &keys, &request, arena, &done, err),
                     REQUEST_FAULTS | 1U << ERR_FORBIDDEN, "signing", err));
    assert(text_starts_with(done.uri, ENDPOINT "/bucket"));
    const char *rest = done.uri + strlen(ENDPOINT "/bucket");
    const char *path = arena_string(arena, bytes_at(rest, strcspn(rest, "?")));
    assert(strlen(path) <= 1 ? strstr(rest, "prefix=w%2Ft%2F") || strstr(rest, "delete")
                             : text_starts_with(path, "/w/t/") && !climbs(path));
    for (size_t i = 0; i < done.headers.count; i++)
        assert(!strpbrk(done.headers.items[i], "\r\n"));
    return OK;
}

static Status find_client(const Input *input, Arena *arena, Error *err)
{
    Proxies proxies = {0};
    TRY_REQUEST(proxies_add(&proxies, input_text(input, 1, arena), arena, err));
    const Strings hops = text_split(input_text(input, 3, arena), ',', arena);
    const char *client = proxies_find_client(&proxies, input_text(input, 2, arena), hops, arena);
    assert(text_equal(proxies_find_client(&proxies, client, (Strings){0}, arena), client));
    return OK;
}

static void read_xml(const Input *input, Arena *arena)
{
    const char *text = input_text(input, 1, arena);
    int64_t time_ms;
    s3_time_parse(text, &time_ms);
    const Xml *root = xml_parse(input->parts[1], arena);
    for (const Xml *child = root ? root->child : NULL; child; child = child->next)
        s3_time_parse(xml_text(child, "LastModified"), &time_ms);
    if (!xml_can_carry(text))
        return;
    SCOPED(buffer_free) Buffer document = {0};
    buffer_append_text(&document, "<a><Key>");
    xml_append_text(&document, text);
    buffer_append_text(&document, "</Key></a>");
    must_equal(bytes_of(xml_text(xml_parse(buffer_bytes(&document), arena), "Key")),
               bytes_of(text));
}

static void read_profile(Bytes text, Arena *arena)
{
    const int descriptor = memfd_create("profile", 0);
    const ssize_t written = write(descriptor, text.data, text.size);
    assert(written == (ssize_t)text.size);
    const char *path = arena_printf(arena, "/proc/self/fd/%d", descriptor);
    setenv("AWS_CONFIG_FILE", path, true);
    setenv("AWS_SHARED_CREDENTIALS_FILE", path, true);
    setenv("AWS_PROFILE", text.size % 2 ? "work" : "", true);
    unsetenv("AWS_REGION");
    unsetenv("AWS_DEFAULT_REGION");
    const char *region = aws_region(arena);
    assert(*region && !strchr(region, '\n'));
    close(descriptor);
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    if (input_is(input, "sign"))
        return sign(input, arena, err);
    if (input_is(input, "proxies"))
        return find_client(input, arena, err);
    if (input_is(input, "route"))
        find_route(input_text(input, 1, arena), input_text(input, 2, arena));
    else if (input_is(input, "xml"))
        read_xml(input, arena);
    else if (input_is(input, "profile"))
        read_profile(input->parts[1], arena);
    else
        read_location(input_text(input, 1, arena), input_text(input, 2, arena), arena);
    return OK;
}
