// The text of a body as well-formed UTF-8, whatever it was saved as, without a byte order mark.
#pragma once
#include "storage/text/unpack.h"

typedef struct TextBody {
    const Spool *spool;
    Codec codec;
    // NULL: UTF-8 or Windows-1252. The first stream to meet a byte beyond ASCII looks at the whole
    // body, and fills this in.
    const char *charset;
} TextBody;

// The charset that a byte order mark or UTF-16's zero bytes show; else the one that was `declared`,
// which may be NULL. An unknown name is ERR_INVALID.
MUST_USE Status charset_detect(Bytes head, const char *declared, const char **out, Error *err);

typedef struct TextStream TextStream;

TextStream *text_stream_open(TextBody *body, Arena *arena); // Closed with `arena`.

// Up to `size` more bytes, which may end inside a character; none only at the end. *out is borrowed
// until the next call. A byte that is not text is ERR_INVALID, once all before it has been taken.
MUST_USE Status text_stream_take(TextStream *stream, size_t size, Bytes *out, Error *err);

typedef struct LineCounter {
    int64_t ends; // LF, CR LF or CR.
    bool after_cr;
} LineCounter;

void line_counter_add(LineCounter *counter, Bytes text);
