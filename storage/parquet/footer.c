#include "storage/parquet/footer.h"

#include "base/shared.h"
#include "storage/parquet/footer_schema.h"

#include <assert.h>
#include <inttypes.h>

#define ENCRYPTED_MAGIC "PARE"
#define TRAILER_SIZE 8 // The footer's length, then the magic.
#define FILE_SIZE_MIN (PARQUET_MAGIC_SIZE + TRAILER_SIZE)

// How much of a file's end to read in the hope that it holds the whole footer.
#define LOCAL_TAIL_SIZE ((int64_t)8 << 10)
#define REMOTE_TAIL_SIZE ((int64_t)128 << 10)

// The least that these take in a footer: two bytes for each required field, and the struct's end.
#define CHUNK_SIZE_MIN 13
#define GROUP_SIZE_MIN 5
#define ENCODING_COUNT_SIZE_MIN 7

// Room for a list of structs, or NULL with *out_count 0 once the reader has failed.
static void *start_list(ThriftReader *in, size_t item_size_min, size_t item_size, Arena *arena,
                        size_t *out_count)
{
    const size_t count = thrift_read_list(in, THRIFT_STRUCT, item_size_min);
    if (in->status == OK)
        in->status = arena_check(arena, count, item_size, in->err);
    *out_count = in->status == OK ? count : 0;
    return *out_count ? arena_alloc(arena, count, item_size) : NULL;
}

static void read_bound(ThriftReader *in, Arena *arena, StatisticsBound *out)
{
    out->present = true;
    out->value = arena_copy(arena, thrift_read_binary(in));
}

static void read_statistics(ThriftReader *in, Arena *arena, ChunkStatistics *out)
{
    static const ThriftShape shape = {"Statistics",
                                      0,
                                      {[1] = THRIFT_BINARY,
                                       [2] = THRIFT_BINARY,
                                       [3] = THRIFT_I64,
                                       [5] = THRIFT_BINARY,
                                       [6] = THRIFT_BINARY,
                                       [7] = THRIFT_BOOL,
                                       [8] = THRIFT_BOOL,
                                       [9] = THRIFT_I64}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            read_bound(in, arena, &out->legacy_max);
            break;
        case 2:
            read_bound(in, arena, &out->legacy_min);
            break;
        case 3:
            out->null_count = thrift_read_i64(in);
            break;
        case 5:
            read_bound(in, arena, &out->max);
            break;
        case 6:
            read_bound(in, arena, &out->min);
            break;
        case 7:
            out->max.has_exact = true;
            out->max.exact = field.truth;
            break;
        case 8:
            out->min.has_exact = true;
            out->min.exact = field.truth;
            break;
        default:
            out->nan_count = thrift_read_i64(in);
        }
    }
}

static uint32_t read_encodings(ThriftReader *in)
{
    uint32_t encodings = 0;
    for (size_t left = thrift_read_list(in, THRIFT_I32, 1); left; left--) {
        const uint32_t encoding = (uint32_t)thrift_read_i32(in);
        encodings |= UINT32_C(1) << MIN(encoding, 31);
    }
    return encodings;
}

static void read_encoding_counts(ThriftReader *in, Arena *arena, ColumnChunk *chunk)
{
    static const ThriftShape shape = {"PageEncodingStats",
                                      THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3),
                                      {[1] = THRIFT_I32, [2] = THRIFT_I32, [3] = THRIFT_I32}};
    size_t count;
    PageEncodingCount *items =
        start_list(in, ENCODING_COUNT_SIZE_MIN, sizeof *items, arena, &count);
    for (size_t i = 0; i < count; i++) {
        for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
            if (field.id == 1)
                items[i].page_type = (PageType)thrift_read_i32(in);
            else if (field.id == 2)
                items[i].encoding = (Encoding)thrift_read_i32(in);
            else
                items[i].count = thrift_read_i32(in);
        }
    }
    chunk->encoding_counts.items = items;
    chunk->encoding_counts.count = chunk->encoding_counts.capacity = count;
}

