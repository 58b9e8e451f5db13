/* Finds credentials where AWS's own tools do. Private to this library. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "libs/base/arena.h"
#include "libs/base/buffer.h"
#include "libs/base/error.h"

/* Zero is none. AUTO(aws_credentials) releases them. */
struct aws_credentials {
    struct arena arena;
    const char *key_id;
    const char *secret;
    const char *session_token; /* may be NULL */
    time_t expiry;             /* 0 if they name none */
    bool is_from_file;         /* which may be given other keys at any time */
};

/* Copies the strings, of which the token may be NULL or empty. */
int aws_credentials_set(struct aws_credentials *credentials, const char *key_id, const char *secret,
                        const char *session_token);
void aws_credentials_cleanup(struct aws_credentials *credentials);

/* One search for credentials. */
struct aws_search {
    struct span environment;
    const atomic_bool *stop; /* ends it within a second */
};
