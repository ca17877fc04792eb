// Serves the web console. Its files hold no data, so anyone may have them.
#pragma once
#include "api/api.h"

Handler get_console;

typedef struct ConsoleFile {
    const char *name;
    Bytes contents;
} ConsoleFile;

// Those of clients/console/site, which the build embeds. The last has no name.
extern const ConsoleFile console_files[];
