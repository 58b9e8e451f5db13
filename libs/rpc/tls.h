/* One side's TLS files, in PEM. */
#pragma once

#include "libs/base/error.h"

/* Paths, or the texts of the files. Any may be NULL. */
struct tls_files {
    const char *certificate; /* with its chain */
    const char *key;
    const char *authorities; /* that vouch for the other side */
};

/* Reads the files again. Returns 1 if `texts` have changed. They stay as they are if the new ones
 * are not fit for use, as halfway through a rotation. */
int tls_files_refresh(const struct tls_files *paths, struct tls_files *texts, struct error *err);
void tls_files_cleanup(struct tls_files *texts);
