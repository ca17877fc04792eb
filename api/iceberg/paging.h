// Listings in pages. The token is the last name of a page, so entries that come or go meanwhile
// shift nothing.
#pragma once
#include "api/api.h"

// Replies with the entries of one kind that the caller may know of: namespaces in the query's
// parent, and others in the path's namespace. Without `pageToken` it is the whole listing, since
// some clients never ask for a second page.
MUST_USE Status reply_listing(Request *request, const char *kind, Error *err);
