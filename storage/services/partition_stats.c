#include "storage/services/partition_stats.h"

#include "base/log.h"
#include "base/random.h"

#define FOLDER "/_frazil/statistics/"
#define STEPS_MAX 256 // Beyond so many snapshots, adding up the live files costs less.

typedef enum Count {
    DATA_RECORDS,
    DATA_FILES,
    DATA_SIZE,
    POSITION_RECORDS,
    POSITION_FILES,
    EQUALITY_RECORDS,
    EQUALITY_FILES,
    TOTAL_RECORDS,
    UPDATED_MS,
    UPDATED_BY,
    VECTORS, // Last, since only format v3 has it.
    COUNT_KINDS,
} Count;

#define FIRST_COUNT 2 // After the partition and its spec.

static const Field count_fields[COUNT_KINDS] = {
    {3, "data_record_count", true, {.kind = TYPE_LONG}, NULL, NULL},
    {4, "data_file_count", true, {.kind = TYPE_INT}, NULL, NULL},
    {5, "total_data_file_size_in_bytes", true, {.kind = TYPE_LONG}, NULL, NULL},
    {6, "position_delete_record_count", false, {.kind = TYPE_LONG}, NULL, NULL},
    {7, "position_delete_file_count", false, {.kind = TYPE_INT}, NULL, NULL},
    {8, "equality_delete_record_count", false, {.kind = TYPE_LONG}, NULL, NULL},
    {9, "equality_delete_file_count", false, {.kind = TYPE_INT}, NULL, NULL},
    {10, "total_record_count", false, {.kind = TYPE_LONG}, NULL, NULL},
    {11, "last_updated_at", false, {.kind = TYPE_LONG}, NULL, NULL},
    {12, "last_updated_snapshot_id", false, {.kind = TYPE_LONG}, NULL, NULL},
    {13, "dv_count", false, {.kind = TYPE_INT}, NULL, NULL},
};

typedef struct Row {
    const Value *partition; // In the unified type.
    size_t width;
    int32_t spec_id;
    int64_t counts[COUNT_KINDS]; // With no UPDATED_MS, the last update is not known.
} Row;

typedef struct Tally {
    const TableView *view;
    Type partition, type;
    Map rows;
    Arena *arena;
} Tally;

const StatisticsFile *partition_stats_of(const Metadata *metadata, int64_t snapshot_id)
{
    for (size_t i = 0; i < metadata->partition_statistics.count; i++) {
        if (metadata->partition_statistics.items[i].snapshot_id == snapshot_id)
            return &metadata->partition_statistics.items[i];
    }
    return NULL;
}

bool partition_stats_are_ours(const StatisticsFile *file)
{
    return strstr(file->path, FOLDER);
}

static int by_id(const void *left, const void *right)
{
    const int32_t a = ((const Field *)left)->id, b = ((const Field *)right)->id;
    return (a > b) - (a < b);
}

// Every field that any spec has had, under its newest name. One whose type is lost is left out.
static Type unified_type(const Metadata *metadata, Arena *arena)
{
    VEC(Field) fields = {0};
    for (size_t i = metadata->specs.count; i-- > 0;) {
        const PartitionSpec *spec = metadata->specs.items[i];
        const Type own = metadata_partition_type(metadata, spec, arena);
        for (size_t j = 0; j < own.field_count; j++) {
            const Type so_far = {TYPE_STRUCT, .fields = fields.items, .field_count = fields.count};
            if (spec->fields.items[j].transform.kind != TRANSFORM_VOID &&
                own.fields[j].type.kind != TYPE_UNKNOWN && !type_find(&so_far, own.fields[j].id))
                VEC_PUSH(arena, fields, own.fields[j]);
        }
    }
    VEC_SORT(fields, by_id);
    return (Type){TYPE_STRUCT, .fields = fields.items, .field_count = fields.count};
}

