// Help and the man page, both made from the commands' own definitions.
#pragma once
#include "cli/command.h"

#include <stdio.h>

void manual_print_overview(FILE *out);
// The commands that start with a word, such as "job". False, and nothing, if there are none.
bool manual_print_family(const char *word, FILE *out);
void manual_print_command(const Command *command, FILE *out);
