// Objects in S3.
// 1. Keys are opaque: they are sent, listed and deleted exactly as they are spelled.
// 2. An object is published by one conditional request: a PUT, or the completion of an upload.
// 3. If an attempt at that request may have landed unseen, a refusal of a later one proves nothing.
//    Then the object itself decides, and while it cannot the outcome is unknown.
#include "storage/store/s3.h"

#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/store/location.h"
#include "storage/store/s3_client.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>

#define PART_BYTES ((size_t)8 << 20) // Of every part but the last: R2 refuses uneven ones.
#define PARTS_MAX 10000
#define PARTS_UNDER_WAY 3
#define DELETE_KEYS_MAX 1000
#define ONLY_IF_NEW "if-none-match: *"
#define MARK_HEADER "x-amz-meta-frazil-upload"

typedef struct S3 {
    StoreBackend backend;
    S3Client *client;
} S3;

S3Client *s3_client_of(StoreBackend *self)
{
    return ((S3 *)self)->client;
}

static S3Object object_at(const char *location, Arena *arena)
{
    char *key = arena_strdup(arena, location + strlen(LOCATION_S3));
    const char *bucket = strsep(&key, "/");
    return (S3Object){bucket, key ? key : ""};
}

Status s3_check_bucket(const char *location, Error *err)
{
    const char *bucket = location + strlen(LOCATION_S3);
    const char *end = bucket;
    while (isalnum((uint8_t)*end) || (end > bucket && *end && strchr("._-", *end)))
        end++;
    if (end == bucket || (*end && *end != '/'))
        return FAIL(err, ERR_INVALID, "a bucket's name is letters, digits, \".\", \"-\" and \"_\"");
    return OK;
}

static const char *query_value(const char *text, Arena *arena)
{
    SCOPED(buffer_free) Buffer encoded = {0};
    percent_encode(&encoded, bytes_of(text), "");
    return arena_string(arena, buffer_bytes(&encoded));
}

// ---- Reading ----

typedef struct S3Reader {
    StoreReader reader;
    S3Client *client;
    S3Object object;
} S3Reader;

static Status describe(const char *size, const char *modified, ObjectInfo *out, Error *err)
{
    if (!size || !text_to_int64(bytes_of(size), &out->size) || out->size < 0 ||
        !s3_time_parse(modified, &out->modified_ms))
        return FAIL(err, ERR_IO, "S3 gave an object no size or no time");
    return OK;
}

static Status s3_stat(StoreBackend *self, StorePath path, ObjectInfo *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const S3Request request = {.method = "HEAD", .object = object_at(path.location, &scratch)};
    S3Reply reply;
    TRY(s3_client_call(s3_client_of(self), &request, &scratch, &reply, err));
    return describe(http_answer_header(&reply.http, "Content-Length"),
                    http_answer_header(&reply.http, "Last-Modified"), out, err);
}

static Status s3_get(StoreBackend *self, StorePath path, Arena *arena, Bytes *out, Error *err)
{
    TRY(arena_check(arena, 0, 0, err));
    const size_t room = arena->budget ? arena->budget - arena->size : SIZE_MAX;
    // The arena is charged for the object alone, and not for headers or spare capacity.
    SCOPED(arena_release) Arena scratch = {0};
    const S3Request request = {
        .method = "GET", .object = object_at(path.location, &scratch), .answer_max = room};
    S3Reply reply;
    TRY(s3_client_call(s3_client_of(self), &request, &scratch, &reply, err));
    *out = arena_copy(arena, reply.http.body);
    return OK;
}

static Status s3_reader_open(StoreBackend *self, StorePath path, Arena *arena, StoreReader **out,
                             Error *err)
{
    (void)err;
    S3Reader *reader = ARENA_NEW(arena, S3Reader);
    *reader = (S3Reader){.client = s3_client_of(self), .object = object_at(path.location, arena)};
    *out = &reader->reader;
    return OK;
}

static bool starts_at(const HttpAnswer *answer, int64_t offset, Arena *arena)
{
    if (answer->status == 200)
        return offset == 0;
    const char *range = http_answer_header(answer, "Content-Range");
    return range && text_starts_with(range, arena_printf(arena, "bytes %" PRId64 "-", offset));
}

