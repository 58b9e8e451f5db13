/* One profile of one of AWS's two shared files. Private to this library. */
#pragma once

#include <limits.h>

#include "libs/base/buffer.h"
#include "libs/base/error.h"

enum aws_file {
    AWS_FILE_CREDENTIALS, /* AWS_SHARED_CREDENTIALS_FILE or ~/.aws/credentials, with [NAME] */
    AWS_FILE_CONFIG,      /* AWS_CONFIG_FILE or ~/.aws/config, with [profile NAME] or [default] */
};

/* AUTO(aws_profile) releases one. A setting that it lacks is NULL. */
struct aws_profile {
    char path[PATH_MAX];
    char *text; /* which the settings point into */
    bool is_found;
    const char *key_id;
    const char *secret;
    const char *session_token;
    const char *process;
    const char *role_arn;
    const char *role_session_name;
    const char *token_file;
    const char *sso_account;
};

/* A file or a profile that is not there is no error. Any other is -ENOKEY. */
int aws_profile_read(struct span environment, enum aws_file file, const char *name,
                     struct aws_profile *ret, struct error *err);
void aws_profile_cleanup(struct aws_profile *profile);
