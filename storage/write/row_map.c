#include "storage/write/row_map.h"

#include "base/random.h"
#include "storage/avro/binary.h"

#include <inttypes.h>
#include <xxhash.h>

#define HEADER "FZRM\1\0\0\0"
#define HEADER_SIZE 8
#define BLOCK_ROWS (1 << 18)
#define PART_BYTES_MAX ((size_t)1 << 30)
#define ROWS_MAX (INT64_C(1) << 60) // Of a group, so that no sum overflows.

struct RowMapWriter {
    const Output *output;
    Arena *arena;
    StoreWriter *file; // Or NULL, until it is begun.
    int64_t size;
    RowMap map;
    MappedGroup group; // The one being added.
    Buffer block;
    int64_t block_rows, last_ordinal;
};

const char *row_map_in_use(const Metadata *metadata, const Snapshot *snapshot)
{
    return metadata_snapshot(metadata, snapshot->id) &&
                   metadata_snapshot(metadata, snapshot->parent_id)
               ? properties_get(&snapshot->summary, ROW_MAP_KEY)
               : NULL;
}

RowMapWriter *row_map_writer_open(const Output *output, Arena *arena)
{
    RowMapWriter *writer = ARENA_NEW(arena, RowMapWriter);
    writer->output = output;
    writer->arena = arena;
    buffer_tie(&writer->block, arena);
    return writer;
}

static Status begin_file(RowMapWriter *writer, Error *err)
{
    const Output *output = writer->output;
    const char *location = arena_printf(writer->arena, "%s/_frazil/row-maps/%s.rows",
                                        output->metadata->location, random_uuid(writer->arena));
    TRY(output->claim(output->context, location, err));
    TRY(store_writer_open(output->store, location, writer->arena, &writer->file, err));
    writer->map.location = location;
    writer->size = HEADER_SIZE;
    return store_write(writer->file, bytes_at(HEADER, HEADER_SIZE), err);
}

static Status write_part(RowMapWriter *writer, Bytes text, int64_t *out_size, Error *err)
{
    if (!writer->file)
        TRY(begin_file(writer, err));
    SCOPED(buffer_free) Buffer part = {0};
    compress_append(CODEC_ZSTD, 1, text, &part);
    buffer_append_le64(&part, XXH3_64bits(part.data, part.size));
    TRY(store_write(writer->file, buffer_bytes(&part), err));
    *out_size = (int64_t)part.size;
    writer->size += *out_size;
    return OK;
}

static void clear_block(RowMapWriter *writer)
{
    writer->block.size = 0;
    writer->block_rows = writer->last_ordinal = 0;
}

static Status flush_block(RowMapWriter *writer, Error *err)
{
    OrderBlock block = {.rows = writer->block_rows};
    if (!block.rows)
        return OK;
    TRY(write_part(writer, buffer_bytes(&writer->block), &block.size, err));
    block.offset = writer->size - block.size;
    VEC_PUSH(writer->arena, writer->group.order, block);
    clear_block(writer);
    return OK;
}

Status row_map_add_order(RowMapWriter *writer, const int64_t *ordinals, size_t count, Error *err)
{
    for (size_t i = 0; i < count; i++) {
        buffer_append_zigzag(&writer->block, ordinals[i] - writer->last_ordinal);
        writer->last_ordinal = ordinals[i];
        if (++writer->block_rows == BLOCK_ROWS)
            TRY(flush_block(writer, err));
    }
    return OK;
}

static int64_t kept_rows(const MappedFile *input)
{
    return input->record_count - rowset_count_below(input->dropped, input->record_count);
}

static Status check_group(const MappedGroup *group, Error *err)
{
    Int128 in = 0, out = 0, ordered = 0;
    for (size_t i = 0; i < group->inputs.count; i++)
        in += kept_rows(&group->inputs.items[i]);
    for (size_t i = 0; i < group->outputs.count; i++)
        out += group->outputs.items[i].record_count;
    for (size_t i = 0; i < group->order.count; i++)
        ordered += group->order.items[i].rows;
    if (in > ROWS_MAX || in != out || (group->order.count && ordered != out))
        return FAIL(err, ERR_CORRUPT, "the rows of a group in the row map do not add up");
    return OK;
}

Status row_map_add_group(RowMapWriter *writer, const Rewrite *rewrite, Error *err)
{
    TRY(flush_block(writer, err));
    for (size_t i = 0; i < rewrite->inputs.count; i++) {
        const RewriteInput *input = &rewrite->inputs.items[i];
        VEC_PUSH(writer->arena, writer->group.inputs,
                 (MappedFile){input->file->path, input->file->record_count, input->dropped});
    }
    for (size_t i = 0; i < rewrite->outputs.count; i++) {
        const ContentFile *file = &rewrite->outputs.items[i];
        VEC_PUSH(writer->arena, writer->group.outputs,
                 (MappedFile){file->path, file->record_count, NULL});
    }
    TRY(check_group(&writer->group, err));
    VEC_PUSH(writer->arena, writer->map.groups, writer->group);
    row_map_forget_group(writer);
    return OK;
}

