// `frazil completion`: a few lines for a shell, which then asks the program itself for each word.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/show.h"

#include <stdio.h>
#include <unistd.h>

#define PATIENCE_SECONDS 2

static const struct {
    const char *shell, *script;
} scripts[] = {
    {"bash", "_frazil() {\n"
             "    mapfile -t COMPREPLY < <(\"$1\" completion words -- "
             "\"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
             "}\n"
             "complete -o default -F _frazil frazil\n"},
    {"zsh", "_frazil() {\n"
            "    local -a found=(${(f)\"$($words[1] completion words -- \"${(@)words[2,CURRENT]}\" "
            "2>/dev/null)\"})\n"
            "    if ((#found)); then compadd -a found; else _files; fi\n"
            "}\n"
            "compdef _frazil frazil\n"},
    {"fish", "function __frazil\n"
             "    set -l current (commandline -ct)\n"
             "    frazil completion words -- (commandline -opc)[2..] \"$current\" 2>/dev/null\n"
             "end\n"
             "complete -c frazil -a '(__frazil)'\n"},
};

typedef struct CompletionOptions {
    Client client;
    const char *shell;
    Strings words;
} CompletionOptions;

static const Flag flags[] = {
    {"shell", "bash|zsh|fish", FLAG_OPERAND, offsetof(CompletionOptions, shell), NULL, NULL},
    {"words", "[WORD...]", FLAG_OPERANDS, offsetof(CompletionOptions, words), NULL, NULL},
    CLIENT_FLAGS,
};

// A name that a shell would read as more than text is not offered.
static void offer(const char *candidate, const char *typed)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    if (text_starts_with(candidate, typed) && !candidate[strspn(candidate, plain)])
        puts(candidate);
}

// With no `first`, the first words; or else the second words that go with it.
static void offer_commands(const char *first, const char *typed, Arena *arena)
{
    const Sections all = commands_all(arena);
    const char *last = NULL;
    for (size_t i = 0; i < all.count; i++) {
        for (size_t j = 0; j < all.items[i].commands.count; j++) {
            const Command *command = all.items[i].commands.items[j];
            const Strings words = text_split(command->name, ' ', arena);
            if (!first && !text_equal(words.items[0], last))
                offer(last = words.items[0], typed);
            else if (words.count > 1 && text_equal(words.items[0], first))
                offer(words.items[1], typed);
        }
    }
}

// What the word after these arguments is the value of, or NULL. Notes the server and the ref.
static const Flag *flag_awaited(const Command *command, Strings before, Client *client)
{
    const Flag *awaited = NULL;
    size_t operands = 0;
    for (size_t i = 0; i < before.count; i++) {
        const char *word = before.items[i];
        if (awaited && text_equal(awaited->name, SERVER_FLAG))
            client->server = word;
        if (awaited && text_equal(awaited->name, "ref"))
            client->ref = word;
        const Flag *flag =
            text_starts_with(word, "--") ? command_flag(command, bytes_of(word + 2)) : NULL;
        operands += !awaited && !text_starts_with(word, "--");
        awaited = flag && flag->kind != FLAG_SWITCH ? flag : NULL;
    }
    for (size_t i = 0; !awaited && i < command->flag_count; i++)
        if (flag_is_operand(&command->flags[i]) && operands-- == 0)
            awaited = &command->flags[i];
    return awaited;
}

static Status read_ref_names(const Client *client, Arena *arena, Strings *out, Error *err)
{
    json_t *reply;
    TRY(client_call(client, "GET", REFS_PATH, NULL, arena, &reply, err));
    const json_t *refs = json_member(reply, "refs");
    *out = (Strings){0};
    for (size_t i = 0; i < json_array_size(refs); i++)
        VEC_PUSH(arena, *out, text_at(json_array_get(refs, i), "name"));
    return OK;
}

static Status offer_words(Client client, Strings words, Arena *arena, Error *err)
{
    if (words.count > 1 && text_equal(words.items[0], "help"))
        words = (Strings){words.items + 1, words.count - 1, 0};
    const char *typed = words.count ? words.items[--words.count] : "";
    const char *const first[] = {words.count ? words.items[0] : NULL,
                                 words.count > 1 ? words.items[1] : NULL, NULL};
    const Command *command = commands_find((char *const *)first);
    if (!command) {
        if (words.count < 2)
            offer_commands(first[0], typed, arena);
        return OK;
    }
    for (size_t i = 0; *typed == '-' && i < command->flag_count; i++)
        if (!flag_is_operand(&command->flags[i]))
            offer(arena_printf(arena, "--%s", command->flags[i].name), typed);
    const size_t used = command_word_count(command);
    const Flag *flag =
        flag_awaited(command, (Strings){words.items + used, words.count - used, 0}, &client);
    const bool is_ref = flag && text_equal(flag->value_name, REF_VALUE);
    if (*typed == '-' || !flag || !(is_ref || text_equal(flag->value_name, TABLE_VALUE)))
        return OK;
    alarm(PATIENCE_SECONDS); // The shell is frozen meanwhile.
    Strings names;
    TRY((is_ref ? read_ref_names : client_table_names)(&client, arena, &names, err));
    alarm(0);
    for (size_t i = 0; i < names.count; i++)
        offer(names.items[i], typed);
    return OK;
}

static Status complete(const void *opaque, Arena *arena, Error *err)
{
    const CompletionOptions *options = opaque;
    if (text_equal(options->shell, "words"))
        return offer_words(options->client, options->words, arena, err);
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        if (text_equal(options->shell, scripts[i].shell)) {
            fputs(scripts[i].script, stdout);
            return OK;
        }
    }
    return FAIL(err, ERR_INVALID, "the shell is bash, zsh or fish, not \"%s\"", options->shell);
}

const Command completion_commands[] = {
    {"completion", "Print what makes a shell complete commands, flags, tables and refs",
     "source <(frazil completion bash)", TAKES(flags, CompletionOptions), complete},
    {0},
};
