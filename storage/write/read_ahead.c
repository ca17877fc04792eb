#include "storage/write/read_ahead.h"

#include "base/parallel.h"
#include "base/text.h"

#define OPENINGS 8
#define FETCHED_SIZE_MAX (INT64_C(2) << 20)

typedef struct Opening {
    const ReadAhead *ahead;
    const ContentFile *file;
    Errand *errand; // NULL unless it was started early.
    Arena arena;
    FileScan scan;
} Opening;

struct ReadAhead {
    const TableView *view;
    const Rewrite *rewrite;
    const Type *type;
    size_t given, planned;
    Opening openings[OPENINGS]; // Used in turn.
};

static void read_ahead_close(void *handle)
{
    ReadAhead *ahead = handle;
    for (size_t i = 0; i < OPENINGS; i++) {
        Error ignored;
        (void)!errand_end(&ahead->openings[i].errand, &ignored);
        arena_release(&ahead->openings[i].arena);
    }
}

ReadAhead *read_ahead_open(const TableView *view, const Rewrite *rewrite, const Type *type,
                           Arena *arena)
{
    ReadAhead *ahead = ARENA_NEW(arena, ReadAhead);
    *ahead = (ReadAhead){.view = view, .rewrite = rewrite, .type = type};
    arena_defer(arena, read_ahead_close, ahead);
    return ahead;
}

static Status open_input(void *context, __attribute__((unused)) size_t index, Error *err)
{
    Opening *opening = context;
    const ReadAhead *ahead = opening->ahead;
    TRY(file_scan_open(ahead->view, opening->file, ahead->type, &opening->arena, &opening->scan,
                       err));
    return opening->scan.parquet && opening->file->size <= FETCHED_SIZE_MAX
               ? parquet_prefetch(opening->scan.reader, err)
               : OK;
}

Status read_ahead_next(ReadAhead *ahead, FileScan **out, Arena **out_arena, Error *err)
{
    const size_t end = MIN(ahead->given + OPENINGS, ahead->rewrite->inputs.count);
    if (ahead->given)
        arena_release(&ahead->openings[(ahead->given - 1) % OPENINGS].arena);
    for (; ahead->planned < end; ahead->planned++) {
        Opening *opening = &ahead->openings[ahead->planned % OPENINGS];
        *opening =
            (Opening){.ahead = ahead, .file = ahead->rewrite->inputs.items[ahead->planned].file};
        if (text_starts_with(opening->file->path, "s3"))
            opening->errand = errand_start_io(open_input, opening);
    }
    Opening *next = &ahead->openings[ahead->given++ % OPENINGS];
    *out = &next->scan;
    *out_arena = &next->arena;
    return next->errand ? errand_end(&next->errand, err) : open_input(next, 0, err);
}