bool partition_stats_apply(const Metadata *metadata)
{
    SCOPED(arena_release) Arena scratch = {0};
    return unified_type(metadata, &scratch).field_count;
}

static Tally tally_new(const TableView *view, Arena *arena)
{
    Tally tally = {.view = view, .partition = unified_type(view->metadata, arena), .arena = arena};
    const bool is_v3 = view->metadata->format_version > 2;
    Field *fields = ARENA_ARRAY(arena, Field, FIRST_COUNT + COUNT_KINDS);
    fields[0] = (Field){.id = 1, .name = "partition", .required = true, .type = tally.partition};
    fields[1] = (Field){.id = 2, .name = "spec_id", .required = true, .type.kind = TYPE_INT};
    for (Count kind = 0; kind < COUNT_KINDS; kind++) {
        fields[FIRST_COUNT + kind] = count_fields[kind];
        fields[FIRST_COUNT + kind].required |= is_v3 && (kind < TOTAL_RECORDS || kind == VECTORS);
    }
    tally.type =
        (Type){TYPE_STRUCT, .fields = fields, .field_count = FIRST_COUNT + VECTORS + is_v3};
    return tally;
}

static Row *row_at(Tally *tally, int32_t spec_id, const Value *partition)
{
    const size_t width = tally->partition.field_count;
    SCOPED(buffer_free) Buffer key = {0};
    buffer_append_le32(&key, (uint32_t)spec_id);
    for (size_t i = 0; i < width; i++)
        value_append_key(&key, partition[i]);
    MapEntry *entry = map_entry(&tally->rows, buffer_bytes(&key), tally->arena);
    if (!entry->value) {
        Value *copy = ARENA_ARRAY(tally->arena, Value, width);
        for (size_t i = 0; i < width; i++)
            copy[i] = value_copy(partition[i], tally->arena);
        Row *row = entry->value = ARENA_NEW(tally->arena, Row);
        *row = (Row){.partition = copy, .width = width, .spec_id = spec_id};
        entry->key = arena_copy(tally->arena, entry->key);
    }
    return entry->value;
}

static void add(int64_t *sum, int64_t count, int sign)
{
    *sum = (int64_t)((uint64_t)*sum + (uint64_t)sign * (uint64_t)count); // Files claim any count.
}

// `by` is the snapshot that added or removed it; NULL if that is no longer known.
static void count_file(Tally *tally, const ContentFile *file, int sign, const Snapshot *by,
                       Value *partition)
{
    const PartitionSpec *spec = metadata_spec(tally->view->metadata, file->spec_id);
    for (size_t i = 0; i < tally->partition.field_count; i++) {
        partition[i] = value_null();
        for (size_t j = 0; spec && j < spec->fields.count; j++) {
            if (spec->fields.items[j].field_id == tally->partition.fields[i].id)
                partition[i] = file->partition[j];
        }
    }
    int64_t *counts = row_at(tally, file->spec_id, partition)->counts;
    const Count records = file->content == CONTENT_DATA               ? DATA_RECORDS
                          : file->content == CONTENT_POSITION_DELETES ? POSITION_RECORDS
                                                                      : EQUALITY_RECORDS;
    add(&counts[records], file->record_count, sign);
    counts[file->format == FORMAT_PUFFIN ? VECTORS : records + 1] += sign;
    if (file->content == CONTENT_DATA)
        add(&counts[DATA_SIZE], file->size, sign);
    if (by && by->timestamp_ms >= counts[UPDATED_MS]) {
        counts[UPDATED_MS] = by->timestamp_ms;
        counts[UPDATED_BY] = by->id;
    }
}

static void count_files(Tally *tally, FileList files, int sign, const Snapshot *by)
{
    SCOPED(arena_release) Arena scratch = {0};
    Value *partition = ARENA_ARRAY(&scratch, Value, tally->partition.field_count);
    for (size_t i = 0; i < files.count; i++) {
        const ContentFile *file = files.items[i];
        count_file(tally, file, sign,
                   by ? by : metadata_snapshot(tally->view->metadata, file->snapshot_id),
                   partition);
    }
}

