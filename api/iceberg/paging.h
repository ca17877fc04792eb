// Listings in pages. The token is the last name of a page, so entries that come or go meanwhile
// shift nothing.
#pragma once
#include "api/api.h"

// Without `pageToken` it is the whole listing, since some clients never ask for a second page.
// Otherwise it asks for one name more than the client did, to learn whether more follow.
MUST_USE Status page_from_query(Request *request, Page *out, Error *err);

// Cuts the names down to the client's page, and replies with item(context, name) for each under
// `key`, and the next token.
typedef json_t *PageItem(const void *context, const char *name);
void page_reply(Request *request, Page page, Strings names, const char *key, PageItem *item,
                const void *context);

// For a name in the namespace that is the context: {"namespace", "name"}, and one array of both.
PageItem page_item_identifier, page_item_path;
