#include "base/text.h"
#include "storage/column/value_text.h"
#include "storage/iceberg/manifest.h"
#include "storage/iceberg/manifest_layout.h"

#include <inttypes.h>

// Far beyond any real file; they stop a small, highly compressed one from taking all memory.
#define ENTRIES_MAX 4000000
#define ITEMS_MAX 1000000 // In one entry's list.
#define COLUMNS_MAX 100000

#define VISITED_BYTES_MAX ((size_t)64 << 10) // Of entries that are done with.

#define NOT_IN_SPEC SIZE_MAX

// Entries of one partition share its values and its key.
typedef struct Partition {
    const Value *values;
    Bytes key;
} Partition;

typedef struct ManifestReader {
    const ManifestFile *manifest;
    const PartitionSpec *spec; // NULL: skip partitions and metrics.
    Arena *arena, *partition_arena, *scratch;
    EntryVisitor visit;
    void *context;
    Layout entry_layout, file_layout;

    Type partition_type;
    size_t *partition_slots; // For each of the writer's partition fields, its place in the spec.
    Map partitions;          // The values' keys, to a Partition.
    int64_t next_row_id;

    // The entry being read. Bytes in its values and metrics still point into the block.
    ContentFile file;
    Value *values;
    VEC(ColumnMetrics) metrics;
    VEC(int64_t) numbers;
    Buffer key;
} ManifestReader;

static bool may_be_absent(const ManifestReader *reader, size_t slot)
{
    return reader->spec->fields.items[slot].transform.kind == TRANSFORM_VOID ||
           reader->partition_type.fields[slot].type.kind == TYPE_UNKNOWN;
}

static size_t find_partition_field(const AvroType *record, const PartitionField *field,
                                   Arena *scratch)
{
    for (size_t i = 0; i < record->fields.count; i++) {
        const AvroField *written = &record->fields.items[i];
        if (written->id != AVRO_NO_ID
                ? written->id == field->field_id
                : text_equal(written->name, field->name) ||
                      text_equal(written->name, avro_legal_name(field->name, scratch)))
            return i;
    }
    return NOT_IN_SPEC;
}

// Before format v2, partition fields had no lasting ids, and writers numbered them from 1000 in
// each file. So where the ids do not fit the spec, the order decides.
static Status match_partition(ManifestReader *reader, Error *err)
{
    static const AvroType no_fields = {.kind = AVRO_RECORD};
    const AvroType *type = layout_type_of(&reader->file_layout, ID_PARTITION);
    const AvroType *record = type && type->kind != AVRO_NULL ? avro_without_null(type) : &no_fields;
    if (record->kind != AVRO_RECORD)
        return FAIL(err, ERR_CORRUPT, "partition is not a record");
    const PartitionSpec *spec = reader->spec;
    size_t *slots = ARENA_ARRAY(reader->scratch, size_t, record->fields.count);
    reader->partition_slots = slots;
    for (size_t i = 0; i < record->fields.count; i++)
        slots[i] = NOT_IN_SPEC;

    const char *missing = NULL;
    for (size_t slot = 0; slot < spec->fields.count; slot++) {
        const size_t at = find_partition_field(record, &spec->fields.items[slot], reader->scratch);
        if (at != NOT_IN_SPEC && slots[at] == NOT_IN_SPEC)
            slots[at] = slot;
        else if (!may_be_absent(reader, slot))
            missing = spec->fields.items[slot].name;
    }
    if (missing && record->fields.count != spec->fields.count)
        return FAIL(err, ERR_CORRUPT, "it lacks the partition field %s of spec %d", missing,
                    spec->id);
    for (size_t i = 0; missing && i < record->fields.count; i++)
        slots[i] = i;
    return OK;
}

static bool fits_type(Value value, const Type *type)
{
    if (value.kind != value_kind_of(type))
        return false;
    if (value.kind == VALUE_INTEGER && type_width(type) == sizeof(int32_t))
        return value.integer == (int32_t)value.integer;
    if (type->kind == TYPE_BOOLEAN)
        return value.integer == 0 || value.integer == 1;
    return value.kind != VALUE_BYTES || type_is_variable(type) ||
           value.bytes.size == type_width(type);
}

