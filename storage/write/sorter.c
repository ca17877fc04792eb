#include "storage/write/sorter.h"

#include <stdlib.h>

#define RUN_BYTES ((size_t)24 << 20)
#define BLOCK_BYTES ((size_t)128 << 10) // What a reader holds of each run that was spilled.
#define READ_ROWS 65536
#define RUNS_MERGED_MAX 1024
#define MEMORY_MIN ((size_t)2 << 20)
#define MEMORY_MAX ((size_t)2 << 30) // Well within what a column's offsets can count.

static const Type key_type = {.kind = TYPE_BINARY};

typedef struct Entry {
    uint64_t prefix; // The key's first bytes, which settle most comparisons.
    uint32_t slot;
} Entry;

typedef struct Run {
    int64_t start, end; // In the spool.
} Run;

struct Sorter {
    const Type *type;
    Type keyed_type; // With the key as one more field.
    Arena *arena;
    Column *rows; // Not yet spilled.
    Buffer order; // Their slots, sorted.
    int64_t row_count;
    Spool *spool;
    VEC(Run) runs;
    size_t run_bytes, runs_merged_max, read_bytes;
};

Column *sort_keys_in(Arena *arena)
{
    return column_in(arena, &key_type);
}

void sort_keys_end(Column *keys)
{
    buffer_append_le32(&keys->offsets, (uint32_t)keys->values.size);
    keys->count++;
}

static const Column *keys_of(const Column *rows)
{
    return &rows->children[rows->type->field_count - 1];
}

static Bytes key_at(const Column *keys, size_t slot)
{
    const uint32_t *offsets = column_offsets(keys) + slot;
    return offsets[1] > offsets[0]
               ? bytes_at(keys->values.data + offsets[0], offsets[1] - offsets[0])
               : (Bytes){0};
}

static uint64_t prefix_of(Bytes key)
{
    uint64_t prefix = 0;
    if (key.size >= sizeof prefix)
        prefix = load_le64(key.data);
    else if (key.size)
        memcpy(&prefix, key.data, key.size);
    return __builtin_bswap64(prefix);
}

Sorter *sorter_open(const Type *type, const char *spill_folder, Arena *arena)
{
    Sorter *sorter = ARENA_NEW(arena, Sorter);
    sorter->type = type;
    sorter->keyed_type = type_with_fields(type, &(Field){.name = "", .type = key_type}, 1, arena);
    sorter->arena = arena;
    sorter->rows = column_in(arena, &sorter->keyed_type);
    sorter->spool = spool_open(spill_folder, 0, arena);
    sorter->run_bytes = RUN_BYTES;
    sorter->runs_merged_max = RUNS_MERGED_MAX;
    sorter->read_bytes = BATCH_BYTES;
    buffer_tie(&sorter->order, arena);
    return sorter;
}

// Buffers grow by doubling, so each may take twice what it holds.
void sorter_limit_memory(Sorter *sorter, size_t size)
{
    size = MIN(MAX(size, MEMORY_MIN), MEMORY_MAX);
    sorter->run_bytes = size / 2;
    sorter->runs_merged_max = size / 4 / BLOCK_BYTES;
    sorter->read_bytes = MIN(size / 8, BATCH_BYTES);
}

static int by_key(const void *a, const void *b, void *keys)
{
    const Entry *x = a, *y = b;
    const int order = bytes_compare(key_at(keys, x->slot), key_at(keys, y->slot));
    return order ? order : (x->slot > y->slot) - (x->slot < y->slot);
}

// A stable radix sort, passing over the bytes in which no prefixes differ.
static Entry *sort_by_prefix(Entry *entries, Entry *spare, size_t count, uint64_t differing)
{
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 0xff))
            continue;
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(entries[i].prefix >> shift & 0xff) + 1]++;
        for (size_t i = 1; i < 256; i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[entries[i].prefix >> shift & 0xff]++] = entries[i];
        Entry *sorted = spare;
        spare = entries;
        entries = sorted;
    }
    return entries;
}

