// The parts of parquet.thrift that frazil uses, as plain structs. Enums have their wire values,
// and one that was read from a file may hold a value that is not listed here.
#pragma once
#include "base/arena.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_MAGIC_SIZE 4

// The type codes of Thrift's compact protocol. A boolean field carries its value in its code.
typedef enum ThriftType {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_I8,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
} ThriftType;

typedef enum PhysicalType {
    PHYSICAL_NONE = -1, // A group.
    PHYSICAL_BOOLEAN,
    PHYSICAL_INT32,
    PHYSICAL_INT64,
    PHYSICAL_INT96,
    PHYSICAL_FLOAT,
    PHYSICAL_DOUBLE,
    PHYSICAL_BYTE_ARRAY,
    PHYSICAL_FIXED,
} PhysicalType;

typedef enum Repetition {
    REPETITION_REQUIRED,
    REPETITION_OPTIONAL,
    REPETITION_REPEATED,
} Repetition;

typedef enum ConvertedType {
    CONVERTED_NONE = -1,
    CONVERTED_UTF8,
    CONVERTED_MAP,
    CONVERTED_MAP_KEY_VALUE,
    CONVERTED_LIST,
    CONVERTED_ENUM,
    CONVERTED_DECIMAL,
    CONVERTED_DATE,
    CONVERTED_TIME_MILLIS,
    CONVERTED_TIME_MICROS,
    CONVERTED_TIMESTAMP_MILLIS,
    CONVERTED_TIMESTAMP_MICROS,
    CONVERTED_UINT_8,
    CONVERTED_UINT_16,
    CONVERTED_UINT_32,
    CONVERTED_UINT_64,
    CONVERTED_INT_8,
    CONVERTED_INT_16,
    CONVERTED_INT_32,
    CONVERTED_INT_64,
    CONVERTED_JSON,
    CONVERTED_BSON,
    CONVERTED_INTERVAL,
} ConvertedType;

// The field ids of the LogicalType union.
typedef enum LogicalKind {
    LOGICAL_NONE, // Absent, or newer than this list.
    LOGICAL_STRING,
    LOGICAL_MAP,
    LOGICAL_LIST,
    LOGICAL_ENUM,
    LOGICAL_DECIMAL,
    LOGICAL_DATE,
    LOGICAL_TIME,
    LOGICAL_TIMESTAMP,
    LOGICAL_INTERVAL, // Reserved: files spell it only as a converted type.
    LOGICAL_INTEGER,
    LOGICAL_NULL,
    LOGICAL_JSON,
    LOGICAL_BSON,
    LOGICAL_UUID,
    LOGICAL_FLOAT16,
    LOGICAL_VARIANT,
    LOGICAL_GEOMETRY,
    LOGICAL_GEOGRAPHY,
} LogicalKind;

typedef enum TimeUnit {
    UNIT_NONE,
    UNIT_MILLIS,
    UNIT_MICROS,
    UNIT_NANOS,
} TimeUnit;

// Members that do not belong to the kind are zero.
typedef struct LogicalType {
    LogicalKind kind;
    int32_t precision, scale; // Decimal.
    TimeUnit unit;            // Time and timestamp,
    bool utc;                 // as is this.
    bool is_signed;           // Integer,
    int32_t bit_width;        // as is this.
} LogicalType;

typedef struct SchemaElement {
    const char *name;
    PhysicalType physical;
    int32_t type_length;
    Repetition repetition;
    int32_t child_count;
    ConvertedType converted;
    int32_t precision, scale; // Of CONVERTED_DECIMAL.
    bool has_field_id;
    int32_t field_id;
    LogicalType logical; // When reading, derived from `converted` if the file gives only that.
} SchemaElement;

typedef enum Encoding {
    ENCODING_PLAIN = 0,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE,
    ENCODING_BIT_PACKED,
    ENCODING_DELTA_BINARY_PACKED,
    ENCODING_DELTA_LENGTH_BYTE_ARRAY,
    ENCODING_DELTA_BYTE_ARRAY,
    ENCODING_RLE_DICTIONARY,
    ENCODING_BYTE_STREAM_SPLIT,
} Encoding;

typedef enum Compression {
    COMPRESSION_NONE,
    COMPRESSION_SNAPPY,
    COMPRESSION_GZIP,
    COMPRESSION_LZO,
    COMPRESSION_BROTLI,
    COMPRESSION_LZ4, // In Hadoop's frames, or from some writers one raw block.
    COMPRESSION_ZSTD,
    COMPRESSION_LZ4_RAW,
} Compression;

typedef enum PageType {
    PAGE_DATA,
    PAGE_INDEX,
    PAGE_DICTIONARY,
    PAGE_DATA_V2,
} PageType;

// The field ids of the ColumnOrder union.
typedef enum ColumnOrder {
    ORDER_NONE, // Absent or not known: the statistics' bounds mean nothing.
    ORDER_TYPE_DEFINED,
    ORDER_IEEE_754_TOTAL,
} ColumnOrder;

typedef struct StatisticsBound {
    bool present;
    bool has_exact, exact; // Whether the file says if it is exact, and what it says.
    Bytes value;           // Plain, with no length before a byte array.
} StatisticsBound;

typedef struct ChunkStatistics {
    StatisticsBound min, max;               // min_value and max_value.
    StatisticsBound legacy_min, legacy_max; // min and max, which were compared as signed.
    int64_t null_count, nan_count;          // -1: not given.
} ChunkStatistics;

typedef struct PageEncodingCount {
    PageType page_type;
    Encoding encoding;
    int32_t count;
} PageEncodingCount;

// Bytes of a file. A size of 0 means that the thing is absent.
typedef struct FileRange {
    int64_t offset, size;
} FileRange;

// ColumnChunk together with its ColumnMetaData.
typedef struct ColumnChunk {
    PhysicalType physical;
    Compression compression;
    uint32_t encodings; // A bit for each Encoding; the top bit stands for all from 31 on.
    VEC(PageEncodingCount) encoding_counts;
    int64_t value_count; // Levels, so nulls and empty lists too.
    int64_t uncompressed_size, compressed_size;
    int64_t data_page_offset;
    int64_t dictionary_page_offset; // 0: not given, though the first page may still be one.
    ChunkStatistics statistics;
    FileRange offset_index, column_index;
    FileRange bloom_filter; // Older writers give its offset alone.
} ColumnChunk;

typedef struct RowGroup {
    ColumnChunk *chunks; // One for each leaf.
    size_t chunk_count;
    int64_t row_count;
    int64_t first_row;       // Not stored: the sum of the row counts before it.
    int64_t compressed_size; // The sum over its chunks.
} RowGroup;

// PageHeader together with the header of its page type.
typedef struct PageHeader {
    PageType type;
    int32_t uncompressed_size, compressed_size;
    bool has_crc;
    uint32_t crc;
    int32_t value_count;
    Encoding encoding;
    Encoding definition_encoding, repetition_encoding; // Version 1.
    int32_t null_count, row_count;                     // Version 2, as are the rest.
    int32_t definition_size, repetition_size;
    bool is_compressed;
} PageHeader;

typedef struct PageLocation {
    int64_t offset;
    int32_t size;      // Compressed, with its header.
    int64_t first_row; // Within the row group.
} PageLocation;

typedef struct OffsetIndex {
    PageLocation *pages; // The data pages, in order.
    size_t page_count;
} OffsetIndex;
