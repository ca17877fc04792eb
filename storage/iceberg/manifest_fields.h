// The records that manifests and manifest lists hold, for their reader and their writer.
#pragma once
#include "base/bytes.h"

#define LIST_COUNT_KEY "frazil.manifest-count" // In the Avro header of a list that we write.

typedef enum ManifestFieldId {
    ID_STATUS = 0,
    ID_SNAPSHOT_ID = 1,
    ID_DATA_FILE = 2,
    ID_SEQUENCE_NUMBER = 3,
    ID_FILE_SEQUENCE_NUMBER = 4,

    ID_FILE_PATH = 100,
    ID_FILE_FORMAT = 101,
    ID_PARTITION = 102,
    ID_RECORD_COUNT = 103,
    ID_FILE_SIZE = 104,
    ID_BLOCK_SIZE = 105,
    ID_COLUMN_SIZES = 108,
    ID_VALUE_COUNTS = 109,
    ID_NULL_COUNTS = 110,
    ID_LOWER_BOUNDS = 125,
    ID_UPPER_BOUNDS = 128,
    ID_KEY_METADATA = 131,
    ID_SPLIT_OFFSETS = 132,
    ID_CONTENT = 134,
    ID_EQUALITY_IDS = 135,
    ID_NAN_COUNTS = 137,
    ID_SORT_ORDER_ID = 140,
    ID_FIRST_ROW_ID = 142,
    ID_REFERENCED_DATA_FILE = 143,
    ID_CONTENT_OFFSET = 144,
    ID_CONTENT_SIZE = 145,

    ID_MANIFEST_PATH = 500,
    ID_MANIFEST_LENGTH = 501,
    ID_SPEC_ID = 502,
    ID_ADDED_SNAPSHOT_ID = 503,
    ID_ADDED_FILES = 504,
    ID_EXISTING_FILES = 505,
    ID_DELETED_FILES = 506,
    ID_PARTITIONS = 507,
    ID_ADDED_ROWS = 512,
    ID_EXISTING_ROWS = 513,
    ID_DELETED_ROWS = 514,
    ID_MANIFEST_SEQUENCE_NUMBER = 515,
    ID_MIN_SEQUENCE_NUMBER = 516,
    ID_MANIFEST_CONTENT = 517,
    ID_MANIFEST_KEY_METADATA = 519,
    ID_MANIFEST_FIRST_ROW_ID = 520,

    ID_CONTAINS_NULL = 509,
    ID_LOWER_BOUND = 510,
    ID_UPPER_BOUND = 511,
    ID_CONTAINS_NAN = 518,
} ManifestFieldId;

typedef enum Shape {
    SHAPE_BOOLEAN,
    SHAPE_INT,
    SHAPE_LONG,
    SHAPE_STRING,
    SHAPE_BYTES,
    SHAPE_RECORD, // This and the rest hold several values.
    SHAPE_COUNT_MAP,
    SHAPE_BOUND_MAP,
    SHAPE_INT_LIST,
    SHAPE_LONG_LIST,
    SHAPE_SUMMARY_LIST,
} Shape;

typedef struct ManifestField {
    ManifestFieldId id;
    Shape shape;
    const char *name;
    const char *presence; // For format versions 1 to 3: R required, o optional, - absent.
    int32_t inner_id;     // Of a list's element or a map's key; the map's value has the next.
} ManifestField;

typedef struct ManifestRecord {
    const ManifestField *fields; // In the order that Java writes them.
    size_t count;
} ManifestRecord;

extern const ManifestRecord manifest_entry_record, data_file_record;
extern const ManifestRecord manifest_file_record, field_summary_record;

extern const char *const file_format_names[4]; // By FileFormat.