static Status s3_read(StoreReader *self, int64_t offset, size_t size, uint8_t *out, Error *err)
{
    const S3Reader *reader = (S3Reader *)self;
    SCOPED(arena_release) Arena scratch = {0};
    const S3Request request = {.method = "GET",
                               .object = reader->object,
                               .header = arena_printf(&scratch, "range: bytes=%" PRId64 "-%" PRId64,
                                                      offset, offset + (int64_t)size - 1),
                               .answer_max = size,
                               .into = out};
    S3Reply reply;
    const Status status = s3_client_call(reader->client, &request, &scratch, &reply, err);
    if (status == ERR_CORRUPT || (status == OK && reply.http.body.size < size))
        return FAIL(err, ERR_CORRUPT, "the object ends before them");
    if (status == ERR_TOO_LARGE || (status == OK && !starts_at(&reply.http, offset, &scratch)))
        return FAIL(err, ERR_IO, "S3 answered with another range");
    return status;
}

// ---- Writing ----

// A part on its way, which another thread sends.
typedef struct S3Part {
    const struct S3Writer *writer;
    size_t number;
    Buffer body, etag;
    Errand *sending;
} S3Part;

typedef struct S3Writer {
    StoreWriter writer;
    S3Client *client;
    S3Object object;
    Buffer part; // Sent only once more follows, so that a small object takes a single PUT.
    // The rest is for a multipart upload.
    Arena arena;
    const char *upload;           // "uploadId=...", while there is one to complete or abort.
    const char *mark;             // Random metadata that tells our object from a rival's.
    S3Part sent[PARTS_UNDER_WAY]; // Used in turn.
    size_t part_count;
    Strings etags; // Of the first parts, which have arrived.
} S3Writer;

static void writer_close(void *handle)
{
    S3Writer *writer = handle;
    for (S3Part *part = writer->sent; part < writer->sent + PARTS_UNDER_WAY; part++) {
        Error ignored;
        (void)!errand_end(&part->sending, &ignored); // Or it could outlast the abort.
        buffer_free(&part->body);
        buffer_free(&part->etag);
    }
    if (writer->upload) {
        const S3Request request = {
            .method = "DELETE", .object = writer->object, .query = writer->upload, .hurried = true};
        S3Reply reply;
        Error err; // What is left is invisible, and the bucket's lifecycle rule can clear it.
        if (s3_client_call(writer->client, &request, &writer->arena, &reply, &err) != OK &&
            reply.http.status != 404)
            log_warning("aborting the upload of %s: %s", writer->object.key, err.message);
        writer->upload = NULL;
    }
    buffer_free(&writer->part);
    arena_release(&writer->arena);
}

static Status s3_writer_open(StoreBackend *self, StorePath path, Arena *arena, StoreWriter **out,
                             Error *err)
{
    (void)err;
    S3Writer *writer = ARENA_NEW(arena, S3Writer);
    *writer = (S3Writer){.client = s3_client_of(self), .object = object_at(path.location, arena)};
    arena_defer(arena, writer_close, writer);
    *out = &writer->writer;
    return OK;
}

static Status start_upload(S3Writer *writer, Error *err)
{
    Arena *arena = &writer->arena;
    writer->mark = random_uuid(arena);
    const S3Request request = {.method = "POST",
                               .object = writer->object,
                               .query = "uploads=",
                               .header = arena_printf(arena, MARK_HEADER ": %s", writer->mark),
                               .result = "InitiateMultipartUploadResult"};
    S3Reply reply;
    TRY(s3_client_call(writer->client, &request, arena, &reply, err));
    const char *id = xml_text(reply.result, "UploadId");
    if (!*id)
        return FAIL(err, ERR_IO, "S3 gave the upload no id");
    writer->upload = arena_printf(arena, "uploadId=%s", query_value(id, arena));
    return OK;
}

