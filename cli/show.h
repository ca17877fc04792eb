// The server's JSON, for people: times and sizes spelled out, and names with dots. Each function
// prints the JSON itself instead under --json. Those with a status only ever return OK, for a
// command to end with.
#pragma once
#include "cli/client.h"
#include "cli/screen.h"

#define SHOWN_NAME "" // In place of a path: the dotted name that the item's own members make up.

typedef struct ShownColumn {
    const char *title;
    const char *path; // Of a member, with a dot for each step inwards.
} ShownColumn;

const char *text_at(const json_t *object, const char *key); // Empty if there is none.
const char *shown_at(const json_t *object, const char *path, Arena *arena);
// Why a job failed, what it did, or else why it runs, in a line.
const char *shown_outcome(const json_t *job, Arena *arena);

void show_json(const json_t *value); // Whatever the flags say.
// The array under `key`, a row for each item. The last column has no title.
Status show_list(const Client *client, const json_t *reply, const char *key,
                 const ShownColumn *columns);
Status show_object(const Client *client, const json_t *object); // A line for each member.
PRINTF_LIKE(3, 4)
Status show_outcome(const Client *client, const json_t *reply, const char *format, ...);
