#include "storage/text/lexer.h"

#include "base/status.h"

// The length of the space at the start or the end of the text, or 0.
static size_t space_size(Bytes text, bool at_end)
{
    static const char *const spaces[] = {" ",          "\t",     "\r",     "\n",    NO_BREAK_SPACE,
                                         NARROW_SPACE, "\u200b", "\u3000", "\ufeff"};
    for (size_t i = 0; i < COUNT_OF(spaces); i++) {
        const size_t size = strlen(spaces[i]);
        if (size <= text.size &&
            memcmp(text.data + (at_end ? text.size - size : 0), spaces[i], size) == 0)
            return size;
    }
    return 0;
}

Bytes lexer_trim_slowly(Bytes text)
{
    for (size_t size; (size = space_size(text, false));)
        text = bytes_at(text.data + size, text.size - size);
    for (size_t size; (size = space_size(text, true));)
        text.size -= size;
    return text;
}
