#include "storage/puffin/puffin.h"

#include "base/compress.h"
#include "base/json.h"

#include <inttypes.h>

#define FILE_MAGIC "PFA1"
#define VECTOR_MAGIC "\xd1\xd3\x39\x64"
#define MAGIC_SIZE 4
#define FRAME_SIZE 8 // A length before the magic and the bitmap, and a checksum after them.
#define VECTOR_BYTES_MAX (INT64_C(512) << 20) // More than a bit for each of four billion rows.
#define FIELD_ID_ROW_POSITION 2147483645

static Status decode_vector(Bytes blob, Arena *arena, RowSet **out, Error *err)
{
    const Bytes body = bytes_at(blob.data + 4, blob.size - FRAME_SIZE);
    if (memcmp(body.data, VECTOR_MAGIC, MAGIC_SIZE) != 0)
        return FAIL(err, ERR_CORRUPT, "no deletion vector starts there");
    if (load_be32(blob.data) != body.size)
        return FAIL(err, ERR_CORRUPT, "its length is %" PRIu32 " where %zu is expected",
                    load_be32(blob.data), body.size);
    if (load_be32(body.data + body.size) != checksum_crc32(body))
        return FAIL(err, ERR_CORRUPT, "its checksum is wrong");
    return rowset_deserialize(bytes_at(body.data + MAGIC_SIZE, body.size - MAGIC_SIZE), arena, out,
                              err);
}

Status puffin_read_vector(Store *store, const char *location, int64_t offset, int64_t size,
                          Arena *arena, RowSet **out, Error *err)
{
    if (size < FRAME_SIZE + MAGIC_SIZE || size > VECTOR_BYTES_MAX || offset < 0 ||
        offset > INT64_MAX - size)
        return FAIL(err, ERR_CORRUPT, "%s: no deletion vector has %" PRId64 " bytes at %" PRId64,
                    location, size, offset);
    TRY_WITH(arena_check(arena, 1, (size_t)size, err), err, "deletion vector in %s", location);

    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer blob = {0};
    StoreReader *reader;
    TRY(store_reader_open(store, location, &scratch, &reader, err));
    TRY(store_read(reader, offset, (size_t)size, buffer_extend(&blob, (size_t)size), err));
    TRY_WITH(decode_vector(buffer_bytes(&blob), arena, out, err), err,
             "deletion vector at %" PRId64 " in %s", offset, location);
    return OK;
}

void puffin_append_vector(Buffer *file, const RowSet *deleted)
{
    SCOPED(buffer_free) Buffer body = {0};
    buffer_append_text(&body, VECTOR_MAGIC);
    rowset_serialize(deleted, &body);
    buffer_append_le32(file, __builtin_bswap32((uint32_t)body.size));
    buffer_append_bytes(file, buffer_bytes(&body));
    buffer_append_le32(file, __builtin_bswap32(checksum_crc32(buffer_bytes(&body))));
}

static void append_footer(Buffer *file, const PuffinVector *vector, const char *data_file,
                          int64_t cardinality)
{
    buffer_append_text(file, FILE_MAGIC);
    const size_t start = file->size;
    buffer_printf(file,
                  "{\"blobs\":[{\"type\":\"deletion-vector-v1\",\"fields\":[%d],"
                  "\"snapshot-id\":-1,\"sequence-number\":-1,\"offset\":%" PRId64
                  ",\"length\":%" PRId64 ",\"properties\":{\"cardinality\":\"%" PRId64
                  "\",\"referenced-data-file\":",
                  FIELD_ID_ROW_POSITION, vector->offset, vector->size, cardinality);
    json_write_string(file, bytes_of(data_file));
    buffer_append_text(file, "}}],\"properties\":{\"created-by\":\"frazil " FRAZIL_VERSION "\"}}");
    buffer_append_le32(file, (uint32_t)(file->size - start));
    buffer_append_le32(file, 0); // Flags: the footer is not compressed.
    buffer_append_text(file, FILE_MAGIC);
}

Status puffin_write_vector(Store *store, const char *location, const char *data_file,
                           const RowSet *deleted, PuffinVector *out, Error *err)
{
    SCOPED(buffer_free) Buffer file = {0};
    buffer_append_text(&file, FILE_MAGIC);
    puffin_append_vector(&file, deleted);
    *out = (PuffinVector){.offset = MAGIC_SIZE, .size = (int64_t)file.size - MAGIC_SIZE};
    if (out->size > VECTOR_BYTES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "%s: the deletion vector has %" PRId64 " bytes", location,
                    out->size);
    append_footer(&file, out, data_file, rowset_count(deleted));
    out->file_size = (int64_t)file.size;
    return store_create(store, location, buffer_bytes(&file), err);
}