static void sort_rows(Sorter *sorter)
{
    const Column *keys = keys_of(sorter->rows);
    const size_t count = keys->count;
    SCOPED(arena_release) Arena scratch = {0};
    Entry *entries = ARENA_ARRAY(&scratch, Entry, count);
    uint64_t differing = 0;
    bool is_sorted = true;
    for (size_t i = 0; i < count; i++) {
        entries[i] = (Entry){prefix_of(key_at(keys, i)), (uint32_t)i};
        differing |= entries[i].prefix ^ entries[0].prefix;
        is_sorted = is_sorted && (!i || bytes_compare(key_at(keys, i - 1), key_at(keys, i)) <= 0);
    }
    if (!is_sorted)
        entries = sort_by_prefix(entries, ARENA_ARRAY(&scratch, Entry, count), count, differing);
    for (size_t first = 0, end = 0; !is_sorted && first < count; first = end) {
        while (end < count && entries[end].prefix == entries[first].prefix)
            end++;
        if (end - first > 1)
            qsort_r(entries + first, end - first, sizeof *entries, by_key, (void *)keys);
    }
    sorter->order.size = 0;
    for (size_t i = 0; i < count; i++)
        buffer_append_le32(&sorter->order, entries[i].slot);
}

static const uint32_t *order_of(const Sorter *sorter)
{
    return (const uint32_t *)(const void *)sorter->order.data;
}

// The file is our own and dies with the process, so a block is a column's buffers as they are.
static void dump_column(Buffer *out, const Column *column)
{
    buffer_append_le64(out, column->count);
    buffer_append_le64(out, column->null_count);
    const Buffer *const buffers[] = {&column->valid, &column->values, &column->offsets};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_append_le64(out, buffers[i]->size);
        buffer_append_bytes(out, buffer_bytes(buffers[i]));
    }
    for (size_t i = 0; i < column->type->field_count; i++)
        dump_column(out, &column->children[i]);
}

static const uint8_t *restore_column(const uint8_t *at, Column *column)
{
    column->count = load_le64(at);
    column->null_count = load_le64(at + 8);
    at += 16;
    Buffer *const buffers[] = {&column->valid, &column->values, &column->offsets};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i]->size = 0;
        buffer_append(buffers[i], at + 8, load_le64(at));
        at += 8 + buffers[i]->size;
    }
    for (size_t i = 0; i < column->type->field_count; i++)
        at = restore_column(at, &column->children[i]);
    return at;
}

// With no `order`, the rows are taken as they are.
static Status spool_rows(Sorter *sorter, const Column *rows, const uint32_t *order, Error *err)
{
    const size_t count = rows->count;
    const size_t step = BLOCK_BYTES / (column_size(rows) / count + 1) + 1;
    SCOPED(column_free) Column block = column_of(&sorter->keyed_type);
    SCOPED(buffer_free) Buffer bytes = {0};
    for (size_t first = 0; first < count; first += step, bytes.size = 0) {
        column_clear(&block);
        if (order)
            column_append_slots(&block, rows, order + first, MIN(step, count - first));
        else
            column_append_range(&block, rows, first, MIN(step, count - first));
        buffer_append_le64(&bytes, 0);
        dump_column(&bytes, &block);
        const uint64_t size = bytes.size - sizeof size;
        memcpy(bytes.data, &size, sizeof size);
        TRY(spool_append(sorter->spool, buffer_bytes(&bytes), err));
    }
    return OK;
}

static Status spill(Sorter *sorter, Error *err)
{
    sort_rows(sorter);
    const int64_t start = spool_size(sorter->spool);
    TRY(spool_rows(sorter, sorter->rows, order_of(sorter), err));
    VEC_PUSH(sorter->arena, sorter->runs, (Run){start, spool_size(sorter->spool)});
    column_clear(sorter->rows);
    return OK;
}

