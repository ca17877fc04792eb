// How a client that holds no keys reaches a table's files: by vended credentials or remote signing.
#pragma once
#include "api/api.h"

// Adds to a table's reply, which has a "config", what X-Iceberg-Access-Delegation asks for and the
// server offers. It cannot fail, since the table may have just been created: without an answer from
// STS it logs the cause and adds nothing.
void delegation_add(Request *request, const TableName *name, const char *uuid, json_t *reply);