static void read_chunk_metadata(ThriftReader *in, Arena *arena, ColumnChunk *out)
{
    static const ThriftShape shape = {"ColumnMetaData",
                                      THRIFT_ID(1) | THRIFT_ID(4) | THRIFT_ID(5) | THRIFT_ID(6) |
                                          THRIFT_ID(7) | THRIFT_ID(9),
                                      {[1] = THRIFT_I32,
                                       [2] = THRIFT_LIST,
                                       [4] = THRIFT_I32,
                                       [5] = THRIFT_I64,
                                       [6] = THRIFT_I64,
                                       [7] = THRIFT_I64,
                                       [9] = THRIFT_I64,
                                       [11] = THRIFT_I64,
                                       [12] = THRIFT_STRUCT,
                                       [13] = THRIFT_LIST,
                                       [14] = THRIFT_I64,
                                       [15] = THRIFT_I32}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            out->physical = (PhysicalType)thrift_read_i32(in);
            break;
        case 2:
            out->encodings = read_encodings(in);
            break;
        case 4:
            out->compression = (Compression)thrift_read_i32(in);
            break;
        case 5:
            out->value_count = thrift_read_i64(in);
            break;
        case 6:
            out->uncompressed_size = thrift_read_i64(in);
            break;
        case 7:
            out->compressed_size = thrift_read_i64(in);
            break;
        case 9:
            out->data_page_offset = thrift_read_i64(in);
            break;
        case 11:
            out->dictionary_page_offset = thrift_read_i64(in);
            break;
        case 12:
            read_statistics(in, arena, &out->statistics);
            break;
        case 13:
            read_encoding_counts(in, arena, out);
            break;
        case 14:
            out->bloom_filter.offset = thrift_read_i64(in);
            break;
        default:
            out->bloom_filter.size = thrift_read_i32(in);
        }
    }
}

static void read_chunk(ThriftReader *in, Arena *arena, ColumnChunk *out)
{
    static const ThriftShape shape = {"ColumnChunk",
                                      THRIFT_ID(3),
                                      {[1] = THRIFT_BINARY,
                                       [3] = THRIFT_STRUCT,
                                       [4] = THRIFT_I64,
                                       [5] = THRIFT_I32,
                                       [6] = THRIFT_I64,
                                       [7] = THRIFT_I32,
                                       [8] = THRIFT_STRUCT}};
    out->statistics.null_count = out->statistics.nan_count = -1;
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            if (thrift_read_binary(in).size)
                THRIFT_FAIL(in, ERR_UNSUPPORTED, "its columns are stored in other files");
            break;
        case 3:
            read_chunk_metadata(in, arena, out);
            break;
        case 4:
            out->offset_index.offset = thrift_read_i64(in);
            break;
        case 5:
            out->offset_index.size = thrift_read_i32(in);
            break;
        case 6:
            out->column_index.offset = thrift_read_i64(in);
            break;
        case 7:
            out->column_index.size = thrift_read_i32(in);
            break;
        default:
            THRIFT_FAIL(in, ERR_UNSUPPORTED, "the file is encrypted");
        }
    }
}

static void read_group(ThriftReader *in, Arena *arena, RowGroup *out)
{
    static const ThriftShape shape = {
        "RowGroup", THRIFT_ID(1) | THRIFT_ID(3), {[1] = THRIFT_LIST, [3] = THRIFT_I64}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        if (field.id == 3) {
            out->row_count = thrift_read_i64(in);
            continue;
        }
        out->chunks = start_list(in, CHUNK_SIZE_MIN, sizeof(ColumnChunk), arena, &out->chunk_count);
        for (size_t i = 0; i < out->chunk_count; i++)
            read_chunk(in, arena, &out->chunks[i]);
    }
}

static void read_column_orders(ThriftReader *in, ParquetFile *file)
{
    static const ThriftShape shape = {
        "ColumnOrder",
        0,
        {[ORDER_TYPE_DEFINED] = THRIFT_STRUCT, [ORDER_IEEE_754_TOTAL] = THRIFT_STRUCT}};
    const size_t count = thrift_read_list(in, THRIFT_STRUCT, 1);
    for (size_t i = 0; i < count; i++) {
        const ColumnOrder order = (ColumnOrder)thrift_read_choice(in, &shape);
        if (count == file->leaves.count) // The nodes are ours until the file is handed on.
            ((SchemaNode *)file->leaves.items[i])->order = order;
    }
}

