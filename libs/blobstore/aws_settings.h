/* What AWS's own tools take from the environment. Private to this library. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/error.h"

/* The first of the variables that is set and not empty, or NULL. */
const char *aws_variable(const char *name, const char *other_name);

/* AUTO(aws_credentials) releases them. */
struct aws_credentials {
    struct arena arena;
    const char *key_id;
    const char *secret;
    const char *session_token; /* may be NULL */
};

/* From AWS_ACCESS_KEY_ID and its kin; else from the profile AWS_PROFILE of the file
 * AWS_SHARED_CREDENTIALS_FILE, by default "default" of ~/.aws/credentials. */
int aws_credentials_load(struct aws_credentials *ret, struct error *err);
void aws_credentials_cleanup(struct aws_credentials *credentials);
