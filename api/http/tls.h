// The server's certificate, which can be replaced while it serves. Threads may share a Tls.
#pragma once
#include "base/arena.h"

// For GnuTLS: versions 1.2 and 1.3, with forward secrecy and authenticated ciphers.
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-AES-128-CBC:-AES-256-CBC"

typedef struct Tls Tls;

// Reads PEM files, whose paths it borrows. *out lives in `arena`. Fails with ERR_INVALID.
MUST_USE Status tls_open(const char *certificate_file, const char *key_file, Arena *arena,
                         Tls **out, Error *err);
// Reads the files again, for new connections. After a failure the old certificate stays.
MUST_USE Status tls_reload(Tls *tls, Error *err);

// Gives a gnutls_session_t the present certificate, which `arena` then holds.
void tls_equip(Tls *tls, void *session, Arena *arena);
