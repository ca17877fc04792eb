// Copies a whole catalog between a SQLite file and PostgreSQL. Only server/db/files.c uses this.
#pragma once
#include "server/db/db.h"

// ERR_EXISTS if the database at `url` holds a catalog. It changes nothing.
MUST_USE Status transfer_check_vacant(const char *url, Error *err);

// Into a vacant database, in one transaction. No other process may have the file open. From then on
// it counts as a copy (db_file_copy()), so that it is not served beside the new database.
MUST_USE Status transfer_to_postgres(const char *file, const char *url, Error *err);

// One moment of the database, into a new file of the same version. It holds up no writer.
MUST_USE Status transfer_from_postgres(const char *url, const char *file, Error *err);