static Status put_part(void *context, __attribute__((unused)) size_t index, Error *err)
{
    S3Part *part = context;
    const S3Writer *writer = part->writer;
    SCOPED(arena_release) Arena scratch = {0};
    const char *query = arena_printf(&scratch, "partNumber=%zu&%s", part->number, writer->upload);
    const S3Request request = {.method = "PUT",
                               .object = writer->object,
                               .query = query,
                               .body = buffer_bytes(&part->body)};
    S3Reply reply;
    TRY(s3_client_call(writer->client, &request, &scratch, &reply, err));
    const char *etag = http_answer_header(&reply.http, "ETag");
    if (!etag || !xml_can_carry(etag))
        return FAIL(err, ERR_IO, "S3 gave a part no ETag");
    buffer_append_text(&part->etag, etag);
    return OK;
}

// Waits until no more than `count` parts are under way.
static Status await_parts(S3Writer *writer, size_t count, Error *err)
{
    while (writer->part_count - writer->etags.count > count) {
        S3Part *part = &writer->sent[writer->etags.count % PARTS_UNDER_WAY];
        TRY(errand_end(&part->sending, err));
        VEC_PUSH(&writer->arena, writer->etags,
                 arena_strdup(&writer->arena, buffer_string(&part->etag)));
        part->body.size = part->etag.size = 0;
    }
    return OK;
}

static Status send_part(S3Writer *writer, Error *err)
{
    if (writer->part_count == PARTS_MAX)
        return FAIL(err, ERR_TOO_LARGE, "an object has at most %zu bytes", PARTS_MAX * PART_BYTES);
    if (!writer->upload)
        TRY(start_upload(writer, err));
    TRY(await_parts(writer, PARTS_UNDER_WAY - 1, err));
    S3Part *part = &writer->sent[writer->part_count % PARTS_UNDER_WAY];
    const Buffer spare = part->body;
    *part = (S3Part){writer, ++writer->part_count, writer->part, .etag = part->etag};
    writer->part = spare;
    part->sending = errand_start_io(put_part, part);
    return OK;
}

static Status s3_write(StoreWriter *self, Bytes bytes, Error *err)
{
    S3Writer *writer = (S3Writer *)self;
    for (size_t done = 0; done < bytes.size;) {
        if (writer->part.size == PART_BYTES)
            TRY(send_part(writer, err));
        const size_t size = MIN(bytes.size - done, PART_BYTES - writer->part.size);
        buffer_append(&writer->part, bytes.data + done, size);
        done += size;
    }
    return OK;
}

// A single PUT's object is known by its bytes; an upload's, whose bytes are gone, by its mark.
static Status object_is_ours(S3Writer *writer, bool *out, Error *err)
{
    const S3Request request = {.method = writer->upload ? "HEAD" : "GET",
                               .object = writer->object,
                               .answer_max = writer->part.size};
    S3Reply reply;
    const Status status = s3_client_call(writer->client, &request, &writer->arena, &reply, err);
    *out = status == OK &&
           (writer->upload ? text_equal(http_answer_header(&reply.http, MARK_HEADER), writer->mark)
                           : bytes_equal(reply.http.body, buffer_bytes(&writer->part)));
    return status == ERR_TOO_LARGE ? OK : status;
}

static Status publish(S3Writer *writer, const S3Request *request, Error *err)
{
    S3Reply reply;
    Status status = s3_client_call(writer->client, request, &writer->arena, &reply, err);
    if (status != OK && reply.in_doubt) {
        bool ours;
        const bool taken = status == ERR_EXISTS || text_equal(reply.code, "NoSuchUpload");
        if (!taken || object_is_ours(writer, &ours, err) != OK) {
            error_prefix(err, "it may or may not have been stored");
            return ERR_OUTCOME_UNKNOWN;
        }
        status = ours ? OK : ERR_EXISTS;
    }
    if (status == ERR_EXISTS)
        return FAIL(err, ERR_EXISTS, "it already exists");
    return status;
}