// Turns what Avro holds into a value of `type`. One of unknown type stays as it is, since it
// still tells partitions apart.
static bool convert_partition_value(const Type *type, AvroKind written, Arena *scratch,
                                    Value *value)
{
    if (value->kind == VALUE_NULL || type->kind == TYPE_UNKNOWN || fits_type(*value, type))
        return true;
    Error ignored;
    if (written == AVRO_STRING) // As UUIDs are in Avro's own specification.
        return value_parse(type, value->bytes, scratch, value, &ignored) == OK;
    if (type->kind != TYPE_DECIMAL || value->kind == VALUE_REAL)
        return false;
    Int128 unscaled = value->integer;
    if (value->kind == VALUE_BYTES && !decimal_from_bytes(value->bytes, &unscaled))
        return false;
    *value = value_decimal(unscaled);
    return true;
}

static Status read_partition(ManifestReader *reader, Cursor *in, const AvroType *record, Error *err)
{
    for (size_t i = 0; i < record->fields.count; i++) {
        const AvroType *written = record->fields.items[i].type;
        const size_t slot = reader->partition_slots[i];
        if (slot == NOT_IN_SPEC ||
            reader->spec->fields.items[slot].transform.kind == TRANSFORM_VOID) {
            TRY(avro_skip(in, written, err));
            continue;
        }
        const Field *field = &reader->partition_type.fields[slot];
        TRY(avro_read_branch(in, written, &written, err));
        TRY(avro_read_value(in, written, &reader->values[slot], err));
        if (!convert_partition_value(&field->type, written->kind, reader->scratch,
                                     &reader->values[slot]))
            return FAIL(err, ERR_CORRUPT, "%s holds Avro's %s that is no %s", field->name,
                        avro_kind_name(written->kind), type_name(&field->type).text);
    }
    return OK;
}

static void keep_partition(ManifestReader *reader)
{
    const size_t count = reader->spec->fields.count;
    reader->key.size = 0;
    for (size_t i = 0; i < count; i++)
        value_append_key(&reader->key, reader->values[i]);
    MapEntry *entry = map_entry(&reader->partitions, buffer_bytes(&reader->key), reader->scratch);
    if (!entry->value) {
        Value *values = ARENA_ARRAY(reader->partition_arena, Value, count);
        for (size_t i = 0; i < count; i++)
            values[i] = value_copy(reader->values[i], reader->partition_arena);
        Partition *added = ARENA_NEW(reader->scratch, Partition);
        *added =
            (Partition){values, partition_key_of(reader->spec, values, reader->partition_arena)};
        entry->key = arena_copy(reader->scratch, entry->key);
        entry->value = added;
    }
    const Partition *partition = entry->value;
    reader->file.partition = partition->values;
    reader->file.partition_key = partition->key;
}

// Finds or adds a column. Maps mostly ascend, so the search starts after the last find, *place.
static ColumnMetrics *metrics_for(ManifestReader *reader, int32_t field_id, size_t *place)
{
    size_t low = 0, high = reader->metrics.count;
    if (*place < high && reader->metrics.items[*place].field_id == field_id)
        return &reader->metrics.items[(*place)++];
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (reader->metrics.items[middle].field_id < field_id)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == reader->metrics.count || reader->metrics.items[low].field_id != field_id) {
        const ColumnMetrics none = {field_id, -1, -1, -1, -1, {0}, {0}};
        VEC_PUSH(reader->scratch, reader->metrics, none);
        ColumnMetrics *at = &reader->metrics.items[low];
        memmove(at + 1, at, (reader->metrics.count - 1 - low) * sizeof *at);
        *at = none;
    }
    *place = low + 1;
    return &reader->metrics.items[low];
}

static void set_metric(ColumnMetrics *metrics, ManifestFieldId id, const Value *value)
{
    switch (id) {
    case ID_COLUMN_SIZES:
        metrics->size = MAX(value->integer, -1);
        break;
    case ID_VALUE_COUNTS:
        metrics->value_count = MAX(value->integer, -1);
        break;
    case ID_NULL_COUNTS:
        metrics->null_count = MAX(value->integer, -1);
        break;
    case ID_NAN_COUNTS:
        metrics->nan_count = MAX(value->integer, -1);
        break;
    case ID_LOWER_BOUNDS:
        metrics->lower = value->bytes;
        break;
    default:
        metrics->upper = value->bytes;
    }
}

static bool is_value_field(const AvroField *field, int32_t key_id)
{
    return field->id == AVRO_NO_ID ? text_equal(field->name, "value") : field->id == key_id + 1;
}

