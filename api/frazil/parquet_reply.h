// Rows as the streamed Parquet body of a reply, for callers that ask for that in place of NDJSON.
#pragma once
#include "api/http/request.h"
#include "storage/column/column.h"

// By the header Accept, or the query's `format` where there is no body that it would describe.
MUST_USE Status wants_parquet(const Request *request, bool *out, Error *err);

// Sets *out to the next batch, which borrows from `arena` or from `context`, and leaves it empty at
// the end. Slots that are null are left out of the reply.
typedef Status (*RowPull)(void *context, Arena *arena, Column *out, Error *err);

// Starts the reply. The type and the context must last as long as the request.
MUST_USE Status reply_with_parquet(Request *request, const Type *type, RowPull pull, void *context,
                                   Error *err);
