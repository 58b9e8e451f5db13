/* Credentials for a role, which STS gives in exchange for an OpenID Connect token. Private to this
 * library. */
#pragma once

#include "libs/blobstore/aws_credentials.h"

struct aws_role {
    const char *arn;
    const char *session_name; /* NULL for "kiln" */
    const char *token_file;   /* NULL to ask GitHub Actions for the token */
};

/* Whether this is a job of GitHub Actions that may ask for tokens. */
bool aws_github_has_tokens(struct span environment);

/* Appends the URL of STS. It sends nothing. */
void aws_sts_url(struct span environment, struct buffer *out);

/* Gets the token anew each time, since it expires sooner than a long job ends. */
int aws_assume_role(const struct aws_search *search, const struct aws_role *role,
                    struct aws_credentials *ret, struct error *err);
