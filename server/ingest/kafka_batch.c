#include "server/ingest/kafka_batch.h"

#include "base/map.h"

#include <inttypes.h>

// Each bad record costs another try at its stretch of the batch. Past so many records read in vain,
// the stretch is halved.
#define WASTED_RECORDS_MAX 100000

typedef struct Lander {
    KafkaBatch *batch;
    Run *run;
    AvroSchemas schemas;
} Lander;

// A lane goes as far as its first message that is left for later.
static Progress progress_to(const Lander *lander, size_t end, Arena *arena)
{
    const KafkaBatch *batch = lander->batch;
    Progress progress = {.stream = lander->run->spec.name};
    Map later = {0};
    for (size_t i = batch->places.count; i-- > end;)
        map_put(&later, bytes_of(batch->places.items[i].lane->name), &batch->places.items[i],
                arena);
    for (size_t i = 0; i < batch->lanes.count; i++) {
        const Lane *lane = batch->lanes.items[i];
        const Place *first = map_get(&later, bytes_of(lane->name));
        const Offset to = {first ? first->offset : lane->read, lane->epoch};
        VEC_PUSH(arena, progress.advances,
                 (Advance){lane->name, lane->stored, to.next < 0 ? lane->stored : to});
    }
    return progress;
}

static Status land_stretch(const Lander *lander, size_t first, size_t end, size_t *out_culprit,
                           Error *err)
{
    KafkaBatch *batch = lander->batch;
    const StreamSpec *spec = &lander->run->spec;
    const Messages messages = {end ? batch->messages.items + first : NULL, end - first,
                               lander->schemas};
    const int64_t count = (int64_t)messages.count;
    SCOPED(arena_release) Arena arena = {0};
    const Progress progress = progress_to(lander, end, &arena);
    RunWrite write = {batch->table, .key = spec->key, .progress = &progress,
                      .record_count = &count};
    *out_culprit = 0;
    TRY(row_source_of_messages(&messages, &spec->options, &arena, &write.source, err));
    const Status status = run_write(lander->run, &write, &arena, out_culprit, err);
    if (status != ERR_NO_ROW)
        TRY(status);
    for (size_t i = 0; i < batch->lanes.count; i++) {
        Lane *lane = batch->lanes.items[i];
        const Offset to = progress.advances.items[i].to;
        lane->done = MAX(lane->done, to.next);
        lane->stored = status == OK ? to : lane->stored;
    }
    return OK;
}

static void set_aside(const Lander *lander, size_t index, const Error *reason)
{
    Message *message = &lander->batch->messages.items[index];
    const Place *place = &lander->batch->places.items[index];
    message->is_left_out = true;
    run_add_dead_letter(lander->run,
                        &(DeadLetter){place->lane->topic, place->lane->partition, place->offset,
                                      message->key, message->value, reason->message});
}

static bool has_jumped(const KafkaBatch *batch)
{
    for (size_t i = 0; i < batch->lanes.count; i++) {
        if (batch->lanes.items[i]->epoch != batch->lanes.items[i]->stored.epoch)
            return true;
    }
    return false;
}

Status kafka_batch_land(KafkaBatch *batch, Run *run, AvroSchemas schemas, Error *err)
{
    const Lander lander = {batch, run, schemas};
    const size_t count = batch->messages.count;
    size_t culprit;
    if (!count && has_jumped(batch))
        return land_stretch(&lander, 0, 0, &culprit, err);
    for (size_t first = 0, size = count, wasted = 0; first < count;) {
        if (run->must_stop)
            return FAIL(err, ERR_CANCELLED, "the stream is stopping");
        size = MIN(size, count - first);
        const Status status = land_stretch(&lander, first, first + size, &culprit, err);
        if (culprit == SOME_RECORD && size == 1)
            culprit = 1;
        if (status == OK) {
            first += size;
            size *= 2;
            wasted = 0;
        } else if (culprit == SOME_RECORD) {
            size /= 2;
        } else if (!culprit || culprit > size) {
            return status;
        } else if (run->spec.dead_letter.name) {
            set_aside(&lander, first + culprit - 1, err);
            wasted += size;
            if (wasted > WASTED_RECORDS_MAX) {
                size = (size + 1) / 2;
                wasted /= 2;
            }
        } else if (culprit > 1) {
            size = culprit - 1;
        } else {
            const Place *place = &batch->places.items[first];
            error_prefix(err, "topic %s, partition %" PRId32 ", offset %" PRId64,
                         place->lane->topic, place->lane->partition, place->offset);
            return ERR_INVALID;
        }
    }
    memset(&batch->messages, 0, sizeof batch->messages);
    memset(&batch->places, 0, sizeof batch->places);
    return OK;
}
