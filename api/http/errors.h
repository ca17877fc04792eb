// Failures as replies, in the shape of Iceberg's errors.
#pragma once
#include "api/http/request.h"

// Replaces whatever the reply held. A failure of the server's own is logged here, and only here.
void reply_failure(Request *request, Status status, const Error *err);
void reply_error(Request *request, unsigned code, const char *type, const char *message);
