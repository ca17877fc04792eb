// Avro container files, with the codecs null, deflate, snappy and zstandard.
// A reader or a writer belongs to one thread at a time.
#pragma once
#include "base/compress.h"
#include "base/map.h"
#include "storage/avro/binary.h"

#define AVRO_SYNC_SIZE 16
#define AVRO_BLOCK_BYTES_MAX ((size_t)512 << 20) // Some writers put a whole file in one block.

typedef struct AvroReader {
    const AvroType *schema;
    Cursor record; // Where the caller decodes the current record.

    Map header; // Key to Bytes.
    Codec codec;
    Bytes sync;
    Cursor file;
    size_t file_start; // Where in the file those bytes lie.
    Buffer block;
    int64_t records_left; // In the block.
} AvroReader;

// Reads the header. *out lasts as long as `arena`, and so must `file`. Damage is ERR_CORRUPT, and
// another codec ERR_UNSUPPORTED.
MUST_USE Status avro_reader_open(Bytes file, Arena *arena, AvroReader **out, Error *err);
const Bytes *avro_reader_header(const AvroReader *reader, const char *key); // Or NULL.

// Moves to the next record; the caller must have read or skipped all of the one before. Bytes
// borrowed from that one do not last. A file that was cut between blocks simply ends early.
MUST_USE Status avro_reader_next(AvroReader *reader, bool *out_more, Error *err);

// For a file that is read piece by piece: goes on with whole blocks, borrowed, that lie at
// `offset`.
void avro_reader_feed(AvroReader *reader, Bytes blocks, size_t offset);

typedef struct AvroHeaderEntry {
    const char *key;
    Bytes value;
} AvroHeaderEntry;

typedef struct AvroWriter {
    Buffer record; // Where the caller appends each record.
    Buffer file;   // What is ready. The caller may take bytes out as they come.

    Codec codec;
    int level;
    uint8_t sync[AVRO_SYNC_SIZE];
    int64_t record_count; // In the block.
    Buffer compressed;
} AvroWriter;

// Starts a file. The writer is freed with `arena`.
AvroWriter *avro_writer_open(Bytes schema, const AvroHeaderEntry *header, size_t header_count,
                             Codec codec, int level, Arena *arena);
void avro_writer_end_record(AvroWriter *writer);
Bytes avro_writer_finish(AvroWriter *writer); // Ends the last block, and returns `file`.
