#include "storage/avro/container.h"

#include "base/random.h"

#include <assert.h>
#include <inttypes.h>

#define MAGIC "Obj\x01"
#define SCHEMA_KEY "avro.schema"
#define CODEC_KEY "avro.codec"
#define BLOCK_BYTES ((size_t)64 << 10)
#define SNAPPY_CHECKSUM_SIZE 4

static const struct {
    Codec codec;
    const char *name;
} codecs[] = {
    {CODEC_NONE, "null"},
    {CODEC_DEFLATE, "deflate"},
    {CODEC_SNAPPY, "snappy"},
    {CODEC_ZSTD, "zstandard"},
};

static Status read_header(AvroReader *reader, Arena *arena, Error *err)
{
    Bytes magic;
    if (cursor_take(&reader->file, strlen(MAGIC), &magic, err) != OK ||
        !bytes_equal(magic, bytes_of(MAGIC)))
        return FAIL(err, ERR_CORRUPT, "not an Avro file");
    for (AvroItems items = {0};;) {
        bool more;
        TRY(avro_next_item(&reader->file, &items, &more, err));
        if (!more)
            return cursor_take(&reader->file, AVRO_SYNC_SIZE, &reader->sync, err);
        TRY(arena_check(arena, 0, 0, err));
        Bytes key, *value = ARENA_NEW(arena, Bytes);
        TRY(avro_read_bytes(&reader->file, &key, err));
        TRY(avro_read_bytes(&reader->file, value, err));
        map_put(&reader->header, key, value, arena);
    }
}

static Status find_codec(const Bytes *name, Codec *out, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        if (!name || bytes_equal(*name, bytes_of(codecs[i].name))) {
            *out = codecs[i].codec;
            return OK;
        }
    return FAIL(err, ERR_UNSUPPORTED, "the Avro codec \"%.*s\" is not supported",
                BYTES_SHOWN(*name));
}

static void reader_free(void *handle)
{
    buffer_free(&((AvroReader *)handle)->block);
}

Status avro_reader_open(Bytes file, Arena *arena, AvroReader **out, Error *err)
{
    AvroReader *reader = ARENA_NEW(arena, AvroReader);
    arena_defer(arena, reader_free, reader);
    reader->file = cursor_over(file);
    TRY(read_header(reader, arena, err));
    TRY(find_codec(avro_reader_header(reader, CODEC_KEY), &reader->codec, err));
    const Bytes *schema = avro_reader_header(reader, SCHEMA_KEY);
    if (!schema)
        return FAIL(err, ERR_CORRUPT, "the Avro header has no schema");
    TRY(avro_schema_parse(*schema, arena, &reader->schema, err));
    *out = reader;
    return OK;
}

const Bytes *avro_reader_header(const AvroReader *reader, const char *key)
{
    return map_get(&reader->header, bytes_of(key));
}

static Status decompress_block(AvroReader *reader, Bytes stored, Error *err)
{
    const bool has_checksum = reader->codec == CODEC_SNAPPY;
    if (has_checksum && stored.size < SNAPPY_CHECKSUM_SIZE)
        return FAIL(err, ERR_CORRUPT, "it is too short for its checksum");
    stored.size -= has_checksum ? SNAPPY_CHECKSUM_SIZE : 0;
    reader->block.size = 0;
    TRY(decompress_append(reader->codec, stored, AVRO_BLOCK_BYTES_MAX, &reader->block, err));
    const Bytes block = buffer_bytes(&reader->block);
    if (has_checksum && load_be32(stored.data + stored.size) != checksum_crc32(block))
        return FAIL(err, ERR_CORRUPT, "its checksum is wrong");
    reader->record = cursor_over(block);
    return OK;
}