// One item of a map that is stored as an Avro map, or as an array of two-field records.
static Status read_pair(Cursor *in, const LayoutItem *map, Value *key, Value *value, Error *err)
{
    const AvroType *item = map->type->item;
    if (map->type->kind == AVRO_MAP) {
        Bytes text;
        TRY(avro_read_bytes(in, &text, err));
        key->kind = text_to_int64(text, &key->integer) ? VALUE_INTEGER : VALUE_NULL;
        return avro_read_value(in, item, value, err);
    }
    if (item->kind == AVRO_UNION)
        TRY(avro_read_branch(in, item, &item, err));
    if (item->fields.count != 2)
        return FAIL(err, ERR_CORRUPT, "an item is not a key and a value");
    const AvroField *fields = item->fields.items;
    const bool swapped = is_value_field(&fields[0], map->field->inner_id);
    TRY(avro_read_value(in, fields[0].type, swapped ? value : key, err));
    return avro_read_value(in, fields[1].type, swapped ? key : value, err);
}

static Status read_metric_map(ManifestReader *reader, Cursor *in, const LayoutItem *map, Error *err)
{
    if (map->type->kind != AVRO_ARRAY && map->type->kind != AVRO_MAP)
        return FAIL(err, ERR_CORRUPT, "it is not a map");
    const ValueKind expected = map->field->shape == SHAPE_BOUND_MAP ? VALUE_BYTES : VALUE_INTEGER;
    size_t place = 0;
    for (AvroItems items = {0};;) {
        bool more;
        TRY(avro_next_item(in, &items, &more, err));
        if (!more)
            return OK;
        Value key, value;
        TRY(read_pair(in, map, &key, &value, err));
        if (key.kind != VALUE_INTEGER || key.integer != (int32_t)key.integer)
            return FAIL(err, ERR_CORRUPT, "a key is not a field id");
        if (value.kind == VALUE_NULL)
            continue;
        if (value.kind != expected)
            return FAIL(err, ERR_CORRUPT, "a value has the wrong type");
        if (reader->metrics.count == COLUMNS_MAX)
            return FAIL(err, ERR_TOO_LARGE, "%d columns or more", COLUMNS_MAX);
        set_metric(metrics_for(reader, (int32_t)key.integer, &place), map->field->id, &value);
    }
}

static void move_bound(Bytes *bound, uint8_t **to)
{
    if (!bound->data)
        return;
    bound->data = memcpy(*to, bound->data, bound->size);
    *to += bound->size;
}

// One allocation holds an entry's metrics and, after them, all of its bounds.
static Status keep_metrics(ManifestReader *reader, Error *err)
{
    const size_t count = reader->metrics.count;
    if (!count)
        return OK;
    size_t size = count * sizeof(ColumnMetrics);
    for (size_t i = 0; i < count; i++)
        size += reader->metrics.items[i].lower.size + reader->metrics.items[i].upper.size;
    TRY(arena_check(reader->arena, 1, size, err));
    ColumnMetrics *kept = arena_alloc(reader->arena, 1, size);
    uint8_t *bounds = (uint8_t *)(kept + count);
    for (size_t i = 0; i < count; i++) {
        kept[i] = reader->metrics.items[i];
        move_bound(&kept[i].lower, &bounds);
        move_bound(&kept[i].upper, &bounds);
    }
    reader->file.metrics.items = kept;
    reader->file.metrics.count = reader->file.metrics.capacity = count;
    return OK;
}

static Status read_numbers(ManifestReader *reader, Cursor *in, const AvroType *array, Error *err)
{
    if (array->kind != AVRO_ARRAY)
        return FAIL(err, ERR_CORRUPT, "it is not an array");
    reader->numbers.count = 0;
    for (AvroItems items = {0};;) {
        bool more;
        TRY(avro_next_item(in, &items, &more, err));
        if (!more)
            return arena_check(reader->arena, reader->numbers.count, sizeof(int64_t), err);
        Value number;
        TRY(avro_read_value(in, array->item, &number, err));
        if (number.kind != VALUE_INTEGER)
            return FAIL(err, ERR_CORRUPT, "an item is not an integer");
        if (reader->numbers.count == ITEMS_MAX)
            return FAIL(err, ERR_TOO_LARGE, "more than %d items", ITEMS_MAX);
        VEC_PUSH(reader->scratch, reader->numbers, number.integer);
    }
}

