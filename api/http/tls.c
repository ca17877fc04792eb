#include "api/http/tls.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/shared.h"
#include "base/text.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>

typedef struct Identity {
    gnutls_certificate_credentials_t credentials;
} Identity;

struct Tls {
    const char *certificate_file, *key_file;
    pthread_mutex_t mutex;
    const Identity *identity; // Shared with the connections that began under it.
};

static void free_credentials(void *credentials)
{
    gnutls_certificate_free_credentials(credentials);
}

static void free_certificate(void *certificate)
{
    gnutls_x509_crt_deinit(certificate);
}

static void free_key(void *key)
{
    gnutls_x509_privkey_deinit(key);
}

static Status read_pem(const char *path, Arena *arena, gnutls_datum_t *out, Error *err)
{
    if (strstr(path, "-----BEGIN")) // An error that named this "path" would show the key.
        return FAIL(err, ERR_INVALID, "expected the path of a file, not what it holds");
    char *text;
    TRY(file_read_text(path, arena, &text, err));
    *out = (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
    return OK;
}

static Status read_certificate(const char *path, Arena *arena, gnutls_datum_t *out, Error *err)
{
    TRY(read_pem(path, arena, out, err));
    gnutls_x509_crt_t first;
    if (gnutls_x509_crt_init(&first) < 0)
        return FAIL(err, ERR_IO, "cannot start GnuTLS");
    arena_defer(arena, free_certificate, first);
    if (gnutls_x509_crt_import(first, out, GNUTLS_X509_FMT_PEM) < 0)
        return FAIL(err, ERR_INVALID, "%s holds no certificate in PEM form", path);
    if (gnutls_x509_crt_get_expiration_time(first) < clock_now_ms() / SECOND_MS)
        log_warning("the certificate in %s has expired", path);
    return OK;
}

static Status read_key(const char *path, Arena *arena, gnutls_datum_t *out, Error *err)
{
    TRY(read_pem(path, arena, out, err));
    gnutls_x509_privkey_t key;
    if (gnutls_x509_privkey_init(&key) < 0)
        return FAIL(err, ERR_IO, "cannot start GnuTLS");
    arena_defer(arena, free_key, key);
    if (gnutls_x509_privkey_import2(key, out, GNUTLS_X509_FMT_PEM, NULL, 0) < 0)
        return FAIL(err, ERR_INVALID, "%s holds no unencrypted private key in PEM form", path);
    return OK;
}

Status tls_reload(Tls *tls, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    gnutls_datum_t chain, key;
    TRY_WITH(read_certificate(tls->certificate_file, &scratch, &chain, err), err,
             "the TLS certificate");
    TRY_WITH(read_key(tls->key_file, &scratch, &key, err), err, "the TLS key");

    Identity *identity = SHARED_IN(&scratch, Identity);
    if (gnutls_certificate_allocate_credentials(&identity->credentials) < 0)
        return FAIL(err, ERR_IO, "cannot start GnuTLS");
    arena_defer(shared_arena(identity), free_credentials, identity->credentials);
    const int code = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain, &key,
                                                         GNUTLS_X509_FMT_PEM);
    if (code < 0)
        return FAIL(err, ERR_INVALID, "cannot serve %s with the key in %s: %s",
                    tls->certificate_file, tls->key_file, gnutls_strerror(code));
    LOCKED(&tls->mutex);
    shared_release(tls->identity);
    shared_retain(identity);
    tls->identity = identity;
    return OK;
}

static void close_tls(void *context)
{
    Tls *tls = context;
    shared_release(tls->identity);
    pthread_mutex_destroy(&tls->mutex);
}

Status tls_open(const char *certificate_file, const char *key_file, Arena *arena, Tls **out,
                Error *err)
{
    Tls *tls = *out = ARENA_NEW(arena, Tls);
    *tls = (Tls){.certificate_file = certificate_file, .key_file = key_file};
    pthread_mutex_init(&tls->mutex, NULL);
    arena_defer(arena, close_tls, tls);
    return tls_reload(tls, err);
}

void tls_equip(Tls *tls, void *session, Arena *arena)
{
    LOCKED(&tls->mutex);
    const Identity *identity = shared_hold(tls->identity, arena);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials);
}
