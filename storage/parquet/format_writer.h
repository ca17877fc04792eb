// Appends the structures of format.h as Thrift.
#pragma once
#include "base/compress.h"
#include "storage/parquet/writer_schema.h"

void format_append_page_header(Buffer *out, const PageHeader *header); // Version 1 or dictionary.
void format_append_offset_index(Buffer *out, const OffsetIndex *index);
// FileMetaData. Every leaf's statistics are declared to be in its type's order.
void format_append_footer(Buffer *out, const WriterSchema *schema, const RowGroup *groups,
                          size_t group_count);

// The compression that stands for `codec` in a file; false when there is none.
bool format_compression(Codec codec, Compression *out);
