#include "storage/store/s3_text.h"

#include "base/text.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <time.h>

#define XML_DEPTH_MAX 16

typedef struct XmlBuilder {
    XML_Parser parser;
    Arena *arena;
    size_t depth;
    Xml *last[XML_DEPTH_MAX + 1]; // The newest element at each depth, below the open ones.
    Buffer text;
    bool refused;
} XmlBuilder;

static void refuse(XmlBuilder *builder)
{
    builder->refused = true;
    XML_StopParser(builder->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    XmlBuilder *builder = context;
    if (builder->depth == XML_DEPTH_MAX) {
        refuse(builder);
        return;
    }
    Xml *element = ARENA_NEW(builder->arena, Xml);
    *element = (Xml){.name = arena_strdup(builder->arena, name), .text = ""};
    if (builder->last[builder->depth])
        builder->last[builder->depth]->next = element;
    else if (builder->depth)
        builder->last[builder->depth - 1]->child = element;
    builder->last[builder->depth++] = element;
    builder->last[builder->depth] = NULL;
    builder->text.size = 0;
}

static void on_end(void *context, const char *name)
{
    (void)name;
    XmlBuilder *builder = context;
    if (builder->refused)
        return;
    Xml *element = builder->last[--builder->depth];
    if (!element->child)
        element->text = arena_string(builder->arena, buffer_bytes(&builder->text));
}

static void on_text(void *context, const char *text, int size)
{
    buffer_append(&((XmlBuilder *)context)->text, text, (size_t)size);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    refuse(context);
}

const Xml *xml_parse(Bytes text, Arena *arena)
{
    // Stores send spaces ahead of a slow answer, to keep the connection alive.
    while (text.size && isspace(*text.data))
        text = bytes_at(text.data + 1, text.size - 1);
    if (text.size == 0 || text.size > INT_MAX)
        return NULL;
    XmlBuilder builder = {.parser = XML_ParserCreate(NULL), .arena = arena};
    if (!builder.parser)
        return NULL;
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, on_start, on_end);
    XML_SetCharacterDataHandler(builder.parser, on_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
    const bool whole = XML_Parse(builder.parser, (const char *)text.data, (int)text.size,
                                 XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(builder.parser);
    buffer_free(&builder.text);
    return whole ? builder.last[0] : NULL;
}

const char *xml_text(const Xml *parent, const char *name)
{
    for (const Xml *child = parent ? parent->child : NULL; child; child = child->next)
        if (text_equal(child->name, name))
            return child->text;
    return "";
}

bool xml_can_carry(const char *text)
{
    for (Bytes rest = bytes_of(text); rest.size;) {
        uint32_t code_point;
        const size_t size = utf8_decode(rest, &code_point);
        if (size == 0 || code_point < ' ' || code_point == 0xfffe || code_point == 0xffff)
            return false;
        rest = bytes_at(rest.data + size, rest.size - size);
    }
    return true;
}

void xml_append_text(Buffer *out, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&", *text))
            buffer_append_text(out, *text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;");
        else
            buffer_append_byte(out, (uint8_t)*text);
}

bool s3_time_parse(const char *text, int64_t *out_ms)
{
    if (!text)
        return false;
    struct tm parts = {0};
    const char *format = isdigit((uint8_t)*text) ? "%Y-%m-%dT%H:%M:%S" : "%a, %d %b %Y %H:%M:%S";
    const char *rest = strptime(text, format, &parts);
    if (!rest)
        return false;
    *out_ms = (int64_t)timegm(&parts) * 1000;
    if (*rest == '.')
        for (int64_t unit_ms = 100; isdigit((uint8_t) * ++rest); unit_ms /= 10)
            *out_ms += (*rest - '0') * unit_ms;
    return text_equal(rest, "Z") || text_equal(rest, "+00:00") || text_equal(rest, " GMT");
}