static Status read_earlier(Tally *tally, const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Store *store = tally->view->storage.store;
    const Projection projection = {.type = &tally->type};
    ObjectInfo info;
    const ParquetFile *file;
    ParquetReader *reader;
    TRY(store_stat(store, location, &scratch, &info, err));
    TRY(parquet_open(store, location, info.size, &scratch, &file, err));
    TRY(parquet_reader_open(store, file, &projection, &scratch, &reader, err));
    Column *batch = column_in(&scratch, &tally->type);
    Value *partition = ARENA_ARRAY(&scratch, Value, tally->partition.field_count);
    for (size_t count = 1; count; column_clear(batch)) {
        TRY(parquet_read(reader, BATCH_ROWS, batch, &count, err));
        for (size_t slot = 0; slot < count; slot++) {
            for (size_t i = 0; i < tally->partition.field_count; i++)
                partition[i] = column_get(&batch->children[0].children[i], slot);
            Row *row =
                row_at(tally, (int32_t)column_get(&batch->children[1], slot).integer, partition);
            for (size_t i = FIRST_COUNT; i < tally->type.field_count; i++) {
                const Value value = column_get(&batch->children[i], slot);
                row->counts[i - FIRST_COUNT] = value.kind == VALUE_NULL ? 0 : value.integer;
            }
        }
    }
    return OK;
}

// Statistics are only a hint, but a wrong one would be handed on for good. So the sums must be
// those of the live files.
static Status check_sums(const Tally *tally, Error *err)
{
    int64_t sums[COUNT_KINDS] = {0};
    bool is_sound = true;
    for (size_t i = 0; i < tally->rows.entries.count; i++) {
        const Row *row = tally->rows.entries.items[i].value;
        for (Count kind = 0; kind < COUNT_KINDS; kind++) {
            add(&sums[kind], row->counts[kind], 1);
            is_sound &= row->counts[kind] >= 0 || kind == UPDATED_BY;
        }
    }
    const FileTotals *totals = &tally->view->files->totals;
    if (!is_sound || sums[DATA_RECORDS] != totals->records ||
        sums[DATA_FILES] != totals->data_files ||
        sums[POSITION_RECORDS] != totals->position_deletes ||
        sums[EQUALITY_RECORDS] != totals->equality_deletes)
        return FAIL(err, ERR_CORRUPT, "the earlier statistics do not add up to the live files");
    return OK;
}

// ERR_NOT_FOUND, with no message, if no near ancestor has a file of ours.
static Status count_by_difference(Tally *tally, const atomic_bool *cancel, Error *err)
{
    const Metadata *metadata = tally->view->metadata;
    const Snapshot *chain[STEPS_MAX + 1] = {tally->view->snapshot};
    const StatisticsFile *earlier = NULL;
    size_t steps = 0;
    *err->message = '\0';
    while (!earlier || !partition_stats_are_ours(earlier)) {
        const Snapshot *parent = metadata_snapshot(metadata, chain[steps]->parent_id);
        if (!parent || steps == STEPS_MAX)
            return ERR_NOT_FOUND;
        chain[++steps] = parent;
        earlier = partition_stats_of(metadata, parent->id);
    }
    TRY(read_earlier(tally, earlier->path, err));
    for (; steps > 0; steps--) {
        SCOPED(arena_release) Arena scratch = {0};
        FileList added, removed;
        if (cancel && atomic_load(cancel))
            return FAIL(err, ERR_CANCELLED, "the job was stopped");
        TRY(fileset_diff(tally->view->storage.store, metadata, chain[steps], chain[steps - 1],
                         &scratch, &added, &removed, err));
        count_files(tally, added, 1, chain[steps - 1]);
        count_files(tally, removed, -1, chain[steps - 1]);
    }
    return check_sums(tally, err);
}

