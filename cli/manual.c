#include "cli/manual.h"

#include "base/buffer.h"
#include "base/text.h"
#include "cli/commands.h"

#define TAGLINE "an Apache Iceberg REST catalog that keeps its tables in shape"
#define ON_VARIABLES                                                                               \
    "The common flags, --dry-run, --kafka, --schema-registry and the flags of commands that call " \
    "no server have variables: --ca-file is FRAZIL_CA_FILE. Put ; between the values of a "        \
    "repeatable flag. With _FILE added, a variable names a file that holds the value."

static const char *usage_of(const Command *command, Arena *arena)
{
    const char *text = command->name;
    for (size_t i = 0; i < command->flag_count; i++)
        if (flag_is_operand(&command->flags[i]))
            text = arena_printf(arena, "%s %s", text, command->flags[i].value_name);
    return arena_printf(arena, "frazil %s%s", text, command->flag_count ? " [flags]" : "");
}

static const char *form_of(const Flag *flag, Arena *arena)
{
    return arena_printf(arena, "--%s%s%s", flag->name, flag->value_name ? " " : "",
                        flag->value_name ? flag->value_name : "");
}

static const char *meaning_of(const Flag *flag, Arena *arena)
{
    return arena_printf(arena, "%s%s%s%s", flag->help, flag->fallback ? " Default: " : "",
                        flag->fallback ? flag->fallback : "",
                        flag->kind == FLAG_LIST ? " Repeatable." : "");
}

// The commands of two words get one line for each first word.
static void print_section(const Section *section, FILE *out)
{
    fprintf(out, "\n%s:\n", section->title);
    const Command *const *commands = section->commands.items;
    for (size_t i = 0; i < section->commands.count;) {
        char word[32];
        snprintf(word, sizeof word, "%.*s", (int)strcspn(commands[i]->name, " "),
                 commands[i]->name);
        fprintf(out, "  %-11s ", word);
        if (command_word_count(commands[i]) == 1)
            fputs(commands[i++]->summary, out);
        else
            for (const size_t first = i;
                 i < section->commands.count && command_starts_with(commands[i], word); i++)
                fprintf(out, "%s%s", i > first ? " | " : "", commands[i]->name + strlen(word) + 1);
        fputc('\n', out);
    }
}

void manual_print_overview(FILE *out)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Sections all = commands_all(&scratch);
    fputs("frazil: " TAGLINE ".\n\nUsage: frazil COMMAND [flags]\n", out);
    for (size_t i = 0; i < all.count; i++)
        print_section(&all.items[i], out);
    fputs("  help        Show this, or with a command's name, its flags and an example\n"
          "  --version   Show the version\n",
          out);
}

bool manual_print_family(const char *word, FILE *out)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Sections all = commands_all(&scratch);
    bool has_any = false;
    for (size_t i = 0; i < all.count; i++) {
        for (size_t j = 0; j < all.items[i].commands.count; j++) {
            const Command *command = all.items[i].commands.items[j];
            if (!command_starts_with(command, word))
                continue;
            fprintf(out, "  %-17s %s\n", command->name, command->summary);
            has_any = true;
        }
    }
    return has_any;
}

void manual_print_command(const Command *command, FILE *out)
{
    SCOPED(arena_release) Arena scratch = {0};
    fprintf(out, "Usage: %s\n\n%s.\n", usage_of(command, &scratch), command->summary);
    const char *title = "\nFlags:\n";
    for (size_t i = 0; i < command->flag_count; i++) {
        const Flag *flag = &command->flags[i];
        if (flag_is_operand(flag))
            continue;
        const char *variable = flag_variable(command, flag, &scratch);
        fprintf(out, "%s  %s%s\n      %s\n", title, form_of(flag, &scratch),
                variable ? arena_printf(&scratch, "  (%s)", variable) : "",
                meaning_of(flag, &scratch));
        title = "";
    }
    if (!*title)
        fputs("\nA variable's name with _FILE added names a file that holds its value.\n"
              "For a repeatable flag, put ; between the values.\n",
              out);
    fprintf(out, "\nExample:\n  %s\n", command->example);
}

// A line of text after a line of requests, in which nothing counts as markup or is made prettier.
static void roff(const char *requests, const char *text)
{
    printf("%s\n\\&", requests);
    for (Bytes rest = bytes_of(text); rest.size;) {
        uint32_t code = 0;
        const size_t size = MAX(utf8_decode(rest, &code), 1);
        const char *name = code == '-'    ? "\\-"
                           : code == '\\' ? "\\e"
                           : code == '\'' ? "\\(aq"
                           : code == '`'  ? "\\(ga"
                                          : NULL;
        if (name)
            fputs(name, stdout);
        else
            printf(code < 0x80 ? "%c" : "\\[u%04X]", (unsigned)code);
        rest = bytes_at(rest.data + size, rest.size - size);
    }
    putchar('\n');
}

static void roff_flags(const Flag *flags, size_t count, Arena *arena)
{
    for (size_t i = 0; i < count; i++) {
        if (flag_is_operand(&flags[i]))
            continue;
        roff(".TP\n.B", form_of(&flags[i], arena));
        roff(".", meaning_of(&flags[i], arena));
    }
}

static Status print_man_page(const void *options, Arena *arena, Error *err)
{
    (void)options, (void)err;
    puts(".TH FRAZIL 1 \"\" \"frazil " FRAZIL_VERSION
         "\"\n.nh\n.ad l\n.SH NAME\nfrazil \\- " TAGLINE);
    roff(".SH SYNOPSIS", "frazil COMMAND [flags]");
    roff(".SH DESCRIPTION",
         "frazil serve runs the catalog. Most other commands call a running one over HTTP, and "
         "take the common flags. "
         "A table is named as NAMESPACE.TABLE, with double quotes around a part that holds a dot.");
    roff(".PP", ON_VARIABLES);
    const Sections all = commands_all(arena);
    const Command *caller = NULL;
    for (size_t i = 0; i < all.count; i++) {
        roff(".SH", all.items[i].title);
        for (size_t j = 0; j < all.items[i].commands.count; j++) {
            const Command *command = all.items[i].commands.items[j];
            const Flag *common = command_flag(command, bytes_of(SERVER_FLAG));
            caller = common ? command : caller;
            roff(".SS", usage_of(command, arena));
            roff(".PP", arena_printf(arena, "%s.", command->summary));
            roff_flags(command->flags,
                       common ? (size_t)(common - command->flags) : command->flag_count, arena);
            roff(".PP\n.EX", command->example);
            puts(".EE");
        }
    }
    const Flag *common = caller ? command_flag(caller, bytes_of(SERVER_FLAG)) : NULL;
    roff(".SH", "Common flags");
    roff_flags(common, common ? caller->flag_count - (size_t)(common - caller->flags) : 0, arena);
    roff(".SH", "Exit status");
    for (const ExitCode *exit = exit_codes; exit->meaning; exit++)
        roff(arena_printf(arena, ".TP\n.B %d", exit->code), exit->meaning);
    return OK;
}

const Command manual_commands[] = {
    {"man", "Print the manual page", "frazil man | man -l -", NULL, 0, 1, print_man_page},
    {0},
};