static Status read_block(AvroReader *reader, Error *err)
{
    int64_t count;
    Bytes stored, sync;
    TRY(avro_read_long(&reader->file, &count, err));
    TRY(avro_read_bytes(&reader->file, &stored, err));
    TRY(cursor_take(&reader->file, AVRO_SYNC_SIZE, &sync, err));
    if (!bytes_equal(sync, reader->sync))
        return FAIL(err, ERR_CORRUPT, "its sync marker is wrong");
    reader->record = cursor_over(stored);
    if (reader->codec != CODEC_NONE && stored.size)
        TRY(decompress_block(reader, stored, err));
    const size_t most = reader->schema->is_empty ? BLOCK_BYTES : reader->record.size;
    if ((uint64_t)count > most)
        return FAIL(err, ERR_CORRUPT, "%" PRId64 " records cannot be in %zu bytes", count,
                    reader->record.size);
    reader->records_left = count;
    return OK;
}

Status avro_reader_next(AvroReader *reader, bool *out_more, Error *err)
{
    while (!reader->records_left) {
        const size_t offset = reader->file_start + reader->file.offset;
        if (cursor_left(&reader->record))
            return FAIL(err, ERR_CORRUPT,
                        "%zu bytes follow the last record of the block before %zu",
                        cursor_left(&reader->record), offset);
        if (!cursor_left(&reader->file))
            break;
        TRY_WITH(read_block(reader, err), err, "Avro block at %zu", offset);
    }
    *out_more = reader->records_left > 0;
    reader->records_left -= *out_more;
    return OK;
}

void avro_reader_feed(AvroReader *reader, Bytes blocks, size_t offset)
{
    reader->file = cursor_over(blocks);
    reader->file_start = offset;
    reader->record = (Cursor){0};
    reader->records_left = 0;
}

static const char *codec_name(Codec codec)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(codecs) && codecs[i].codec != codec)
        i++;
    assert(codecs[i].codec == codec);
    return codecs[i].name;
}

static void append_header_entry(Buffer *file, const char *key, Bytes value)
{
    avro_append_bytes(file, bytes_of(key));
    avro_append_bytes(file, value);
}

static void writer_free(void *handle)
{
    AvroWriter *writer = handle;
    buffer_free(&writer->record);
    buffer_free(&writer->file);
    buffer_free(&writer->compressed);
}

AvroWriter *avro_writer_open(Bytes schema, const AvroHeaderEntry *header, size_t header_count,
                             Codec codec, int level, Arena *arena)
{
    AvroWriter *writer = ARENA_NEW(arena, AvroWriter);
    arena_defer(arena, writer_free, writer);
    writer->codec = codec;
    writer->level = level;
    random_bytes(writer->sync, sizeof writer->sync);

    Buffer *file = &writer->file;
    buffer_append_text(file, MAGIC);
    buffer_append_zigzag(file, (int64_t)header_count + 2);
    append_header_entry(file, SCHEMA_KEY, schema);
    append_header_entry(file, CODEC_KEY, bytes_of(codec_name(codec)));
    for (size_t i = 0; i < header_count; i++)
        append_header_entry(file, header[i].key, header[i].value);
    buffer_append_zigzag(file, 0);
    buffer_append(file, writer->sync, sizeof writer->sync);
    return writer;
}

static void end_block(AvroWriter *writer)
{
    const Bytes block = buffer_bytes(&writer->record);
    Bytes stored = block;
    if (writer->codec != CODEC_NONE) {
        writer->compressed.size = 0;
        compress_append(writer->codec, writer->level, block, &writer->compressed);
        if (writer->codec == CODEC_SNAPPY)
            buffer_append_le32(&writer->compressed, __builtin_bswap32(checksum_crc32(block)));
        stored = buffer_bytes(&writer->compressed);
    }
    buffer_append_zigzag(&writer->file, writer->record_count);
    avro_append_bytes(&writer->file, stored);
    buffer_append(&writer->file, writer->sync, sizeof writer->sync);
    writer->record.size = 0;
    writer->record_count = 0;
}

void avro_writer_end_record(AvroWriter *writer)
{
    writer->record_count++;
    if (MAX(writer->record.size, (size_t)writer->record_count) >= BLOCK_BYTES)
        end_block(writer);
}

Bytes avro_writer_finish(AvroWriter *writer)
{
    if (writer->record_count)
        end_block(writer);
    return buffer_bytes(&writer->file);
}