static Status read_split_offsets(ManifestReader *reader, Cursor *in, const AvroType *array,
                                 Error *err)
{
    TRY(read_numbers(reader, in, array, err));
    ContentFile *file = &reader->file;
    file->split_offsets.count = file->split_offsets.capacity = reader->numbers.count;
    file->split_offsets.items = ARENA_ARRAY(reader->arena, int64_t, reader->numbers.count);
    for (size_t i = 0; i < reader->numbers.count; i++)
        file->split_offsets.items[i] = reader->numbers.items[i];
    return OK;
}

static Status read_equality_ids(ManifestReader *reader, Cursor *in, const AvroType *array,
                                Error *err)
{
    TRY(read_numbers(reader, in, array, err));
    for (size_t i = 0; i < reader->numbers.count; i++) {
        const int64_t id = reader->numbers.items[i];
        if (id != (int32_t)id)
            return FAIL(err, ERR_CORRUPT, "%" PRId64 " is not a field id", id);
        VEC_PUSH(reader->arena, reader->file.equality_ids, (int32_t)id);
    }
    return OK;
}

static Status read_format(Bytes name, FileFormat *out, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(file_format_names); i++)
        if (text_is_word(name, file_format_names[i])) {
            *out = (FileFormat)i;
            return OK;
        }
    return FAIL(err, ERR_UNSUPPORTED, "\"%.*s\" is unknown", BYTES_SHOWN(name));
}

static Status check_range(int64_t number, int64_t least, int64_t most, Error *err)
{
    if (number < least || number > most)
        return FAIL(err, ERR_CORRUPT, "%" PRId64 " is out of range", number);
    return OK;
}

// `least` is -1 where writers use that for "none".
static Status set_number(int64_t *field, int64_t number, int64_t least, Error *err)
{
    *field = number;
    return check_range(number, least, INT64_MAX, err);
}

static Status visit_field(void *context, Cursor *in, const LayoutItem *item, Error *err)
{
    ManifestReader *reader = context;
    ContentFile *file = &reader->file;
    const Value value = item->value;
    switch (item->field->id) {
    case ID_STATUS:
        file->status = (EntryStatus)value.integer;
        return check_range(value.integer, ENTRY_EXISTING, ENTRY_DELETED, err);
    case ID_SNAPSHOT_ID:
        file->snapshot_id = value.integer;
        return OK;
    case ID_SEQUENCE_NUMBER:
        return set_number(&file->sequence_number, value.integer, INHERITED, err);
    case ID_FILE_SEQUENCE_NUMBER:
        return set_number(&file->file_sequence_number, value.integer, INHERITED, err);
    case ID_DATA_FILE:
        return layout_read(&reader->file_layout, in, visit_field, reader, err);
    case ID_CONTENT:
        file->content = (FileContent)value.integer;
        return check_range(value.integer, CONTENT_DATA, CONTENT_EQUALITY_DELETES, err);
    case ID_FILE_PATH:
        return layout_path(value.bytes, reader->arena, &file->path, err);
    case ID_FILE_FORMAT:
        return read_format(value.bytes, &file->format, err);
    case ID_PARTITION:
        return reader->spec ? read_partition(reader, in, item->type, err)
                            : avro_skip(in, item->type, err);
    case ID_RECORD_COUNT: // Java once imported Avro files with a count of -1.
        return set_number(&file->record_count, value.integer, -1, err);
    case ID_FILE_SIZE:
        return set_number(&file->size, value.integer, -1, err);
    case ID_COLUMN_SIZES:
    case ID_VALUE_COUNTS:
    case ID_NULL_COUNTS:
    case ID_NAN_COUNTS:
    case ID_LOWER_BOUNDS:
    case ID_UPPER_BOUNDS:
        return reader->spec ? read_metric_map(reader, in, item, err)
                            : avro_skip(in, item->type, err);
    case ID_KEY_METADATA:
        file->key_metadata = layout_key_metadata(value.bytes, reader->arena);
        return OK;
    case ID_SPLIT_OFFSETS:
        return read_split_offsets(reader, in, item->type, err);
    case ID_EQUALITY_IDS:
        return read_equality_ids(reader, in, item->type, err);
    case ID_SORT_ORDER_ID:
        file->sort_order_id = (int32_t)MAX(value.integer, -1);
        return OK;
    case ID_FIRST_ROW_ID:
        return set_number(&file->first_row_id, value.integer, INHERITED, err);
    case ID_REFERENCED_DATA_FILE:
        return value.bytes.size
                   ? layout_path(value.bytes, reader->arena, &file->referenced_data_file, err)
                   : OK;
    case ID_CONTENT_OFFSET:
        return set_number(&file->content_offset, value.integer, -1, err);
    case ID_CONTENT_SIZE:
        return set_number(&file->content_size, value.integer, -1, err);
    default:
        return OK;
    }
}

