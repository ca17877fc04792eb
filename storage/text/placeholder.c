#include "storage/text/placeholder.h"

#include "base/json.h"
#include "base/text.h"

#include <openssl/evp.h>

Placeholder placeholder_of(const char *text, Arena *arena)
{
    Placeholder made = {.text = arena_copy(arena, bytes_of(text))};
    Buffer form = {0};
    base64_append(&form, made.text);
    made.base64 = buffer_move(&form, arena);

    uint8_t digest[EVP_MAX_MD_SIZE] = {0}; // A UUID of version 3.
    EVP_Digest(text, made.text.size, digest, NULL, EVP_md5(), NULL);
    digest[6] = (digest[6] & 0x0f) | 0x30;
    digest[8] = (digest[8] & 0x3f) | 0x80;
    uuid_append(&form, digest);
    made.uuid = buffer_move(&form, arena);

    for (const char *mark = "{:"; *mark; mark++) { // An hstore, as JSON in a string.
        buffer_append_byte(&form, (uint8_t)*mark);
        json_write_string(&form, made.text);
    }
    buffer_append_byte(&form, '}');
    made.json_map = buffer_move(&form, arena);
    return made;
}

static bool is_plain(const Placeholder *placeholder, const Datum *datum)
{
    if (datum->kind == DATUM_STORED)
        return datum->column->type->kind == TYPE_BINARY &&
               bytes_equal(column_get(datum->column, datum->slot).bytes, placeholder->text);
    return datum_is_text(datum) && (bytes_equal(datum->text, placeholder->text) ||
                                    bytes_equal(datum->text, placeholder->base64));
}

// An array of integers has one for each byte.
static bool is_spelled_out(const Placeholder *placeholder, const Datum *array)
{
    for (size_t i = 0; i < placeholder->text.size; i++) {
        int64_t number;
        if (!datum_to_int64(array + 1 + i, &number) || number != (int8_t)placeholder->text.data[i])
            return false;
    }
    return true;
}

bool placeholder_matches(const Placeholder *placeholder, const Datum *column)
{
    if (!datum_is_nested(column))
        return is_plain(placeholder, column) ||
               bytes_equal(datum_text(column), placeholder->json_map);
    if (column->kind == DATUM_OBJECT)
        return column->span == 2 && bytes_equal(column[1].name, placeholder->text);
    if (column->span == 2 && (is_plain(placeholder, column + 1) ||
                              bytes_equal(datum_text(column + 1), placeholder->uuid)))
        return true;
    if (column->span == 4 && column[1].span == 3) // A map's one pair.
        return is_plain(placeholder, column + 2) && is_plain(placeholder, column + 3);
    return column->span == placeholder->text.size + 1 && is_spelled_out(placeholder, column);
}
