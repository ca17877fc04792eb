// A mirror's deletion vectors. Small ones stand in the log, and the rest in files of Delta's own
// form, since delta-rs reads none from a Puffin file. Such a file belongs to one version, whose
// number is the first eight bytes of the UUID in its name; the others are random.
#pragma once
#include "storage/column/rowset.h"
#include "storage/formats/mirror.h"

// The blob (storage/puffin/puffin.h) of the rows below `row_count`, and how many they are. It is
// empty if there are none, and lives in `arena`. Safe from any thread.
Bytes mirror_vector_blob(const RowSet *deleted, int64_t row_count, Arena *arena,
                         int64_t *out_count);

// Set the first three members, and leave the rest zero. Results live in the arena.
typedef struct VectorWriter {
    const MirrorSite *site;
    int64_t version;
    Arena *arena;
    Buffer file;
    const char *name; // As the log has it.
} VectorWriter;

void vector_writer_free(VectorWriter *writer);
MUST_USE Status vector_writer_add(VectorWriter *writer, Bytes blob, int64_t count,
                                  MirrorVector *out, Error *err);
MUST_USE Status vector_writer_flush(VectorWriter *writer, Error *err); // Makes them all durable.

// The vector files of the versions up to this one, also those of commits that were never written.
// *out lives in `arena`.
MUST_USE Status mirror_vectors_list(const MirrorSite *site, int64_t last_version, Arena *arena,
                                    Strings *out, Error *err);
