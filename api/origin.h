// With no authentication, a web page that the operator opens could use the server: by posting to it
// from elsewhere, or by pointing a name of its own at loopback. Browsers give both away in headers.
#pragma once
#include "api/api.h"

// ERR_FORBIDDEN for an Origin other than the Host and, on loopback, for a Host that is not local.
MUST_USE Status origin_check(Request *request, Error *err);