static Status read_file_metadata(Bytes footer, Arena *arena, ParquetFile *file, Error *err)
{
    static const ThriftShape shape = {"FileMetaData",
                                      THRIFT_ID(2) | THRIFT_ID(3) | THRIFT_ID(4),
                                      {[2] = THRIFT_LIST,
                                       [3] = THRIFT_I64,
                                       [4] = THRIFT_LIST,
                                       [6] = THRIFT_BINARY,
                                       [7] = THRIFT_LIST,
                                       [8] = THRIFT_STRUCT}};
    ThriftReader in = thrift_over(footer, err);
    for (ThriftField field = {.shape = &shape}; thrift_next(&in, &field);) {
        switch (field.id) {
        case 2:
            footer_read_schema(&in, arena, file);
            break;
        case 3:
            file->row_count = thrift_read_i64(&in);
            break;
        case 4:
            file->groups =
                start_list(&in, GROUP_SIZE_MIN, sizeof(RowGroup), arena, &file->group_count);
            for (size_t i = 0; i < file->group_count; i++)
                read_group(&in, arena, &file->groups[i]);
            break;
        case 6:
            file->created_by = arena_string(arena, thrift_read_binary(&in));
            break;
        case 7:
            read_column_orders(&in, file);
            break;
        default:
            THRIFT_FAIL(&in, ERR_UNSUPPORTED, "the file is encrypted");
        }
    }
    return in.status;
}

FileRange parquet_chunk_range(const ColumnChunk *chunk)
{
    if (!chunk->value_count)
        return (FileRange){0};
    const int64_t dictionary = chunk->dictionary_page_offset;
    const bool leads = dictionary > 0 && dictionary < chunk->data_page_offset;
    return (FileRange){leads ? dictionary : chunk->data_page_offset, chunk->compressed_size};
}

static bool lies_before_footer(const ParquetFile *file, FileRange range)
{
    return range.size == 0 || (range.size > 0 && range.offset >= PARQUET_MAGIC_SIZE &&
                               range.size <= file->footer_offset - range.offset);
}

static Status check_chunk(const ParquetFile *file, const SchemaNode *leaf, int64_t row_count,
                          ColumnChunk *chunk, Error *err)
{
    if (chunk->physical != leaf->element.physical)
        return FAIL(err, ERR_CORRUPT, "its type is not the schema's");
    if (chunk->value_count < row_count || (chunk->value_count > row_count && !leaf->max_repetition))
        return FAIL(err, ERR_CORRUPT, "it has %" PRId64 " values for %" PRId64 " rows",
                    chunk->value_count, row_count);
    if (chunk->uncompressed_size < 0 || chunk->compressed_size < (chunk->value_count > 0) ||
        !lies_before_footer(file, parquet_chunk_range(chunk)))
        return FAIL(err, ERR_CORRUPT, "its pages lie outside the file");

    // A tool that copies chunks may leave these behind, and the rows can be read without them.
    FileRange *extras[] = {&chunk->offset_index, &chunk->column_index, &chunk->bloom_filter};
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (!lies_before_footer(file, *extras[i]))
            *extras[i] = (FileRange){0};
    return OK;
}

static Status check_group(const ParquetFile *file, Arena *arena, RowGroup *group, Error *err)
{
    if (group->chunk_count != file->leaves.count)
        return FAIL(err, ERR_CORRUPT, "it has %zu columns, and the schema %zu", group->chunk_count,
                    file->leaves.count);
    for (size_t i = 0; i < group->chunk_count; i++) {
        const SchemaNode *leaf = file->leaves.items[i];
        TRY_WITH(check_chunk(file, leaf, group->row_count, &group->chunks[i], err), err,
                 "column %s", schema_node_path(leaf, arena));
        group->compressed_size += parquet_chunk_range(&group->chunks[i]).size;
    }
    return OK;
}

