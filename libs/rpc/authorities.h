/* The authorities whose clients a server accepts. A handshake checks a certificate once, and its
 * connection may last for days; this checks it again, against what the file holds now. Private to
 * this library. */
#pragma once

#include <openssl/x509_vfy.h>

#include "libs/base/digest.h"
#include "libs/base/error.h"

/* Zero trusts none. AUTO(authorities) releases them. */
struct authorities {
    X509_STORE *store;
    struct digest text_digest;
    struct digest verified[64]; /* of recent clients' certificates */
};

/* Fills zeroed `authorities`. Even after an error they hold the file's whole certificates. */
int authorities_read(struct authorities *authorities, const char *path, struct error *err);
void authorities_cleanup(struct authorities *authorities);

/* `certificates` is PEM: the client's own, and then its chain. One thread at a time. */
bool authorities_trust(struct authorities *authorities, const char *certificates);
