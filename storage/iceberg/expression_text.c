#include "storage/iceberg/expression_text.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

#define PARTS_MAX 200 // Tests, negations and parentheses, which bounds the depth too.

typedef struct Parser {
    const char *next;
    size_t parts;
    Arena *arena; // Holds a reference to every node.
} Parser;

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (byte & 0x80);
}

static void skip_space(Parser *parser)
{
    parser->next += strspn(parser->next, " \t\r\n");
}

// Takes a keyword, in any case, or a symbol.
static bool take(Parser *parser, const char *token)
{
    skip_space(parser);
    const size_t size = strlen(token);
    if (strncasecmp(parser->next, token, size) != 0 ||
        (is_word_byte(*token) && is_word_byte(parser->next[size])))
        return false;
    parser->next += size;
    return true;
}

static Status expected(Parser *parser, const char *what, Error *err)
{
    skip_space(parser);
    return *parser->next ? FAIL(err, ERR_INVALID, "expected %s at \"%.40s\"", what, parser->next)
                         : FAIL(err, ERR_INVALID, "expected %s at the end", what);
}

static Status need(Parser *parser, const char *token, Error *err)
{
    return take(parser, token) ? OK : expected(parser, token, err);
}

// From the opening quote, which stands for itself when doubled.
static Status read_quoted(Parser *parser, Buffer *out, Error *err)
{
    const char quote = *parser->next++;
    for (; *parser->next; parser->next++) {
        if (*parser->next == quote && *++parser->next != quote)
            return OK;
        buffer_append_byte(out, (uint8_t)*parser->next);
    }
    return expected(parser, "a closing quote", err);
}

static Status read_name(Parser *parser, Buffer *out, Error *err)
{
    skip_space(parser);
    for (;; buffer_append_byte(out, (uint8_t)*parser->next++)) {
        if (*parser->next == '"' || *parser->next == '`')
            TRY(read_quoted(parser, out, err));
        else if (!is_word_byte(*parser->next) || isdigit((unsigned char)*parser->next))
            return expected(parser, "a column's name", err);
        while (is_word_byte(*parser->next))
            buffer_append_byte(out, (uint8_t)*parser->next++);
        if (*parser->next != '.')
            return OK;
    }
}

// A number goes on as text, so that it keeps its exact digits.
static Status read_literal(Parser *parser, json_t **out, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    const bool is_true = take(parser, "true");
    if (is_true || take(parser, "false")) {
        *out = json_boolean(is_true);
        return OK;
    }
    if (take(parser, "date") || take(parser, "timestamp"))
        skip_space(parser);
    if (*parser->next == '\'') {
        TRY(read_quoted(parser, &text, err));
    } else if (*parser->next && strchr("+-.0123456789", *parser->next)) {
        const size_t size = strspn(parser->next, "+-.0123456789eE");
        buffer_append(&text, parser->next, size);
        parser->next += size;
    } else {
        return expected(parser, "a number or 'text'", err);
    }
    *out = json_give(json_text(buffer_string(&text)), parser->arena);
    return OK;
}

static json_t *node(Parser *parser, const char *type, const char *key, json_t *value,
                    const char *other_key, json_t *other)
{
    json_t *made = json_give(json_pack("{ss}", "type", type), parser->arena);
    json_put(made, key, json_incref(value));
    if (other_key)
        json_put(made, other_key, json_incref(other));
    return made;
}

static Status read_against(Parser *parser, const char *type, json_t *term, json_t **out, Error *err)
{
    json_t *value;
    TRY(read_literal(parser, &value, err));
    *out = node(parser, type, "term", term, "value", value);
    return OK;
}

static Status read_set(Parser *parser, json_t *term, json_t **out, Error *err)
{
    json_t *values = json_give(json_array(), parser->arena), *value;
    TRY(need(parser, "(", err));
    do {
        TRY(read_literal(parser, &value, err));
        json_array_append(values, value);
    } while (take(parser, ","));
    *out = node(parser, "in", "term", term, "values", values);
    return need(parser, ")", err);
}

