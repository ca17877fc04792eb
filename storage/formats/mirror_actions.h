// A mirror's actions, to and from the JSON of a commit.
#pragma once
#include "storage/formats/mirror.h"

// The members of the two actions. They are held by `arena`.
json_t *mirror_protocol_json(const MirrorDefinition *definition, Arena *arena);
json_t *mirror_metadata_json(const MirrorDefinition *definition, Arena *arena);

// These append lines. For a definition, only those that differ from `before`, which may be zeroed.
void mirror_write_definition(Buffer *out, const MirrorDefinition *before,
                             const MirrorDefinition *after);
void mirror_write_add(Buffer *out, const MirrorFile *file, bool changes_rows);
void mirror_write_remove(Buffer *out, const MirrorFile *file, bool changes_rows, int64_t time_ms);

// Takes in what the action, of any kind, says of the definition. Copies into `arena`.
MUST_USE Status mirror_read_definition(const json_t *action, Arena *arena, MirrorDefinition *out,
                                       Error *err);
// From the members of an `add` or a `remove`, which *out borrows from.
MUST_USE Status mirror_read_file(const json_t *members, MirrorFile *out, Error *err);

const char *mirror_vector_type(const MirrorVector *vector); // Delta's `storageType`.
bool mirror_vector_equal(const MirrorVector *a, const MirrorVector *b);