Status sorter_add(Sorter *sorter, const Column *columns, const Column *keys, Error *err)
{
    const size_t field_count = sorter->type->field_count;
    for (size_t i = 0; i <= field_count; i++)
        column_append_range(&sorter->rows->children[i], i < field_count ? &columns[i] : keys, 0,
                            keys->count);
    column_add_slots(sorter->rows, NULL, keys->count);
    sorter->row_count += (int64_t)keys->count;
    const size_t size = column_size(sorter->rows) + sorter->rows->count * 2 * sizeof(Entry);
    return size >= sorter->run_bytes ? spill(sorter, err) : OK;
}

static Status merge_runs(Sorter *sorter, Error *err);

Status sorter_finish(Sorter *sorter, Error *err)
{
    if (!sorter->runs.count) {
        sort_rows(sorter);
        return OK;
    }
    if (sorter->rows->count)
        TRY(spill(sorter, err));
    column_free(sorter->rows);
    buffer_free(&sorter->order);
    while (sorter->runs.count > sorter->runs_merged_max)
        TRY(merge_runs(sorter, err));
    return OK;
}

int64_t sorter_row_count(const Sorter *sorter)
{
    return sorter->row_count;
}

size_t sorter_size(const Sorter *sorter)
{
    return sorter->runs.count ? SIZE_MAX : column_size(sorter->rows);
}

// A place in one run.
typedef struct Head {
    const Sorter *sorter;
    uint32_t source;
    Run rest;              // What is still in the spool.
    Column *rows;          // The sorter's own, or a block.
    const uint32_t *order; // NULL in a block, whose rows are in order.
    size_t at, row_size;
    Bytes key;
    uint64_t prefix;
} Head;

struct SortedReader {
    const Type *type;
    VEC(Head *) heap; // The least first; ties go to the head at the lower address.
    bool started;
    size_t read_bytes;
    Column *out;
    uint32_t *sources;
    Buffer block;
};

SortedReader *sorted_reader_open(Sorter *const *sorters, size_t count, Arena *arena)
{
    size_t run_count = 0, rows = 0;
    for (size_t i = 0; i < count; i++) {
        run_count += MAX(sorters[i]->runs.count, 1);
        rows += (size_t)sorters[i]->row_count;
    }
    SortedReader *reader = ARENA_NEW(arena, SortedReader);
    *reader = (SortedReader){.type = sorters[0]->type,
                             .read_bytes = sorters[0]->read_bytes,
                             .out = column_in(arena, &sorters[0]->keyed_type),
                             .sources = ARENA_ARRAY(arena, uint32_t, MIN(rows, READ_ROWS))};
    buffer_tie(&reader->block, arena);
    Head *head = ARENA_ARRAY(arena, Head, run_count);
    for (size_t i = 0; i < count; i++) {
        const Sorter *sorter = sorters[i];
        for (size_t j = 0; j < MAX(sorter->runs.count, 1); j++, head++) {
            *head = (Head){.sorter = sorter, .source = (uint32_t)i};
            if (sorter->runs.count) {
                head->rest = sorter->runs.items[j];
                head->rows = column_in(arena, &sorter->keyed_type);
            } else {
                head->rows = sorter->rows;
                head->order = order_of(sorter);
                head->row_size = column_size(head->rows) / MAX(head->rows->count, 1);
            }
            VEC_PUSH(arena, reader->heap, head);
        }
    }
    return reader;
}

static bool precedes(const Head *a, const Head *b)
{
    if (a->prefix != b->prefix)
        return a->prefix < b->prefix;
    const int order = bytes_compare(a->key, b->key);
    return order ? order < 0 : a < b;
}

static void sift_down(SortedReader *reader, size_t at)
{
    Head **heap = reader->heap.items;
    for (size_t child; (child = 2 * at + 1) < reader->heap.count; at = child) {
        child += child + 1 < reader->heap.count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], heap[at]))
            return;
        Head *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void load_key(Head *head)
{
    head->key = key_at(keys_of(head->rows), head->order ? head->order[head->at] : head->at);
    head->prefix = prefix_of(head->key);
}