static int by_partition(const void *left, const void *right)
{
    const Row *a = *(const Row *const *)left, *b = *(const Row *const *)right;
    for (size_t i = 0; i < a->width; i++) {
        const int order = value_compare(a->partition[i], b->partition[i]);
        if (order)
            return order;
    }
    return (a->spec_id > b->spec_id) - (a->spec_id < b->spec_id);
}

static void append_row(const Tally *tally, const Row *row, Column *batch)
{
    const int64_t *counts = row->counts;
    for (size_t i = 0; i < row->width; i++)
        column_append(&batch->children[0].children[i], row->partition[i]);
    column_end_slot(&batch->children[0]);
    column_append(&batch->children[1], value_integer(row->spec_id));
    // An equality delete of another spec may reach this partition too.
    const bool is_exact = !counts[POSITION_FILES] && !tally->view->files->totals.equality_deletes;
    for (Count kind = 0; FIRST_COUNT + kind < tally->type.field_count; kind++) {
        Value value = value_integer(counts[kind]);
        if (kind == TOTAL_RECORDS)
            value.integer = MAX(MAX(counts[DATA_RECORDS], 0) - MAX(counts[POSITION_RECORDS], 0), 0);
        if ((kind == TOTAL_RECORDS && !is_exact) ||
            ((kind == UPDATED_MS || kind == UPDATED_BY) && !counts[UPDATED_MS]))
            value = value_null();
        column_append(&batch->children[FIRST_COUNT + kind], value);
    }
    column_end_slot(batch);
}

static Status write_file(const Output *output, const Tally *tally, PartitionStats *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    VEC(const Row *) rows = {0};
    for (size_t i = 0; i < tally->rows.entries.count; i++) {
        const Row *row = tally->rows.entries.items[i].value;
        if (row->counts[DATA_FILES] || row->counts[POSITION_FILES] || row->counts[EQUALITY_FILES] ||
            row->counts[VECTORS])
            VEC_PUSH(&scratch, rows, row);
    }
    VEC_SORT(rows, by_partition);

    const ParquetOptions options = {.codec = CODEC_ZSTD, .level = CODEC_DEFAULT_LEVEL};
    ParquetWriter *writer;
    ParquetSummary summary;
    TRY(output->claim(output->context, out->location, err));
    TRY(parquet_writer_open(output->store, out->location, &tally->type, &options, &scratch, &writer,
                            err));
    Column *batch = column_in(&scratch, &tally->type);
    for (size_t next = 0; next < rows.count; column_clear(batch)) {
        while (next < rows.count && batch->count < BATCH_ROWS)
            append_row(tally, rows.items[next++], batch);
        TRY(parquet_write(writer, batch, err));
    }
    TRY(parquet_writer_finish(writer, &summary, err));
    out->size = summary.size;
    out->partitions = summary.row_count;
    return OK;
}

Status partition_stats_write(const Output *output, const TableView *view, const atomic_bool *cancel,
                             Arena *arena, PartitionStats *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Tally tally = tally_new(view, &scratch);
    const Status status = count_by_difference(&tally, cancel, err);
    if (status == ERR_CANCELLED)
        return status;
    if (status != OK) {
        if (*err->message)
            log_info("counting the partitions of %s afresh: %s", view->metadata->location,
                     err->message);
        tally.rows = (Map){0};
        count_files(&tally, fileset_data_files(view->files, &scratch), 1, NULL);
        count_files(&tally, fileset_delete_files(view->files, &scratch), 1, NULL);
    }
    *out = (PartitionStats){.location = arena_printf(arena, "%s" FOLDER "partitions-%s.parquet",
                                                     view->metadata->location, random_uuid(arena)),
                            .by_difference = status == OK};
    return write_file(output, &tally, out, err);
}