void row_map_forget_group(RowMapWriter *writer)
{
    writer->group = (MappedGroup){0};
    clear_block(writer);
}

static void append_files(Buffer *out, const MappedFile *files, size_t count, bool are_inputs)
{
    SCOPED(buffer_free) Buffer dropped = {0};
    buffer_append_zigzag(out, (int64_t)count);
    for (size_t i = 0; i < count; i++, dropped.size = 0) {
        avro_append_bytes(out, bytes_of(files[i].path));
        buffer_append_zigzag(out, files[i].record_count);
        if (are_inputs) {
            rowset_serialize(files[i].dropped, &dropped);
            avro_append_bytes(out, buffer_bytes(&dropped));
        }
    }
}

Status row_map_finish(RowMapWriter *writer, RowMap *out, Error *err)
{
    *out = (RowMap){0};
    if (!writer->map.groups.count)
        return OK;
    SCOPED(buffer_free) Buffer directory = {0};
    for (size_t i = 0; i < writer->map.groups.count; i++) {
        const MappedGroup *group = &writer->map.groups.items[i];
        append_files(&directory, group->inputs.items, group->inputs.count, true);
        append_files(&directory, group->outputs.items, group->outputs.count, false);
        buffer_append_zigzag(&directory, (int64_t)group->order.count);
        for (size_t j = 0; j < group->order.count; j++) {
            buffer_append_zigzag(&directory, group->order.items[j].offset);
            buffer_append_zigzag(&directory, group->order.items[j].size);
            buffer_append_zigzag(&directory, group->order.items[j].rows);
        }
    }
    int64_t size;
    TRY(write_part(writer, buffer_bytes(&directory), &size, err));
    TRY(store_write(writer->file, bytes_at(&size, sizeof size), err));
    TRY(store_writer_finish(writer->file, err));
    *out = writer->map;
    return OK;
}

static Status read_part(StoreReader *file, int64_t offset, int64_t size, Buffer *out, Error *err)
{
    if (size < 8 || size > (int64_t)PART_BYTES_MAX || offset < HEADER_SIZE || offset > ROWS_MAX)
        return FAIL(err, ERR_CORRUPT, "a part of %" PRId64 " bytes cannot be", size);
    SCOPED(buffer_free) Buffer part = {0};
    TRY(store_read(file, offset, (size_t)size, buffer_extend(&part, (size_t)size), err));
    const Bytes frame = bytes_at(part.data, part.size - 8);
    if (XXH3_64bits(frame.data, frame.size) != load_le64(frame.data + frame.size))
        return FAIL(err, ERR_CORRUPT, "its checksum is wrong");
    return decompress_append(CODEC_ZSTD, frame, PART_BYTES_MAX, out, err);
}

static Status read_count(Cursor *in, int64_t *out, Error *err)
{
    TRY(cursor_zigzag(in, out, err));
    return *out < 0 ? FAIL(err, ERR_CORRUPT, "a count is negative") : OK;
}

static Status read_file(Cursor *in, bool is_input, Arena *arena, MappedFile *out, Error *err)
{
    Bytes path, dropped;
    RowSet *rows = NULL;
    TRY(arena_check(arena, 0, 0, err));
    TRY(avro_read_bytes(in, &path, err));
    TRY(read_count(in, &out->record_count, err));
    if (is_input) {
        TRY(avro_read_bytes(in, &dropped, err));
        TRY(rowset_deserialize(dropped, arena, &rows, err));
    }
    out->path = arena_string(arena, path);
    out->dropped = rows;
    return OK;
}

// Its blocks lie before `end`.
static Status read_group(Cursor *in, int64_t end, Arena *arena, MappedGroup *out, Error *err)
{
    *out = (MappedGroup){0};
    int64_t count;
    MappedFile file;
    OrderBlock block;
    TRY(read_count(in, &count, err));
    while (count-- > 0) {
        TRY(read_file(in, true, arena, &file, err));
        VEC_PUSH(arena, out->inputs, file);
    }
    TRY(read_count(in, &count, err));
    while (count-- > 0) {
        TRY(read_file(in, false, arena, &file, err));
        VEC_PUSH(arena, out->outputs, file);
    }
    TRY(read_count(in, &count, err));
    while (count-- > 0) {
        TRY(read_count(in, &block.offset, err));
        TRY(read_count(in, &block.size, err));
        TRY(read_count(in, &block.rows, err));
        if (block.offset > end || block.size > end - block.offset)
            return FAIL(err, ERR_CORRUPT, "a block lies beyond its place in the file");
        VEC_PUSH(arena, out->order, block);
    }
    return check_group(out, err);
}

