// Large segments under the table's location, named <definition>-<segment>.seg.
//
// Which of them are worth having follows from the listing and the table alone, by a rule that
// gives every server the same answer. So nothing has to be remembered across a crash, and two
// servers do not undo each other's work.
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/index/call.h"
#include "storage/index/merge.h"
#include "storage/index/secondary.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define STORED_FOLDER "_frazil/index"
#define ID_TEXT_SIZE 16
#define NAME_SIZE (2 * ID_TEXT_SIZE + 1 + sizeof SEGMENT_SUFFIX - 1)
#define COPY_SIZE ((size_t)8 << 20)
#define USEFUL_SHARE 8 // Fetching a row costs about this many times less than indexing it.
#define ROW_SIZE_MAX 24

typedef struct Candidate {
    const char *location, *name;
    int64_t size;
    bool is_stored;
    Segment *local;          // Or NULL.
    const SegmentHead *head; // NULL until read, and if it is damaged or for another key.
    int64_t wanted_rows;
    bool chosen;
} Candidate;

typedef struct Listing {
    IndexCall *call;
    Arena *arena;
    const char *folder; // Canonical.
    VEC(Candidate) candidates;
} Listing;

static Store *store_of(const IndexCall *call)
{
    return call->view->storage.store;
}

static const char *stored_name(const IndexCall *call, const SegmentHead *head, Arena *arena)
{
    return arena_printf(arena, "%s-%016" PRIx64 SEGMENT_SUFFIX, call->home_id, head->id);
}

// Whatever else is in the folder is not ours to report.
static Status add_listed(void *context, const ObjectInfo *object, Error *err)
{
    Listing *listing = context;
    const size_t folder_size = strlen(listing->folder);
    if (strlen(object->location) != folder_size + 1 + NAME_SIZE ||
        object->location[folder_size + 1 + ID_TEXT_SIZE] != '-' ||
        !text_ends_with(object->location, SEGMENT_SUFFIX))
        return OK;
    const char *location = arena_strdup(listing->arena, object->location);
    VEC_PUSH(listing->arena, listing->candidates,
             (Candidate){location, location + folder_size + 1, object->size, .is_stored = true});
    return indexing_may_go_on(listing->call->cancel, err);
}

static Status list_stored(IndexCall *call, Arena *arena, Listing *out, Error *err)
{
    const char *folder = location_join(call->view->metadata->location, STORED_FOLDER, arena);
    *out = (Listing){.call = call, .arena = arena, .folder = location_canonical(folder, arena)};
    return store_list(store_of(call), out->folder, add_listed, out, err);
}

static bool is_unusable(TableIndex *table, const Candidate *candidate)
{
    LOCKED(&table->mutex);
    return map_has(&table->unusable, bytes_of(candidate->location));
}

static void note_unusable(TableIndex *table, const Candidate *candidate, const Error *why)
{
    log_warning("ignoring the index segment %s: %s", candidate->location, why->message);
    LOCKED(&table->mutex);
    map_entry(&table->unusable, arena_copy(&table->arena, bytes_of(candidate->location)),
              &table->arena);
}

static Status read_head(const Listing *listing, Candidate *candidate, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const IndexCall *call = listing->call;
    StoreReader *reader;
    uint8_t start[SEGMENT_START_SIZE];
    size_t size;
    TRY(store_reader_open(store_of(call), candidate->location, &scratch, &reader, err));
    TRY(store_read(reader, 0, sizeof start, start, err));
    TRY(segment_head_size(start, candidate->size, &size, err));
    uint8_t *bytes = arena_alloc(&scratch, size, 1);
    TRY(store_read(reader, 0, size, bytes, err));
    SegmentHead *head = ARENA_NEW(listing->arena, SegmentHead);
    TRY(segment_head_parse(&call->home, bytes_at(bytes, size), candidate->size, listing->arena,
                           head, err));
    if (!text_equal(candidate->name, stored_name(call, head, &scratch)))
        return FAIL(err, ERR_CORRUPT, "it is a copy of another segment");
    candidate->head = head;
    return OK;
}

static bool is_for_this_key(const Listing *listing, const Candidate *candidate)
{
    return text_starts_with(candidate->name, listing->call->home_id);
}

static Status read_heads(const Listing *listing, Error *err)
{
    TableIndex *table = listing->call->table;
    for (size_t i = 0; i < listing->candidates.count; i++) {
        Candidate *candidate = &listing->candidates.items[i];
        if (candidate->head || !is_for_this_key(listing, candidate) ||
            is_unusable(table, candidate))
            continue;
        const Status status = read_head(listing, candidate, err);
        if (status == ERR_CORRUPT)
            note_unusable(table, candidate, err);
        else if (status == ERR_NOT_FOUND)
            candidate->is_stored = false;
        else
            TRY(status);
    }
    return OK;
}

