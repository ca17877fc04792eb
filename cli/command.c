#include "cli/command.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

static const char *variable_of(const Flag *flag, Arena *arena)
{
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
    else if (flag->kind == FLAG_LIST)
        VEC_PUSH(arena, *(Strings *)member, value);
    else if (text_equal(value, "1") || text_equal(value, "0"))
        *(bool *)member = *value == '1';
    else if (!text_to_bool(bytes_of(value), member))
        return FAIL(err, ERR_INVALID, "--%s is true or false, not \"%s\"", flag->name, value);
    return OK;
}

static Status read_variable(const Flag *flag, Arena *arena, const char **out, Error *err)
{
    const char *name = variable_of(flag, arena);
    if (!text_equal(flag->value_name, "FILE"))
        return file_or_variable(name, arena, out, err);
    // Whoever sets FRAZIL_TLS_KEY_FILE means the key's file, and not a file with its path.
    *out = getenv(arena_printf(arena, "%s_FILE", name));
    if (!*out || !**out)
        *out = getenv(name);
    return OK;
}

static Status set_unnamed_flag(const Flag *flag, Arena *arena, void *options, Error *err)
{
    if (flag->kind == FLAG_OPERAND)
        return FAIL(err, ERR_INVALID, "%s is missing", flag->value_name);
    const char *value;
    TRY(read_variable(flag, arena, &value, err));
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

static Status find_flag(const Command *command, const char *argument, const bool *named,
                        const Flag **out, Error *err)
{
    if (!text_starts_with(argument, "--")) {
        for (size_t i = 0; i < command->flag_count; i++) {
            *out = &command->flags[i];
            if ((*out)->kind == FLAG_OPERAND && !named[i])
                return OK;
        }
        return FAIL(err, ERR_INVALID, "unexpected argument \"%s\"", argument);
    }
    const Bytes name = bytes_at(argument + 2, strcspn(argument + 2, "="));
    for (size_t i = 0; i < command->flag_count; i++) {
        *out = &command->flags[i];
        if ((*out)->kind != FLAG_OPERAND && bytes_equal(name, bytes_of((*out)->name)))
            return OK;
    }
    return FAIL(err, ERR_INVALID, "unknown flag --%.*s", BYTES_SHOWN(name));
}

Status command_parse(const Command *command, char *const *arguments, Arena *arena, void *options,
                     Error *err)
{
    bool *named = ARENA_ARRAY(arena, bool, command->flag_count);
    while (*arguments) {
        const Flag *flag;
        TRY(find_flag(command, *arguments, named, &flag, err));
        const char *value = strchr(*arguments++, '=');
        if (flag->kind == FLAG_OPERAND)
            value = arguments[-1];
        else if (value)
            value++;
        else if (flag->kind == FLAG_SWITCH)
            value = "true";
        else if (*arguments && !text_starts_with(*arguments, "--"))
            value = *arguments++;
        if (!value || !*value)
            return FAIL(err, ERR_INVALID, "--%s needs a value", flag->name);
        TRY(set_flag(flag, value, arena, options, err));
        named[flag - command->flags] = true;
    }
    for (size_t i = 0; i < command->flag_count; i++)
        if (!named[i])
            TRY(set_unnamed_flag(&command->flags[i], arena, options, err));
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

void command_print_help(const Command *command, FILE *out)
{
    SCOPED(arena_release) Arena scratch = {0};
    fprintf(out, "Usage: frazil %s", command->name);
    for (size_t i = 0; i < command->flag_count; i++) {
        if (command->flags[i].kind == FLAG_OPERAND)
            fprintf(out, " %s", command->flags[i].value_name);
    }
    fprintf(out, " [flags]\n\n%s.\n\nFlags:\n", command->summary);
    for (size_t i = 0; i < command->flag_count; i++) {
        const Flag *flag = &command->flags[i];
        if (flag->kind == FLAG_OPERAND)
            continue;
        fprintf(out, "  --%s%s%s  (%s)\n      %s", flag->name, flag->value_name ? " " : "",
                flag->value_name ? flag->value_name : "", variable_of(flag, &scratch), flag->help);
        if (flag->fallback)
            fprintf(out, " Default: %s", flag->fallback);
        if (flag->kind == FLAG_LIST)
            fputs(" Repeatable; in the variable, put ; between values.", out);
        fputc('\n', out);
    }
    fputs("\nA variable's name with _FILE added names a file that holds its value.\n", out);
    fprintf(out, "\nExample:\n  %s\n", command->example);
}

void command_print_line(const char *text)
{
    for (const char *at = text; *at; at++)
        putchar(iscntrl((unsigned char)*at) ? ' ' : *at);
    putchar('\n');
}
