#include "cli/command.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/names.h"

#include <ctype.h>
#include <stdlib.h>

bool flag_is_operand(const Flag *flag)
{
    return flag->kind == FLAG_OPERAND || flag->kind == FLAG_OPERANDS;
}

const Flag *command_flag(const Command *command, Bytes name)
{
    for (size_t i = 0; i < command->flag_count; i++) {
        const Flag *flag = &command->flags[i];
        if (!flag_is_operand(flag) && bytes_equal(name, bytes_of(flag->name)))
            return flag;
    }
    return NULL;
}

const char *flag_variable(const Command *command, const Flag *flag, Arena *arena)
{
    // Kafka's and the registry's settings hold secrets, and a dry run does no harm.
    const Flag *common = command_flag(command, bytes_of(SERVER_FLAG));
    if (common && flag < common && !text_equal(flag->name, "kafka") &&
        !text_equal(flag->name, "schema-registry") && !text_equal(flag->name, "dry-run"))
        return NULL;
    char *name = arena_printf(arena, "FRAZIL_%s", flag->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

static Status set_flag(const Flag *flag, const char *value, Arena *arena, void *options, Error *err)
{
    void *member = (char *)options + flag->offset;
    if (flag->kind == FLAG_TEXT || flag->kind == FLAG_OPERAND)
        *(const char **)member = value;
    else if (flag->kind == FLAG_LIST || flag->kind == FLAG_OPERANDS)
        VEC_PUSH(arena, *(Strings *)member, value);
    else if (text_equal(value, "1") || text_equal(value, "0"))
        *(bool *)member = *value == '1';
    else if (!text_to_bool(bytes_of(value), member))
        return FAIL(err, ERR_INVALID, "--%s is true or false, not \"%s\"", flag->name, value);
    return OK;
}

static Status read_variable(const Flag *flag, const char *name, Arena *arena, const char **out,
                            Error *err)
{
    if (!text_equal(flag->value_name, "FILE"))
        return file_or_variable(name, arena, out, err);
    // Whoever sets FRAZIL_TLS_KEY_FILE means the key's file, and not a file with its path.
    *out = getenv(arena_printf(arena, "%s_FILE", name));
    if (!*out || !**out)
        *out = getenv(name);
    return OK;
}

static Status set_unnamed_flag(const Flag *flag, const char *variable, Arena *arena, void *options,
                               Error *err)
{
    if (flag->kind == FLAG_OPERAND)
        return FAIL(err, ERR_INVALID, "%s is missing", flag->value_name);
    if (flag->kind == FLAG_OPERANDS)
        return OK;
    const char *value = NULL;
    if (variable)
        TRY(read_variable(flag, variable, arena, &value, err));
    if (!value || !*value)
        value = flag->fallback;
    if (!value)
        return OK;
    if (flag->kind != FLAG_LIST)
        return set_flag(flag, value, arena, options, err);
    char *rest = arena_strdup(arena, value);
    for (const char *item; (item = strtok_r(rest, ";", &rest));)
        TRY(set_flag(flag, item, arena, options, err));
    return OK;
}

static Status find_operand(const Command *command, const char *argument, const bool *named,
                           const Flag **out, Error *err)
{
    for (size_t i = 0; i < command->flag_count; i++) {
        *out = &command->flags[i];
        if ((*out)->kind == FLAG_OPERANDS || ((*out)->kind == FLAG_OPERAND && !named[i]))
            return *argument || (*out)->kind == FLAG_OPERANDS
                       ? OK
                       : FAIL(err, ERR_INVALID, "%s is empty", (*out)->value_name);
    }
    return FAIL(err, ERR_INVALID, "unexpected argument \"%s\"", argument);
}

static Status find_flag(const Command *command, const char *argument, Arena *arena,
                        const Flag **out, Error *err)
{
    const char *name = arena_string(arena, bytes_at(argument + 2, strcspn(argument + 2, "=")));
    *out = command_flag(command, bytes_of(name));
    if (*out)
        return OK;
    Guess guess = {.typed = name};
    for (size_t i = 0; i < command->flag_count; i++)
        if (!flag_is_operand(&command->flags[i]))
            guess_consider(&guess, command->flags[i].name);
    return guess.best
               ? FAIL(err, ERR_INVALID, "unknown flag --%s: did you mean --%s?", name, guess.best)
               : FAIL(err, ERR_INVALID, "unknown flag --%s", name);
}

// `rest` starts with the flag, and is moved on if the next argument is its value.
static Status read_value(const Flag *flag, char *const **rest, const char **out, Error *err)
{
    const char *equals = strchr(**rest, '='), *next = (*rest)[1];
    *out = equals ? equals + 1 : flag->kind == FLAG_SWITCH ? "true" : NULL;
    if (!*out && next && !text_starts_with(next, "--"))
        *out = *++*rest;
    return *out && **out ? OK : FAIL(err, ERR_INVALID, "--%s needs a value", flag->name);
}

Status command_parse(const Command *command, char *const *arguments, Arena *arena, void *options,
                     Error *err)
{
    bool *named = ARENA_ARRAY(arena, bool, command->flag_count);
    for (bool has_flags = true; *arguments; arguments++) {
        const Flag *flag;
        const char *value = *arguments;
        if (has_flags && text_equal(value, "--")) {
            has_flags = false;
            continue;
        }
        if (has_flags && text_starts_with(value, "--")) {
            TRY(find_flag(command, value, arena, &flag, err));
            TRY(read_value(flag, &arguments, &value, err));
        } else {
            TRY(find_operand(command, value, named, &flag, err));
        }
        TRY(set_flag(flag, value, arena, options, err));
        named[flag - command->flags] = true;
    }
    // A token outranks a credential, but a variable must not outrank a flag.
    const Flag *credential = command_flag(command, bytes_of("credential"));
    const bool is_caller_named = credential && named[credential - command->flags];
    for (size_t i = 0; i < command->flag_count; i++) {
        const Flag *flag = &command->flags[i];
        if (!named[i] && !(is_caller_named && text_equal(flag->name, "token")))
            TRY(set_unnamed_flag(flag, flag_variable(command, flag, arena), arena, options, err));
    }
    return OK;
}

Status flag_number(const char *name, const char *text, int64_t least, int64_t most, int64_t *out,
                   Error *err)
{
    if (!text_to_int64(bytes_of(text), out) || *out < least || *out > most)
        return FAIL(err, ERR_INVALID, "--%s is a number from %lld to %lld, not \"%s\"", name,
                    (long long)least, (long long)most, text);
    return OK;
}