static Status inherit_sequence_numbers(const ManifestFile *manifest, ContentFile *file, Error *err)
{
    const bool inherits = file->status == ENTRY_ADDED || manifest->sequence_number == 0;
    if (file->file_sequence_number == INHERITED && inherits)
        file->file_sequence_number = manifest->sequence_number;
    file->inherits_sequence_number = file->sequence_number == INHERITED;
    if (!file->inherits_sequence_number)
        return OK;
    // A guess would decide which deletes apply. For a DELETED entry, which early writers left
    // without a number, it decides nothing.
    if (!inherits && file->status == ENTRY_EXISTING)
        return FAIL(err, ERR_CORRUPT, "the existing file %s has no sequence number", file->path);
    file->sequence_number = manifest->sequence_number;
    return OK;
}

static Status inherit_row_id(ManifestReader *reader, ContentFile *file, Error *err)
{
    file->inherits_row_id = file->first_row_id == INHERITED;
    if (reader->manifest->first_row_id < 0 || file->content != CONTENT_DATA) {
        file->first_row_id = -1;
    } else if (file->inherits_row_id && file->status != ENTRY_DELETED) {
        file->first_row_id = reader->next_row_id;
        if (__builtin_add_overflow(file->first_row_id, file->record_count, &reader->next_row_id))
            return FAIL(err, ERR_CORRUPT, "the row ids of %s overflow", file->path);
    }
    return OK;
}

static Status check_content(const ManifestFile *manifest, const ContentFile *file, Error *err)
{
    if ((file->content != CONTENT_DATA) != manifest->holds_deletes)
        return FAIL(err, ERR_CORRUPT, "the list says that it holds %s files, but %s is not one",
                    manifest->holds_deletes ? "delete" : "data", file->path);
    if (file->status == ENTRY_DELETED)
        return OK;
    if (file->content == CONTENT_EQUALITY_DELETES && !file->equality_ids.count)
        return FAIL(err, ERR_CORRUPT, "the equality delete file %s names no column", file->path);
    if (file->content == CONTENT_POSITION_DELETES && file->format == FORMAT_PUFFIN &&
        (!file->referenced_data_file || file->content_offset < 0 || file->content_size < 0))
        return FAIL(err, ERR_CORRUPT, "the vector in %s lacks its data file, offset or size",
                    file->path);
    return OK;
}

// Paimon may not know the size of a vector's file, which is then taken to end with the vector.
static Status settle_size(ContentFile *file, Error *err)
{
    if (file->size >= 0)
        return OK;
    if (file->format != FORMAT_PUFFIN || file->content_offset < 0 || file->content_size < 0 ||
        __builtin_add_overflow(file->content_offset, file->content_size, &file->size))
        return FAIL(err, ERR_CORRUPT, "file_size_in_bytes of %s is out of range", file->path);
    return OK;
}

static Status read_entry(ManifestReader *reader, Cursor *in, Error *err)
{
    ContentFile *file = &reader->file;
    *file = content_file_new(CONTENT_DATA, FORMAT_PARQUET, NULL);
    file->snapshot_id = reader->manifest->snapshot_id;
    file->spec_id = reader->manifest->spec_id;
    reader->metrics.count = 0;
    for (size_t i = 0; i < reader->partition_type.field_count; i++)
        reader->values[i] = value_null();

    TRY(layout_read(&reader->entry_layout, in, visit_field, reader, err));
    TRY(settle_size(file, err));
    TRY(check_content(reader->manifest, file, err));
    TRY(inherit_sequence_numbers(reader->manifest, file, err));
    TRY(inherit_row_id(reader, file, err));
    if (reader->spec)
        keep_partition(reader);
    TRY(keep_metrics(reader, err));
    return arena_check(reader->scratch, 0, 0, err);
}