static int64_t rows_wanted(const SegmentHead *head, const Map *wanted, const Map *taken)
{
    int64_t rows = 0;
    for (size_t i = 0; head && i < head->files.count; i++) {
        const Bytes id = file_id_bytes(&head->files.items[i].id);
        rows += map_has(wanted, id) && !map_has(taken, id) ? head->files.items[i].rows : 0;
    }
    return rows;
}

// The most wanted rows first, then the least waste, then what need not be written.
static int better_first(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    if (a->wanted_rows != b->wanted_rows)
        return a->wanted_rows > b->wanted_rows ? -1 : 1;
    if (a->head && b->head && a->wanted_rows && a->head->rows != b->head->rows)
        return a->head->rows < b->head->rows ? -1 : 1;
    return a->is_stored != b->is_stored ? b->is_stored - a->is_stored : strcmp(a->name, b->name);
}

static void rank(Listing *listing, const Map *wanted)
{
    for (size_t i = 0; i < listing->candidates.count; i++) {
        Candidate *candidate = &listing->candidates.items[i];
        candidate->wanted_rows = rows_wanted(candidate->head, wanted, &(Map){0});
    }
    VEC_SORT(listing->candidates, better_first);
}

static bool is_useful(const Candidate *candidate, const Map *wanted, const Map *taken)
{
    const int64_t rows = rows_wanted(candidate->head, wanted, taken);
    return rows && rows * USEFUL_SHARE >= candidate->head->rows;
}

static void choose(Candidate *candidate, Map *taken, Arena *arena)
{
    candidate->chosen = true;
    for (size_t i = 0; i < candidate->head->files.count; i++)
        map_entry(taken, file_id_bytes(&candidate->head->files.items[i].id), arena);
}

static Status download(const IndexCall *call, const Candidate *candidate, Arena *arena,
                       Segment **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    StoreReader *reader;
    Draft *draft;
    TRY(store_reader_open(store_of(call), candidate->location, &scratch, &reader, err));
    TRY(draft_open(call->home.folder, &scratch, &draft, err));
    uint8_t *part = arena_alloc(&scratch, MIN((size_t)candidate->size, COPY_SIZE), 1);
    for (int64_t offset = 0; offset < candidate->size; offset += (int64_t)COPY_SIZE) {
        const size_t size = MIN((size_t)(candidate->size - offset), COPY_SIZE);
        TRY(indexing_may_go_on(call->cancel, err));
        TRY(store_read(reader, offset, size, part, err));
        TRY(draft_write(draft, offset, bytes_at(part, size), err));
    }
    TRY(segment_open(&call->home, draft->descriptor, arena, out, err));
    if (!segment_verify(*out))
        return FAIL(err, ERR_CORRUPT, "a block's checksum is wrong");
    draft_keep(draft, (*out)->path);
    return OK;
}

static Status fetch(IndexCall *call, FileList files, Arena *arena, Segments *segments, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Listing listing;
    TRY(list_stored(call, &scratch, &listing, err));
    TRY(read_heads(&listing, err));
    Map wanted = {0}, taken = {0};
    file_ids_add(&wanted, files, &scratch);
    rank(&listing, &wanted);
    for (size_t i = 0; i < listing.candidates.count; i++) {
        Candidate *candidate = &listing.candidates.items[i];
        if (!is_useful(candidate, &wanted, &taken))
            continue;
        Segment *segment;
        const Status status = download(call, candidate, arena, &segment, err);
        if (status == ERR_CORRUPT)
            note_unusable(call->table, candidate, err);
        if (status == ERR_CORRUPT || status == ERR_NOT_FOUND)
            continue;
        TRY(status);
        choose(candidate, &taken, &scratch);
        table_add(call->table, segment);
        VEC_PUSH(arena, *segments, segment);
    }
    return OK;
}

void stored_fetch(IndexCall *call, FileList files, Arena *arena, Segments *segments)
{
    // No stored segment can be useful for a small backlog, so the store is not even asked.
    int64_t rows = 0;
    for (size_t i = 0; i < files.count; i++)
        rows += MIN(files.items[i]->record_count, SEGMENT_ROWS_MAX);
    if (rows <= call->limits.stored_size / ROW_SIZE_MAX / USEFUL_SHARE)
        return;
    Error err;
    const Status status = fetch(call, files, arena, segments, &err);
    if (status != OK && status != ERR_CANCELLED)
        log_warning("cannot fetch index segments: %s", err.message);
}

