// The Thrift structures that describe pages: their headers, and the offset index.
#include "storage/parquet/footer.h"
#include "storage/parquet/thrift_reader.h"

#define LOCATION_SIZE_MIN 7

static void read_data_header(ThriftReader *in, PageHeader *out)
{
    static const ThriftShape shape = {
        "DataPageHeader",
        THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3) | THRIFT_ID(4),
        {[1] = THRIFT_I32, [2] = THRIFT_I32, [3] = THRIFT_I32, [4] = THRIFT_I32}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        const int32_t value = thrift_read_i32(in);
        if (field.id == 1)
            out->value_count = value;
        else if (field.id == 2)
            out->encoding = (Encoding)value;
        else if (field.id == 3)
            out->definition_encoding = (Encoding)value;
        else
            out->repetition_encoding = (Encoding)value;
    }
}

static void read_dictionary_header(ThriftReader *in, PageHeader *out)
{
    static const ThriftShape shape = {
        "DictionaryPageHeader", THRIFT_ID(1) | THRIFT_ID(2), {[1] = THRIFT_I32, [2] = THRIFT_I32}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        if (field.id == 1)
            out->value_count = thrift_read_i32(in);
        else
            out->encoding = (Encoding)thrift_read_i32(in);
    }
}

static void read_data_header_v2(ThriftReader *in, PageHeader *out)
{
    static const ThriftShape shape = {"DataPageHeaderV2",
                                      THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3) | THRIFT_ID(4) |
                                          THRIFT_ID(5) | THRIFT_ID(6),
                                      {[1] = THRIFT_I32,
                                       [2] = THRIFT_I32,
                                       [3] = THRIFT_I32,
                                       [4] = THRIFT_I32,
                                       [5] = THRIFT_I32,
                                       [6] = THRIFT_I32,
                                       [7] = THRIFT_BOOL}};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            out->value_count = thrift_read_i32(in);
            break;
        case 2:
            out->null_count = thrift_read_i32(in);
            break;
        case 3:
            out->row_count = thrift_read_i32(in);
            break;
        case 4:
            out->encoding = (Encoding)thrift_read_i32(in);
            break;
        case 5:
            out->definition_size = thrift_read_i32(in);
            break;
        case 6:
            out->repetition_size = thrift_read_i32(in);
            break;
        default:
            out->is_compressed = field.truth;
        }
    }
}

// The field of PageHeader that holds the details of this type of page, or 0.
static int details_field(PageType type)
{
    return type == PAGE_DATA ? 5 : type == PAGE_DICTIONARY ? 7 : type == PAGE_DATA_V2 ? 8 : 0;
}

static void read_details(ThriftReader *in, int field_id, PageHeader *out)
{
    if (field_id != details_field(out->type))
        thrift_skip(in, THRIFT_STRUCT);
    else if (out->type == PAGE_DATA)
        read_data_header(in, out);
    else if (out->type == PAGE_DICTIONARY)
        read_dictionary_header(in, out);
    else
        read_data_header_v2(in, out);
}

static void read_page_header(ThriftReader *in, PageHeader *out)
{
    static const ThriftShape shape = {"PageHeader",
                                      THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3),
                                      {[1] = THRIFT_I32,
                                       [2] = THRIFT_I32,
                                       [3] = THRIFT_I32,
                                       [4] = THRIFT_I32,
                                       [5] = THRIFT_STRUCT,
                                       [7] = THRIFT_STRUCT,
                                       [8] = THRIFT_STRUCT}};
    *out = (PageHeader){.is_compressed = true};
    ThriftField field = {.shape = &shape};
    while (thrift_next(in, &field)) {
        switch (field.id) {
        case 1:
            out->type = (PageType)thrift_read_i32(in);
            break;
        case 2:
            out->uncompressed_size = thrift_read_i32(in);
            break;
        case 3:
            out->compressed_size = thrift_read_i32(in);
            break;
        case 4:
            out->has_crc = true;
            out->crc = (uint32_t)thrift_read_i32(in);
            break;
        default:
            read_details(in, field.id, out);
        }
    }
    const int details = details_field(out->type);
    if (details && !(field.seen & THRIFT_ID(details)))
        THRIFT_FAIL(in, ERR_CORRUPT, "a page lacks the header of its type");
}

Status parquet_parse_page_header(Bytes bytes, PageHeader *out, size_t *out_size, Error *err)
{
    ThriftReader in = thrift_over(bytes, err);
    read_page_header(&in, out);
    *out_size = 0;
    if (in.status != OK)
        return in.ran_out ? OK : in.status;

    if ((out->uncompressed_size | out->compressed_size | out->value_count | out->null_count |
         out->row_count | out->definition_size | out->repetition_size) < 0)
        return FAIL(err, ERR_CORRUPT, "a page header has a negative count or size");
    if ((int64_t)out->definition_size + out->repetition_size >
        MIN(out->compressed_size, out->uncompressed_size))
        return FAIL(err, ERR_CORRUPT, "a page's levels are larger than the page");
    *out_size = in.in.offset;
    return OK;
}

static PageLocation read_location(ThriftReader *in)
{
    static const ThriftShape shape = {"PageLocation",
                                      THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3),
                                      {[1] = THRIFT_I64, [2] = THRIFT_I32, [3] = THRIFT_I64}};
    PageLocation page = {0};
    for (ThriftField field = {.shape = &shape}; thrift_next(in, &field);) {
        if (field.id == 1)
            page.offset = thrift_read_i64(in);
        else if (field.id == 2)
            page.size = thrift_read_i32(in);
        else
            page.first_row = thrift_read_i64(in);
    }
    return page;
}

static Status check_locations(const OffsetIndex *index, FileRange chunk, int64_t row_count,
                              Error *err)
{
    if (row_count && (!index->page_count || index->pages[0].first_row != 0))
        return FAIL(err, ERR_CORRUPT, "the offset index does not start at the first row");
    int64_t offset = chunk.offset, row = 0;
    for (size_t i = 0; i < index->page_count; i++) {
        const PageLocation *page = &index->pages[i];
        if (page->offset < offset || page->size <= 0 ||
            page->size > chunk.offset + chunk.size - page->offset || page->first_row < row ||
            page->first_row > row_count)
            return FAIL(err, ERR_CORRUPT, "the offset index misplaces page %zu", i);
        offset = page->offset + page->size;
        row = page->first_row;
    }
    return OK;
}

Status parquet_parse_offset_index(Bytes bytes, const ColumnChunk *chunk, int64_t row_count,
                                  Arena *arena, OffsetIndex *out, Error *err)
{
    static const ThriftShape shape = {"OffsetIndex", THRIFT_ID(1), {[1] = THRIFT_LIST}};
    ThriftReader in = thrift_over(bytes, err);
    *out = (OffsetIndex){0};
    for (ThriftField field = {.shape = &shape}; thrift_next(&in, &field);) {
        out->page_count = thrift_read_list(&in, THRIFT_STRUCT, LOCATION_SIZE_MIN);
        TRY(arena_check(arena, out->page_count, sizeof(PageLocation), err));
        out->pages = ARENA_ARRAY(arena, PageLocation, out->page_count);
        for (size_t i = 0; i < out->page_count; i++)
            out->pages[i] = read_location(&in);
    }
    TRY_WITH(in.status, err, "offset index");
    return check_locations(out, parquet_chunk_range(chunk), row_count, err);
}