static Status check_groups(ParquetFile *file, Arena *arena, Error *err)
{
    int64_t rows = 0;
    for (size_t i = 0; i < file->group_count; i++) {
        RowGroup *group = &file->groups[i];
        group->first_row = rows;
        if (group->row_count < 0 || __builtin_add_overflow(rows, group->row_count, &rows))
            return FAIL(err, ERR_CORRUPT, "row group %zu has an impossible row count", i);
        TRY_WITH(check_group(file, arena, group, err), err, "row group %zu", i);
    }
    if (file->row_count != rows && file->row_count != 0) // Early Rust writers left it 0.
        return FAIL(err, ERR_CORRUPT, "it claims %" PRId64 " rows, and its row groups %" PRId64,
                    file->row_count, rows);
    file->row_count = rows;
    return OK;
}

static Status parse_trailer(const uint8_t *trailer, int64_t file_size, size_t *out_size, Error *err)
{
    if (memcmp(trailer + 4, ENCRYPTED_MAGIC, PARQUET_MAGIC_SIZE) == 0)
        return FAIL(err, ERR_UNSUPPORTED, "the file is encrypted");
    if (memcmp(trailer + 4, PARQUET_MAGIC, PARQUET_MAGIC_SIZE) != 0)
        return FAIL(err, ERR_CORRUPT, "not a Parquet file, or cut short: it does not end in PAR1");
    *out_size = load_le32(trailer);
    if ((int64_t)*out_size > file_size - FILE_SIZE_MIN)
        return FAIL(err, ERR_CORRUPT, "its footer claims %zu bytes, more than the file", *out_size);
    if (*out_size > PARQUET_FOOTER_SIZE_MAX)
        return FAIL(err, ERR_TOO_LARGE, "its footer takes %zu bytes, and the limit is %zu",
                    *out_size, PARQUET_FOOTER_SIZE_MAX);
    return OK;
}

static Status fetch_footer(StoreReader *reader, int64_t file_size, Arena *arena, Bytes *out,
                           Error *err)
{
    if (file_size < FILE_SIZE_MIN)
        return FAIL(err, ERR_CORRUPT, "%" PRId64 " bytes are too few for a Parquet file",
                    file_size);
    const int64_t guess = store_reader_is_remote(reader) ? REMOTE_TAIL_SIZE : LOCAL_TAIL_SIZE;
    const size_t tail_size = (size_t)MIN(file_size, guess);
    uint8_t *tail = arena_alloc(arena, tail_size, 1);
    TRY(store_read(reader, file_size - (int64_t)tail_size, tail_size, tail, err));

    size_t size;
    const size_t held = tail_size - TRAILER_SIZE;
    TRY(parse_trailer(tail + held, file_size, &size, err));
    if (size <= held) {
        *out = bytes_at(tail + held - size, size);
        return OK;
    }
    TRY(arena_check(arena, size, 1, err));
    uint8_t *footer = arena_alloc(arena, size, 1);
    memcpy(footer + size - held, tail, held);
    *out = bytes_at(footer, size);
    return store_read(reader, file_size - TRAILER_SIZE - (int64_t)size, size - held, footer, err);
}

static Status load_footer(StoreReader *reader, Arena *scratch, ParquetFile *file, Error *err)
{
    Bytes footer;
    TRY(fetch_footer(reader, file->size, scratch, &footer, err));
    file->footer_offset = file->size - TRAILER_SIZE - (int64_t)footer.size;
    TRY_WITH(read_file_metadata(footer, shared_arena(file), file, err), err, "footer");
    return check_groups(file, scratch, err);
}

Status parquet_open(Store *store, const char *location, int64_t size, Arena *arena,
                    const ParquetFile **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(arena->budget);
    StoreReader *reader;
    TRY(store_reader_open(store, location, &scratch, &reader, err));

    ParquetFile *file = SHARED_IN(arena, ParquetFile);
    shared_arena(file)->budget = arena->budget;
    file->location = arena_strdup(shared_arena(file), location);
    file->size = size;
    file->created_by = "";
    TRY_WITH(load_footer(reader, &scratch, file, err), err, "%s", location);
    *out = file;
    return OK;
}

int64_t parquet_row_count(const ParquetFile *file)
{
    return file->row_count;
}

size_t parquet_group_count(const ParquetFile *file)
{
    return file->group_count;
}

ParquetGroup parquet_group(const ParquetFile *file, size_t index)
{
    assert(index < file->group_count);
    const RowGroup *group = &file->groups[index];
    return (ParquetGroup){group->first_row, group->row_count, group->compressed_size};
}
