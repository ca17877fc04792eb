// How a Delta log names a deletion vector: in Z85 text, which is the vector itself or its file.
#pragma once
#include "base/buffer.h"

void z85_append(Buffer *out, Bytes bytes); // Padded with zeros to a multiple of four bytes.
bool z85_decode(Bytes text, Buffer *out);  // Appends. False unless all of it is Z85.

// The file of a vector of type "u". `text` is a folder, which may be empty, and then a UUID. *out
// lives in `arena`.
MUST_USE Status delta_vector_locate(const char *table, const char *text, Arena *arena,
                                    const char **out, Error *err);