static Status complete_upload(S3Writer *writer, Error *err)
{
    TRY(send_part(writer, err));
    TRY(await_parts(writer, 0, err));
    SCOPED(buffer_free) Buffer body = {0};
    buffer_append_text(&body, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < writer->etags.count; i++) {
        buffer_printf(&body, "<Part><PartNumber>%zu</PartNumber><ETag>", i + 1);
        xml_append_text(&body, writer->etags.items[i]);
        buffer_append_text(&body, "</ETag></Part>");
    }
    buffer_append_text(&body, "</CompleteMultipartUpload>");
    const S3Request request = {.method = "POST",
                               .object = writer->object,
                               .query = writer->upload,
                               .header = ONLY_IF_NEW,
                               .body = buffer_bytes(&body),
                               .result = "CompleteMultipartUploadResult",
                               .completes = true};
    TRY(publish(writer, &request, err));
    writer->upload = NULL;
    return OK;
}

static Status put_object(S3Writer *writer, Error *err)
{
    const S3Request request = {.method = "PUT",
                               .object = writer->object,
                               .header = ONLY_IF_NEW,
                               .body = buffer_bytes(&writer->part)};
    return publish(writer, &request, err);
}

static Status s3_writer_finish(StoreWriter *self, Error *err)
{
    S3Writer *writer = (S3Writer *)self;
    const Status status = writer->upload ? complete_upload(writer, err) : put_object(writer, err);
    writer_close(writer);
    return status;
}

// ---- Listing ----

typedef struct Listing {
    S3Client *client;
    const char *folder;
    StoreVisitor visit;
    void *context;
    Buffer token; // Where the next page starts; empty before the first and after the last.
} Listing;

static Status fetch_page(S3Client *client, const char *folder, const char *token, bool probing,
                         Arena *arena, S3Reply *out, Error *err)
{
    const S3Object prefix = object_at(location_join(folder, "", arena), arena);
    const char *from =
        *token ? arena_printf(arena, "continuation-token=%s&", query_value(token, arena)) : "";
    const S3Request request = {
        .method = "GET",
        .object = {prefix.bucket, ""},
        .query = arena_printf(arena, "%sencoding-type=url&list-type=2&max-keys=%d&prefix=%s", from,
                              probing ? 1 : 1000, query_value(prefix.key, arena)),
        .result = "ListBucketResult",
        .hurried = probing};
    return s3_client_call(client, &request, arena, out, err);
}

static Status visit_entry(const Listing *listing, const Xml *entry, bool encoded, Error *err)
{
    const char *key = xml_text(entry, "Key");
    SCOPED(buffer_free) Buffer location = {0};
    buffer_append(&location, listing->folder,
                  strlen(LOCATION_S3) + strcspn(listing->folder + strlen(LOCATION_S3), "/"));
    buffer_append_byte(&location, '/');
    if (!encoded)
        buffer_append_text(&location, key);
    else if (!percent_decode(bytes_of(key), true, &location))
        return FAIL(err, ERR_IO, "S3 listed the ill-encoded key %s", key);

    ObjectInfo object = {.location = buffer_string(&location)};
    TRY(describe(xml_text(entry, "Size"), xml_text(entry, "LastModified"), &object, err));
    const bool is_marker = object.size == 0 && text_ends_with(object.location, "/");
    // A key with a NUL or a ".." step has no location that the store would accept.
    if (is_marker || strlen(object.location) != location.size ||
        !location_contains(listing->folder, object.location))
        return OK;
    return listing->visit(listing->context, &object, err);
}

static Status list_page(Listing *listing, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    S3Reply reply;
    TRY(fetch_page(listing->client, listing->folder, buffer_string(&listing->token), false,
                   &scratch, &reply, err));
    const bool encoded = text_equal(xml_text(reply.result, "EncodingType"), "url");
    for (const Xml *entry = reply.result->child; entry; entry = entry->next)
        if (text_equal(entry->name, "Contents"))
            TRY(visit_entry(listing, entry, encoded, err));

    const bool more = text_equal(xml_text(reply.result, "IsTruncated"), "true");
    const char *token = more ? xml_text(reply.result, "NextContinuationToken") : "";
    if (more && (!*token || text_equal(token, buffer_string(&listing->token))))
        return FAIL(err, ERR_IO, "S3 cut the list short and did not say where it goes on");
    listing->token.size = 0;
    buffer_append_text(&listing->token, token);
    return OK;
}