static Status prepare(ManifestReader *reader, const Metadata *metadata, const AvroType *schema,
                      Error *err)
{
    if (schema->kind != AVRO_RECORD)
        return FAIL(err, ERR_CORRUPT, "its entries are not records");
    TRY(layout_match(schema, &manifest_entry_record, reader->scratch, &reader->entry_layout, err));
    TRY(layout_match(layout_type_of(&reader->entry_layout, ID_DATA_FILE), &data_file_record,
                     reader->scratch, &reader->file_layout, err));
    if (!metadata)
        return OK;
    reader->spec = metadata_spec(metadata, reader->manifest->spec_id);
    if (!reader->spec)
        return FAIL(err, ERR_CORRUPT, "the table has no partition spec %d",
                    reader->manifest->spec_id);
    reader->partition_type = metadata_partition_type(metadata, reader->spec, reader->scratch);
    reader->values = ARENA_ARRAY(reader->scratch, Value, reader->spec->fields.count);
    return match_partition(reader, err);
}

// A file that was cut between blocks is still valid Avro, and only the list can tell. It takes
// both of its figures, because ClickHouse has written the summed length of a commit's manifests,
// a constant count of added files and, with no existing rows, the table's total as existing files.
static Status check_not_cut(const ManifestFile *manifest, size_t size, size_t entries, Error *err)
{
    if ((int64_t)size >= manifest->size)
        return OK;
    const bool counted =
        manifest->added_files >= 0 && manifest->existing_files >= 0 && manifest->deleted_files >= 0;
    const int64_t existing = manifest->existing_rows ? manifest->existing_files : 0;
    if (counted && entries &&
        (int64_t)entries >= manifest->added_files + existing + manifest->deleted_files)
        return OK;
    return FAIL(err, ERR_CORRUPT, "truncated: it has %zu of its %" PRId64 " bytes", size,
                manifest->size);
}

static Status read_entries(ManifestReader *reader, const Metadata *metadata, AvroReader *avro,
                           Error *err)
{
    TRY(prepare(reader, metadata, avro->schema, err));
    for (size_t count = 0;; count++) {
        bool more;
        TRY(avro_reader_next(avro, &more, err));
        if (!more)
            return check_not_cut(reader->manifest, avro->file.size, count, err);
        if (count == ENTRIES_MAX)
            return FAIL(err, ERR_TOO_LARGE, "more than %d entries", ENTRIES_MAX);
        TRY_WITH(read_entry(reader, &avro->record, err), err, "entry %zu", count);
        TRY(reader->visit(reader->context, &reader->file, err));
        if (reader->arena != reader->partition_arena && reader->arena->size > VISITED_BYTES_MAX)
            arena_release(reader->arena);
    }
}

// The reader comes with its manifest, its visitor and the arenas for entries.
static Status read_file(Store *store, const Metadata *metadata, ManifestReader reader, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(LAYOUT_SCRATCH_BYTES);
    AvroReader *avro;
    TRY(layout_open_file(store, reader.manifest->path, &scratch, &avro, err));
    reader.scratch = &scratch;
    reader.next_row_id = reader.manifest->first_row_id;
    const Status status = read_entries(&reader, metadata, avro, err);
    buffer_free(&reader.key);
    TRY_WITH(status, err, "manifest %s", reader.manifest->path);
    return OK;
}

Status manifest_visit(Store *store, const Metadata *metadata, const ManifestFile *manifest,
                      EntryVisitor visit, void *context, Arena *arena, Error *err)
{
    SCOPED(arena_release) Arena passing = arena_with_budget(LAYOUT_SCRATCH_BYTES);
    const ManifestReader reader = {.manifest = manifest,
                                   .arena = &passing,
                                   .partition_arena = arena,
                                   .visit = visit,
                                   .context = context};
    return read_file(store, metadata, reader, err);
}

// Entries gather on the heap, so that the arena holds no outgrown arrays.
typedef struct Collector {
    Buffer *entries;
    const Arena *arena;
} Collector;

static Status collect(void *context, const ContentFile *entry, Error *err)
{
    const Collector *collector = context;
    buffer_append(collector->entries, entry, sizeof *entry);
    return arena_check(collector->arena, 1, collector->entries->size, err);
}

Status manifest_read(Store *store, const Metadata *metadata, const ManifestFile *manifest,
                     Arena *arena, ContentFiles *out, Error *err)
{
    SCOPED(buffer_free) Buffer entries = {0};
    const ManifestReader reader = {.manifest = manifest,
                                   .arena = arena,
                                   .partition_arena = arena,
                                   .visit = collect,
                                   .context = &(Collector){&entries, arena}};
    TRY(read_file(store, metadata, reader, err));
    const size_t count = entries.size / sizeof(ContentFile);
    *out = (ContentFiles){ARENA_ARRAY(arena, ContentFile, count), count, count};
    if (count)
        memcpy(out->items, entries.data, entries.size);
    return OK;
}
