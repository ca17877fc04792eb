// The XML and the dates in which S3 speaks. Safe from any thread.
#pragma once
#include "base/buffer.h"

typedef struct Xml {
    const char *name;
    const char *text; // Verbatim; empty for an element that has children.
    struct Xml *child, *next;
} Xml;

// The root element, or NULL unless the text is one whole, shallow document with no DOCTYPE.
const Xml *xml_parse(Bytes text, Arena *arena);
// The text of the first child with this name, or "". Accepts a NULL parent.
const char *xml_text(const Xml *parent, const char *name);

// Whether XML can carry the text unchanged, which xml_append_text() requires.
bool xml_can_carry(const char *text);
void xml_append_text(Buffer *out, const char *text);

// Reads "2024-02-29T12:00:00.123Z", or HTTP's "Thu, 29 Feb 2024 12:00:00 GMT". Accepts NULL.
bool s3_time_parse(const char *text, int64_t *out_ms);
