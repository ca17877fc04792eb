#include "storage/scan/file_scan.h"

#include <inttypes.h>

const char *file_scan_obstacle(const ContentFile *file)
{
    if (file->key_metadata.size)
        return "it is encrypted";
    if (file->format == FORMAT_ORC)
        return "it is an ORC file";
    return NULL;
}

Type type_with_lineage(const Type *type, Arena *arena)
{
    static const Field lineage[] = {
        {.id = FIELD_ID_ROW_ID, .name = "_row_id", .type.kind = TYPE_LONG},
        {.id = FIELD_ID_LAST_UPDATED,
         .name = "_last_updated_sequence_number",
         .type.kind = TYPE_LONG},
    };
    return type_with_fields(type, lineage, COUNT_OF(lineage), arena);
}

static Status open_footer(const TableView *view, const ContentFile *file, Bytes key, Arena *arena,
                          const ParquetFile **out, Error *err)
{
    *out = cache_get(view->storage.cache, key, arena);
    if (*out)
        return OK;
    TRY(parquet_open(view->storage.store, file->path, file->size, arena, out, err));
    cache_put_briefly(view->storage.cache, key, *out, FILE_CACHE_IDLE_MS);
    return OK;
}

static void add_constants(const TableView *view, const ContentFile *file, Arena *arena,
                          Projection *projection)
{
    const PartitionSpec *spec = metadata_spec(view->metadata, file->spec_id);
    VEC(FieldConstant) constants = {0};
    for (size_t i = 0; spec && i < spec->fields.count; i++) {
        const PartitionField *field = &spec->fields.items[i];
        if (field->transform.kind == TRANSFORM_IDENTITY)
            VEC_PUSH(arena, constants, (FieldConstant){field->source_id, file->partition[i]});
    }
    projection->constants = constants.items;
    projection->constant_count = constants.count;
}

// The columns of a position delete file have fixed names, whatever the table's mapping says.
static const NameMapping *position_delete_mapping(void)
{
    static const char *names[] = {"file_path", "pos"};
    static const MappedField fields[] = {
        {.names = {&names[0], 1, 1}, .field_id = FIELD_ID_DELETE_FILE_PATH},
        {.names = {&names[1], 1, 1}, .field_id = FIELD_ID_DELETE_POSITION},
    };
    static const NameMapping mapping = {fields, COUNT_OF(fields)};
    return &mapping;
}

Status file_scan_open(const TableView *view, const ContentFile *file, const Type *type,
                      Arena *arena, FileScan *out, Error *err)
{
    if (file_scan_obstacle(file))
        return FAIL(err, ERR_UNSUPPORTED, "%s cannot be read: %s", file->path,
                    file_scan_obstacle(file));
    *out = (FileScan){.file = file};
    Projection *projection = ARENA_NEW(arena, Projection);
    projection->type = type;
    projection->mapping =
        file->content == CONTENT_POSITION_DELETES ? position_delete_mapping() : view->mapping;
    add_constants(view, file, arena, projection);
    if (file->format == FORMAT_AVRO) {
        const AvroFile avro = {file->path, file->size, file->record_count};
        return avro_rows_open(view->storage.store, avro, projection, arena, &out->avro, err);
    }

    const Bytes key = bytes_of(arena_printf(arena, "parquet %s %" PRId64 " %s",
                                            view->metadata->uuid, file->size, file->path));
    TRY(open_footer(view, file, key, arena, &out->parquet, err));
    if (parquet_row_count(out->parquet) != file->record_count)
        return FAIL(err, ERR_CORRUPT, "%s holds %" PRId64 " rows, but its manifest says %" PRId64,
                    file->path, parquet_row_count(out->parquet), file->record_count);
    TRY(parquet_reader_open(view->storage.store, out->parquet, projection, arena, &out->reader,
                            err));
    parquet_use_cache(out->reader, (ParquetCache){view->storage.cache, key, FILE_CACHE_IDLE_MS});
    return OK;
}

Status file_scan_seek(FileScan *scan, int64_t position, Error *err)
{
    scan->position = position;
    return scan->parquet ? parquet_seek(scan->reader, position, err)
                         : avro_rows_seek(scan->avro, position, err);
}

// Gives the nulls among the last `count` slots the values first, first + step, and so on.
static void inherit(Column *column, size_t count, int64_t first, uint64_t step)
{
    uint64_t *values = (uint64_t *)(void *)column->values.data;
    const size_t start = column->count - count;
    for (size_t i = 0; i < count && column->null_count; i++) {
        if (!column_is_null(column, start + i))
            continue;
        values[start + i] = (uint64_t)first + i * step;
        column->valid.data[start + i] = 1;
        column->null_count--;
    }
    if (!column->null_count)
        column->valid.size = 0;
}

Status file_scan_read(FileScan *scan, size_t max_rows, Column *batch, size_t *out_rows, Error *err)
{
    TRY(scan->parquet ? parquet_read(scan->reader, max_rows, batch, out_rows, err)
                      : avro_rows_read(scan->avro, max_rows, batch, out_rows, err));
    const ContentFile *file = scan->file;
    for (size_t i = 0; i < batch->type->field_count; i++) {
        const int32_t id = batch->type->fields[i].id;
        if (id == FIELD_ID_ROW_ID && file->first_row_id >= 0)
            inherit(&batch->children[i], *out_rows, file->first_row_id + scan->position, 1);
        else if (id == FIELD_ID_LAST_UPDATED)
            inherit(&batch->children[i], *out_rows, file->sequence_number, 0);
    }
    scan->position += (int64_t)*out_rows;
    return OK;
}
