#include "server/recovery/work.h"

void work_warn(Work *work, const char *verdict, const char *subject, const char *detail)
{
    VEC_PUSH(work->arena, *work->outcomes,
             (Outcome){verdict, subject, arena_strdup(work->arena, detail), true});
}

void work_warn_of(Work *work, const char *verdict, EntryKey key, const char *detail)
{
    work_warn(work, verdict, entry_key_described(key, work->arena), detail);
}

Status work_find_entry(Work *work, const char *uuid, Entry *out, Error *err)
{
    return entry_find_by_uuid(source_outside(work->catalog), MAIN_REF, uuid, work->arena, out, err);
}