// Leaves the head on a row, or takes it out of the heap.
static Status settle(SortedReader *reader, size_t index, Error *err)
{
    Head *head = reader->heap.items[index];
    if (head->at == head->rows->count && head->rest.start < head->rest.end) {
        uint8_t size[8];
        TRY(spool_read(head->sorter->spool, head->rest.start, sizeof size, size, err));
        TRY(spool_read(head->sorter->spool, head->rest.start + 8, load_le64(size),
                       buffer_reserve(&reader->block, load_le64(size)), err));
        restore_column(reader->block.data, head->rows);
        head->rest.start += 8 + (int64_t)load_le64(size);
        head->row_size = load_le64(size) / head->rows->count;
        head->at = 0;
    }
    if (head->at < head->rows->count)
        load_key(head);
    else
        reader->heap.items[index] = reader->heap.items[--reader->heap.count];
    return OK;
}

// Moves rows from the least head for as long as it stays the least. Returns how many.
static size_t take_rows(SortedReader *reader, size_t most)
{
    Head **heap = reader->heap.items, *head = heap[0];
    const Head *rival = reader->heap.count < 2                                 ? NULL
                        : reader->heap.count > 2 && precedes(heap[2], heap[1]) ? heap[2]
                                                                               : heap[1];
    const size_t first = head->at, end = MIN(head->rows->count, first + most);
    for (head->at = rival ? first + 1 : end; head->at < end; head->at++) {
        load_key(head);
        if (!precedes(head, rival))
            break;
    }
    const size_t count = head->at - first;
    for (size_t i = 0; i < count; i++)
        reader->sources[reader->out->count + i] = head->source;
    if (head->order)
        column_append_slots(reader->out, head->rows, head->order + first, count);
    else
        column_append_range(reader->out, head->rows, first, count);
    return count;
}

Status sorted_read(SortedReader *reader, SortedRows *out, Error *err)
{
    if (!reader->started) {
        for (size_t i = reader->heap.count; i-- > 0;)
            TRY(settle(reader, i, err));
        for (size_t i = reader->heap.count; i-- > 0;)
            sift_down(reader, i);
        reader->started = true;
    }
    column_clear(reader->out);
    for (size_t size = 0;
         reader->heap.count && reader->out->count < READ_ROWS && size < reader->read_bytes;) {
        const size_t row_size = reader->heap.items[0]->row_size + 1;
        size += row_size * take_rows(reader, MIN(READ_ROWS - reader->out->count,
                                                 (reader->read_bytes - size) / row_size + 1));
        TRY(settle(reader, 0, err));
        sift_down(reader, 0);
    }
    *out =
        (SortedRows){*reader->out, keys_of(reader->out), reader->sources, reader->heap.count > 0};
    out->rows.type = reader->type;
    return OK;
}

// Spools one run with the rows of `count` neighbouring ones.
static Status merge_some(Sorter *sorter, size_t first, size_t count, Run *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Sorter part = *sorter, *parts = &part;
    part.runs.items += first;
    part.runs.count = count;
    SortedReader *reader = sorted_reader_open(&parts, 1, &scratch);
    const int64_t start = spool_size(sorter->spool);
    for (SortedRows rows = {.has_more = true}; rows.has_more;) {
        TRY(sorted_read(reader, &rows, err));
        TRY(spool_rows(sorter, reader->out, NULL, err));
    }
    *out = (Run){start, spool_size(sorter->spool)};
    return OK;
}

// One pass over the runs, which merges no more of them than it takes for a reader to hold the rest.
static Status merge_runs(Sorter *sorter, Error *err)
{
    const size_t most = sorter->runs_merged_max, total = sorter->runs.count;
    size_t kept = 0;
    for (size_t first = 0, count; first < total; first += count) {
        const size_t left = total - first;
        count = kept + left > most ? MIN(MIN(most, left), kept + left - most + 1) : 1;
        Run run = sorter->runs.items[first];
        if (count > 1)
            TRY(merge_some(sorter, first, count, &run, err));
        sorter->runs.items[kept++] = run;
    }
    sorter->runs.count = kept;
    return OK;
}
