/* Credentials, and what their sources have in common. Private to this library. */
#pragma once

#ifndef __cplusplus /* The unit test brings C++'s own atomic_bool. */
#include <stdatomic.h>
#endif
#include <time.h>

#include "libs/base/arena.h"
#include "libs/base/buffer.h"
#include "libs/base/error.h"

enum {
    /* Of a source. */
    AWS_MAX_ANSWER_BYTES = 1 << 20,
};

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
                        const char *session_token, struct error *err);
bool aws_credentials_equal(const struct aws_credentials *a, const struct aws_credentials *b);
void aws_credentials_cleanup(struct aws_credentials *credentials);

/* The JSON of the two differs in the token's name, and a process gives a version. */
enum aws_format {
    AWS_FORMAT_CONTAINER,
    AWS_FORMAT_PROCESS,
};

/* These return -ENOKEY for bad input, and never quote it. */
int aws_credentials_parse(struct span json, enum aws_format format, struct aws_credentials *ret,
                          struct error *err);
/* A time as RFC 3339 has it. */
int aws_parse_expiry(const char *text, time_t *ret, struct error *err);
/* Gives a file's text without the white space around it, for the caller to free. */
int aws_read_token(struct span environment, const char *path, char **ret, struct error *err);

/* One search for credentials. */
struct aws_search {
    struct span environment;
    const atomic_bool *stop; /* ends it within a second */
};
