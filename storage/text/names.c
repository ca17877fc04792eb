#include "storage/text/names.h"

#include "base/text.h"
#include "storage/text/lexer.h"

#include <locale.h>
#include <pthread.h>
#include <wctype.h>

// Bounds on the other spellings that are remembered, since a body chooses them.
#define REMEMBERED_MAX 1024
#define REMEMBERED_SIZE_MAX 256

static locale_t unicode; // NULL on a system without it, where only ASCII letters have a case.

static void open_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static void append_folded(Bytes name, bool folds_spaces, Buffer *out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    for (size_t at = 0; at < name.size;) {
        uint32_t code = name.data[at];
        const size_t size = utf8_decode(bytes_at(name.data + at, name.size - at), &code);
        at += MAX(size, 1);
        if (code >= 0x80)
            pthread_once(&once, open_unicode);
        if (code >= 0x80 && unicode)
            code = towlower_l(towupper_l(code, unicode), unicode); // Greek has two small sigmas.
        else if (code >= 'A' && code <= 'Z')
            code += 'a' - 'A';
        utf8_append(out, folds_spaces && (code == ' ' || code == 0xa0) ? '_' : code);
    }
}

void name_fold_case(Bytes name, Buffer *out)
{
    append_folded(name, false, out);
}

static Bytes fold(Bytes name, Buffer *out)
{
    append_folded(lexer_trim(name), true, out);
    return buffer_bytes(out);
}

static NameEntry *put(NameIndex *names, Map *map, Bytes name, size_t index)
{
    NameEntry *entry = map_get(map, name);
    if (!entry) {
        entry = ARENA_NEW(names->arena, NameEntry);
        entry->name = arena_copy(names->arena, name);
        map_put(map, entry->name, entry, names->arena);
    }
    entry->index = index;
    return entry;
}

size_t names_add(NameIndex *names, Bytes name)
{
    SCOPED(buffer_free) Buffer scratch = {0};
    const Bytes folded = fold(name, &scratch);
    put(names, &names->spelled, name, names->count);
    put(names, &names->folded, folded,
        map_has(&names->folded, folded) ? NAME_AMBIGUOUS : names->count);
    return names->count++;
}

size_t names_search(NameIndex *names, Bytes name, size_t position)
{
    const NameEntry *entry = map_get(&names->spelled, name);
    if (!entry) {
        SCOPED(buffer_free) Buffer scratch = {0};
        const NameEntry *alike = map_get(&names->folded, fold(name, &scratch));
        const size_t index = alike ? alike->index : NAME_UNKNOWN;
        if (name.size > REMEMBERED_SIZE_MAX ||
            names->spelled.entries.count > 2 * names->count + REMEMBERED_MAX)
            return index;
        entry = put(names, &names->spelled, name, index);
    }
    if (position < names->recent.count)
        names->recent.items[position] = entry;
    else if (position == names->recent.count)
        VEC_PUSH(names->arena, names->recent, entry);
    return entry->index;
}

NameRole name_role(Bytes name)
{
    name = lexer_trim(name);
    if (text_is_word(name, "_op"))
        return NAME_OPERATION;
    return text_is_word(name, "_snapshot_id") || text_is_word(name, "__index_level_0__")
               ? NAME_IGNORED
               : NAME_COLUMN;
}

bool name_is_reserved(Bytes name)
{
    static const char *const reserved[] = {"_file",
                                           "_pos",
                                           "_deleted",
                                           "_spec_id",
                                           "_partition",
                                           "_row_id",
                                           "_last_updated_sequence_number"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (bytes_equal(name, bytes_of(reserved[i])))
            return true;
    }
    return false;
}