// A damaged segment is left for the caller to discard.
static Status upload(const IndexCall *call, Candidate *candidate, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Mapping *mapping = candidate->local->mapping;
    if (!segment_verify(candidate->local))
        return OK;
    StoreWriter *writer;
    TRY(store_writer_open(store_of(call), candidate->location, &scratch, &writer, err));
    uint8_t *part = arena_alloc(&scratch, MIN(mapping->size, COPY_SIZE), 1);
    for (size_t offset = 0; offset < mapping->size; offset += COPY_SIZE) {
        const size_t size = MIN(mapping->size - offset, COPY_SIZE);
        TRY(indexing_may_go_on(call->cancel, err));
        mapping_copy(mapping, offset, size, part);
        TRY(store_write(writer, bytes_at(part, size), err));
    }
    return store_writer_finish(writer, err);
}

static void add_local(Listing *listing, Segment *segment)
{
    const char *name = stored_name(listing->call, &segment->head, listing->arena);
    for (size_t i = 0; i < listing->candidates.count; i++) {
        Candidate *candidate = &listing->candidates.items[i];
        if (!text_equal(candidate->name, name))
            continue;
        candidate->local = segment;
        candidate->head = &segment->head;
        return;
    }
    if ((int64_t)segment->mapping->size >= listing->call->limits.stored_size)
        VEC_PUSH(listing->arena, listing->candidates,
                 (Candidate){location_join(listing->folder, name, listing->arena), name,
                             .local = segment, .head = &segment->head});
}

// Segments of the table's other indexes are theirs to judge.
static Status drop_others(Listing *listing, Error *err)
{
    const IndexViews views = index_views(listing->call->view, listing->arena);
    for (size_t i = 0; i < views.count; i++) {
        const char *id;
        TRY(call_home_id(&views.items[i], listing->arena, &id, err));
        size_t kept = 0;
        for (size_t j = 0; j < listing->candidates.count; j++) {
            const Candidate *candidate = &listing->candidates.items[j];
            if (is_for_this_key(listing, candidate) || !text_starts_with(candidate->name, id))
                listing->candidates.items[kept++] = *candidate;
        }
        listing->candidates.count = kept;
    }
    return OK;
}

// Whether the store has just the large local segments, which saves finding the held files.
static bool is_in_step(const Listing *listing)
{
    for (size_t i = 0; i < listing->candidates.count; i++)
        if (!listing->candidates.items[i].is_stored || !listing->candidates.items[i].local)
            return false;
    return true;
}

// A view of an older table cannot judge a newer segment, nor one of an old schema another key's.
static bool is_obsolete(const Listing *listing, const Candidate *candidate)
{
    const TableView *view = listing->call->view;
    if (!candidate->is_stored || candidate->chosen)
        return false;
    if (!is_for_this_key(listing, candidate))
        return view->schema == view->metadata->schema;
    return !candidate->head || candidate->head->as_of_ms <= view->metadata->last_updated_ms;
}

static Status store_chosen(Listing *listing, Error *err)
{
    IndexCall *call = listing->call;
    const Map *held;
    TRY(read_heads(listing, err));
    TRY(tiers_held_files(call, &held, err));
    rank(listing, held);
    Map taken = {0};
    for (size_t i = 0; i < listing->candidates.count; i++) {
        Candidate *candidate = &listing->candidates.items[i];
        if (!is_useful(candidate, held, &taken))
            continue;
        const Status status = candidate->is_stored ? OK : upload(call, candidate, err);
        TRY(status == ERR_EXISTS ? OK : status);
        if (candidate->is_stored || !candidate->local->damaged)
            choose(candidate, &taken, listing->arena);
    }
    return OK;
}

Status stored_update(IndexCall *call, Arena *arena, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    call->report.obsolete = (Strings){0};
    Listing listing;
    TRY(list_stored(call, &scratch, &listing, err));
    TRY(drop_others(&listing, err));
    const Segments segments = table_segments(call->table, &scratch);
    for (size_t i = 0; i < segments.count; i++)
        add_local(&listing, segments.items[i]);
    if (is_in_step(&listing))
        return OK;
    TRY(store_chosen(&listing, err));
    table_discard_damaged(call->table, segments);
    for (size_t i = 0; i < listing.candidates.count; i++)
        if (is_obsolete(&listing, &listing.candidates.items[i]))
            VEC_PUSH(arena, call->report.obsolete,
                     arena_strdup(arena, listing.candidates.items[i].location));
    return OK;
}