static Status s3_list(StoreBackend *self, StorePath folder, StoreVisitor visit, void *context,
                      Error *err)
{
    Listing listing = {.client = s3_client_of(self),
                       .folder = folder.location,
                       .visit = visit,
                       .context = context};
    Status status;
    do
        status = list_page(&listing, err);
    while (status == OK && listing.token.size);
    buffer_free(&listing.token);
    return status;
}

// A listing rather than a HEAD of the bucket, since keys may be good for one prefix only.
static Status s3_probe(StoreBackend *self, StorePath root, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    S3Reply reply;
    return fetch_page(s3_client_of(self), root.location, "", true, &scratch, &reply, err);
}

// ---- Deleting ----

static Status md5_header(Bytes body, Arena *arena, const char **out, Error *err)
{
    uint8_t digest[EVP_MAX_MD_SIZE], base64[2 * EVP_MAX_MD_SIZE];
    unsigned size;
    if (!EVP_Digest(body.data, body.size, digest, &size, EVP_md5(), NULL))
        return FAIL(err, ERR_UNSUPPORTED, "OpenSSL offers no MD5, which a bulk delete needs");
    EVP_EncodeBlock(base64, digest, (int)size);
    *out = arena_printf(arena, "content-md5: %s", (const char *)base64);
    return OK;
}

static Status delete_alone(S3Client *client, S3Object object, Arena *arena, Error *err)
{
    const S3Request request = {.method = "DELETE", .object = object};
    S3Reply reply;
    const Status status = s3_client_call(client, &request, arena, &reply, err);
    TRY_WITH(status == ERR_NOT_FOUND ? OK : status, err, "the key %s", object.key);
    return OK;
}

static Status delete_batch(S3Client *client, const StorePath *paths, size_t count, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer body = {0};
    S3Request request = {.method = "POST", .query = "delete=", .result = "DeleteResult"};
    buffer_append_text(&body, "<Delete><Quiet>true</Quiet>");
    for (size_t i = 0; i < count; i++) {
        const S3Object object = object_at(paths[i].location, &scratch);
        if (!xml_can_carry(object.key)) {
            TRY(delete_alone(client, object, &scratch, err));
            continue;
        }
        request.object = (S3Object){object.bucket, ""};
        buffer_append_text(&body, "<Object><Key>");
        xml_append_text(&body, object.key);
        buffer_append_text(&body, "</Key></Object>");
    }
    if (!request.object.bucket)
        return OK;
    buffer_append_text(&body, "</Delete>");
    request.body = buffer_bytes(&body);
    TRY(md5_header(request.body, &scratch, &request.header, err));
    S3Reply reply;
    return s3_client_call(client, &request, &scratch, &reply, err);
}

static Status s3_remove(StoreBackend *self, const StorePath *paths, size_t count, Error *err)
{
    for (size_t done = 0; done < count; done += DELETE_KEYS_MAX)
        TRY(delete_batch(s3_client_of(self), paths + done, MIN(count - done, DELETE_KEYS_MAX),
                         err));
    return OK;
}

// ---- The back end ----

static void s3_close(StoreBackend *self)
{
    s3_client_close(s3_client_of(self));
    free(self);
}

Status s3_open(const StoreOptions *options, StoreBackend **out, StoreS3Address *address, Error *err)
{
    static const StoreOperations operations = {
        .remote = true,
        .close = s3_close,
        .probe = s3_probe,
        .stat = s3_stat,
        .get = s3_get,
        .reader_open = s3_reader_open,
        .read = s3_read,
        .writer_open = s3_writer_open,
        .write = s3_write,
        .writer_finish = s3_writer_finish,
        .list = s3_list,
        .remove = s3_remove,
    };
    S3Client *client;
    TRY(s3_client_open(options, &client, err));
    S3 *s3 = heap_alloc(1, sizeof *s3);
    *s3 = (S3){{&operations}, client};
    *out = &s3->backend;
    *address = s3_client_address(client);
    return OK;
}