static Status read_prefix(Parser *parser, json_t *term, json_t **out, Error *err)
{
    json_t *value;
    TRY(read_literal(parser, &value, err));
    const char *pattern = json_is_string(value) ? json_string_value(value) : "";
    SCOPED(buffer_free) Buffer prefix = {0};
    for (; *pattern && *pattern != '%' && *pattern != '_'; pattern++) {
        pattern += *pattern == '\\' && pattern[1];
        buffer_append_byte(&prefix, (uint8_t)*pattern);
    }
    if (!text_equal(pattern, "%"))
        return FAIL(err, ERR_INVALID, "LIKE takes only a prefix and %%; write _ as \\_");
    *out = node(parser, "starts-with", "term", term, "value",
                json_give(json_text(buffer_string(&prefix)), parser->arena));
    return OK;
}

static Status read_range(Parser *parser, json_t *term, json_t **out, Error *err)
{
    json_t *from, *to;
    TRY(read_against(parser, "gt-eq", term, &from, err));
    TRY(need(parser, "AND", err));
    TRY(read_against(parser, "lt-eq", term, &to, err));
    *out = node(parser, "and", "left", from, "right", to);
    return OK;
}

static Status read_test(Parser *parser, json_t **out, Error *err)
{
    static const char *const comparisons[][2] = {
        {"<=", "lt-eq"}, {">=", "gt-eq"}, {"<>", "not-eq"}, {"!=", "not-eq"},
        {"==", "eq"},    {"=", "eq"},     {"<", "lt"},      {">", "gt"}};
    SCOPED(buffer_free) Buffer name = {0};
    TRY(read_name(parser, &name, err));
    json_t *term = json_give(json_text(buffer_string(&name)), parser->arena);
    for (size_t i = 0; i < COUNT_OF(comparisons); i++) {
        if (take(parser, comparisons[i][0]))
            return read_against(parser, comparisons[i][1], term, out, err);
    }
    const bool is = take(parser, "is"), negated = take(parser, "not");
    if (is && take(parser, "null"))
        *out = node(parser, "is-null", "term", term, NULL, NULL);
    else if (is && take(parser, "nan"))
        *out = node(parser, "is-nan", "term", term, NULL, NULL);
    else if (is)
        return expected(parser, "NULL or NAN", err);
    else if (take(parser, "in"))
        TRY(read_set(parser, term, out, err));
    else if (take(parser, "like"))
        TRY(read_prefix(parser, term, out, err));
    else if (take(parser, "between"))
        TRY(read_range(parser, term, out, err));
    else
        return expected(parser, "a comparison", err);
    if (negated)
        *out = node(parser, "not", "child", *out, NULL, NULL);
    return OK;
}

static Status read_joined(Parser *parser, bool by_or, json_t **out, Error *err);

static Status read_operand(Parser *parser, json_t **out, Error *err)
{
    if (++parser->parts > PARTS_MAX)
        return FAIL(err, ERR_INVALID, "the expression has more than %d parts", PARTS_MAX);
    if (take(parser, "not")) {
        TRY(read_operand(parser, out, err));
        *out = node(parser, "not", "child", *out, NULL, NULL);
        return OK;
    }
    if (!take(parser, "("))
        return read_test(parser, out, err);
    TRY(read_joined(parser, true, out, err));
    return need(parser, ")", err);
}

static Status read_joined(Parser *parser, bool by_or, json_t **out, Error *err)
{
    const char *word = by_or ? "or" : "and";
    *out = NULL;
    do {
        json_t *next;
        TRY(by_or ? read_joined(parser, false, &next, err) : read_operand(parser, &next, err));
        *out = *out ? node(parser, word, "left", *out, "right", next) : next;
    } while (take(parser, word));
    return OK;
}

Status expression_parse(const char *text, Arena *arena, json_t **out, Error *err)
{
    Parser parser = {.next = text, .arena = arena};
    skip_space(&parser);
    if (*parser.next == '{')
        return json_parse(bytes_of(text), arena, out, err) == OK ? OK : ERR_INVALID;
    const bool is_true = take(&parser, "true");
    if (is_true || take(&parser, "false"))
        *out = json_boolean(is_true);
    else
        TRY(read_joined(&parser, true, out, err));
    skip_space(&parser);
    return *parser.next ? expected(&parser, "AND, OR or the end", err) : OK;
}
