#include "libs/rpc/authorities.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "libs/base/cleanup.h"
#include "libs/base/sha256.h"
#include "libs/base/text_file.h"

#define PEM_START "-----BEGIN "

static void certificates_cleanup(STACK_OF(X509) * *held) {
    sk_X509_pop_free(*held, X509_free);
}

/* Each block is read alone, so that a damaged one spoils no other. */
static STACK_OF(X509) * parse_certificates(const char *text) {
    STACK_OF(X509) *certificates = sk_X509_new_null();
    for (const char *block = strstr(text, PEM_START), *next; block && certificates; block = next) {
        next = strstr(block + 1, PEM_START);
        BIO *in = BIO_new_mem_buf(block, next ? (int)(next - block) : -1);
        X509 *certificate = in ? PEM_read_bio_X509_AUX(in, NULL, NULL, "") : NULL;
        if (certificate && !sk_X509_push(certificates, certificate))
            X509_free(certificate);
        BIO_free(in);
    }
    ERR_clear_error();
    return certificates;
}

int authorities_read(struct authorities *authorities, const char *path, struct error *err) {
    AUTO(memory) char *text = NULL;
    int r = text_file_read(path, &text, err);
    if (r < 0)
        return r;
    AUTO(certificates) STACK_OF(X509) *certificates = parse_certificates(text);
    authorities->store = certificates ? X509_STORE_new() : NULL;
    if (!authorities->store)
        return -ENOMEM;
    authorities->text_digest = sha256_of(span_of_text(text));
    /* The handshake has judged the dates, and which certificates may end a chain. */
    X509_STORE_set_flags(authorities->store, X509_V_FLAG_NO_CHECK_TIME | X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; i < sk_X509_num(certificates); i++)
        X509_STORE_add_cert(authorities->store, sk_X509_value(certificates, i));
    if (sk_X509_num(certificates) == 0)
        return error_set(err, -EINVAL, "%s holds no whole certificates in PEM", path);
    return 0;
}

void authorities_cleanup(struct authorities *authorities) {
    X509_STORE_free(MOVE(authorities->store));
}

static bool verify(X509_STORE *store, const char *text) {
    AUTO(certificates) STACK_OF(X509) *chain = parse_certificates(text);
    X509_STORE_CTX *context = sk_X509_num(chain) > 0 ? X509_STORE_CTX_new() : NULL;
    bool is_trusted = context &&
                      X509_STORE_CTX_init(context, store, sk_X509_value(chain, 0), chain) == 1 &&
                      X509_verify_cert(context) == 1;
    X509_STORE_CTX_free(context);
    ERR_clear_error();
    return is_trusted;
}

bool authorities_trust(struct authorities *authorities, const char *certificates) {
    struct digest digest = sha256_of(span_of_text(certificates));
    struct digest *slot =
        &authorities->verified[digest.bytes[0] % ARRAY_SIZE(authorities->verified)];
    if (digest_equal(slot, &digest))
        return true;
    if (!authorities->store || !verify(authorities->store, certificates))
        return false;
    *slot = digest;
    return true;
}