static Status read_directory(StoreReader *file, int64_t file_size, Arena *arena, RowMap *out,
                             Error *err)
{
    uint8_t header[HEADER_SIZE], end[8];
    TRY(store_read(file, 0, sizeof header, header, err));
    if (memcmp(header, HEADER, 4) != 0)
        return FAIL(err, ERR_CORRUPT, "it is not a row map");
    if (memcmp(header, HEADER, HEADER_SIZE) != 0)
        return FAIL(err, ERR_UNSUPPORTED, "a newer version of frazil wrote it");
    TRY(store_read(file, file_size - 8, sizeof end, end, err));
    const int64_t size = (int64_t)MIN(load_le64(end), (uint64_t)file_size);
    SCOPED(buffer_free) Buffer directory = {0};
    TRY(read_part(file, file_size - 8 - size, size, &directory, err));
    for (Cursor in = cursor_over(buffer_bytes(&directory)); cursor_left(&in);) {
        MappedGroup group;
        TRY(read_group(&in, file_size - 8 - size, arena, &group, err));
        VEC_PUSH(arena, out->groups, group);
    }
    return OK;
}

Status row_map_read(Store *store, const char *location, Arena *arena, RowMap *out, Error *err)
{
    *out = (RowMap){.location = arena_strdup(arena, location)};
    SCOPED(arena_release) Arena scratch = {0};
    ObjectInfo info;
    StoreReader *file;
    TRY(store_stat(store, location, &scratch, &info, err));
    TRY(store_reader_open(store, location, &scratch, &file, err));
    TRY_WITH(read_directory(file, info.size, arena, out, err), err, "reading %s", location);
    return OK;
}

// Walks the outputs as one run of rows, which must be named in ascending order.
typedef struct Placer {
    const MappedGroup *group;
    RowSet *const *out;
    size_t output;
    int64_t output_start;
} Placer;

static void place(Placer *placer, int64_t row)
{
    const MappedFile *outputs = placer->group->outputs.items;
    while (row >= placer->output_start + outputs[placer->output].record_count)
        placer->output_start += outputs[placer->output++].record_count;
    rowset_add(placer->out[placer->output], row - placer->output_start);
}

// With `ordinals` NULL, each row's ordinal is its place.
static void number_rows(const MappedFile *input, int64_t first, const RowSet *rows, Placer *placer,
                        RowSet *ordinals)
{
    int64_t positions[1024];
    for (int64_t next = 0; next < input->record_count;) {
        const size_t count = rowset_read(rows, next, positions, COUNT_OF(positions));
        next = input->record_count;
        for (size_t i = 0; i < count && positions[i] < input->record_count; i++) {
            next = positions[i] + 1;
            if (rowset_contains(input->dropped, positions[i]))
                continue;
            const int64_t ordinal =
                first + positions[i] - rowset_count_below(input->dropped, positions[i]);
            if (ordinals)
                rowset_add(ordinals, ordinal);
            else
                place(placer, ordinal);
        }
    }
}

static Status search_order(StoreReader *file, const RowSet *ordinals, Placer *placer, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    int64_t row = 0, left = rowset_count(ordinals);
    for (size_t i = 0; left > 0 && i < placer->group->order.count; i++, text.size = 0) {
        const OrderBlock *block = &placer->group->order.items[i];
        TRY(read_part(file, block->offset, block->size, &text, err));
        Cursor in = cursor_over(buffer_bytes(&text));
        for (int64_t end = row + block->rows, ordinal = 0, step; row < end; row++) {
            TRY(avro_read_long(&in, &step, err));
            if (__builtin_add_overflow(ordinal, step, &ordinal) || ordinal < 0)
                return FAIL(err, ERR_CORRUPT, "its order names no row");
            if (rowset_contains(ordinals, ordinal)) {
                place(placer, row);
                left--;
            }
        }
    }
    return left ? FAIL(err, ERR_CORRUPT, "its order leaves out a row, or repeats one") : OK;
}

Status row_map_translate(Store *store, const RowMap *map, const MappedGroup *group,
                         const RowSet *const *rows, RowSet *const *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Placer placer = {.group = group, .out = out};
    RowSet *ordinals = group->order.count ? rowset_new(&scratch) : NULL;
    int64_t first = 0;
    for (size_t i = 0; i < group->inputs.count; i++) {
        number_rows(&group->inputs.items[i], first, rows[i], &placer, ordinals);
        first += kept_rows(&group->inputs.items[i]);
    }
    if (!rowset_count(ordinals))
        return OK;
    StoreReader *file;
    TRY(store_reader_open(store, map->location, &scratch, &file, err));
    TRY_WITH(search_order(file, ordinals, &placer, err), err, "reading %s", map->location);
    return OK;
}
