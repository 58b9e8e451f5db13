#include "libs/rpc/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdbool.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text_file.h"

static void bio_cleanup(BIO **held) {
    BIO_free(*held);
}

static void x509_cleanup(X509 **held) {
    X509_free(*held);
}

static void key_cleanup(EVP_PKEY **held) {
    EVP_PKEY_free(*held);
}

/* The first one, if all of them are whole. */
static X509 *parse_certificates(const char *text) {
    AUTO(bio) BIO *in = BIO_new_mem_buf(text, -1);
    ERR_clear_error();
    AUTO(x509) X509 *first = in ? PEM_read_bio_X509(in, NULL, NULL, "") : NULL;
    for (X509 *next; first && (next = PEM_read_bio_X509(in, NULL, NULL, ""));)
        X509_free(next);
    bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    return is_whole ? MOVE(first) : NULL;
}

static int check(const struct tls_files *paths, const struct tls_files *texts, struct error *err) {
    AUTO(x509) X509 *authority = texts->authorities ? parse_certificates(texts->authorities) : NULL;
    if (texts->authorities && !authority)
        return error_set(err, -EINVAL, "%s holds no whole certificates in PEM", paths->authorities);
    if (!texts->certificate)
        return 0;
    AUTO(x509) X509 *certificate = parse_certificates(texts->certificate);
    if (!certificate)
        return error_set(err, -EINVAL, "%s holds no whole certificates in PEM", paths->certificate);
    AUTO(bio) BIO *in = BIO_new_mem_buf(texts->key, -1);
    AUTO(key) EVP_PKEY *key = in ? PEM_read_bio_PrivateKey(in, NULL, NULL, "") : NULL;
    bool fits = key && X509_check_private_key(certificate, key) == 1;
    ERR_clear_error();
    if (!key)
        return error_set(err, -EINVAL, "%s holds no private key in PEM, or one with a passphrase",
                         paths->key);
    return fits ? 0
                : error_set(err, -EINVAL, "%s is not the key of the certificate in %s", paths->key,
                            paths->certificate);
}

static int read_if_named(const char *path, const char **ret, struct error *err) {
    return path ? text_file_read(path, (char **)ret, err) : 0;
}

static bool differ(const char *a, const char *b) {
    return a && b ? strcmp(a, b) != 0 : a != b;
}

int tls_files_refresh(const struct tls_files *paths, struct tls_files *texts, struct error *err) {
    if (!paths->certificate != !paths->key)
        return error_set(err, -EINVAL, "%s needs its %s too", paths->certificate ?: paths->key,
                         paths->key ? "certificate" : "key");
    AUTO(tls_files) struct tls_files fresh = {0};
    int r = read_if_named(paths->certificate, &fresh.certificate, err)
                ?: read_if_named(paths->key, &fresh.key, err)
                ?: read_if_named(paths->authorities, &fresh.authorities, err);
    if (r < 0 || !(differ(fresh.certificate, texts->certificate) || differ(fresh.key, texts->key) ||
                   differ(fresh.authorities, texts->authorities)))
        return r;
    if ((r = check(paths, &fresh, err)) < 0)
        return r;
    struct tls_files old = *texts;
    *texts = fresh;
    fresh = old;
    return 1;
}

void tls_files_cleanup(struct tls_files *texts) {
    free((char *)texts->certificate);
    free((char *)texts->key);
    free((char *)texts->authorities);
    *texts = (struct tls_files){0};
}
