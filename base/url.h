// The host in a URL, or in a bare HOST[:PORT].
#pragma once
#include "base/bytes.h"

Bytes url_host(const char *url);       // Borrowed from it. An IPv6 address keeps its brackets.
bool url_is_loopback(const char *url); // By its spelling alone: no name is looked up.
