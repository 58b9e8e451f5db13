#include "libs/blobstore/aws_chain.h"

#include "libs/base/cleanup.h"
#include "libs/blobstore/aws_container.h"
#include "libs/blobstore/aws_process.h"
#include "libs/blobstore/aws_profile.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/blobstore/aws_web_identity.h"

/* Each returns -ENOENT if it is not set up. */
typedef int source(const struct aws_search *search, struct aws_credentials *ret, struct error *err);

static int from_variables(const struct aws_search *search, struct aws_credentials *ret,
                          struct error *err) {
    const char *key_id = aws_variable(search->environment, "AWS_ACCESS_KEY_ID", NULL);
    const char *secret = aws_variable(search->environment, "AWS_SECRET_ACCESS_KEY", NULL);
    if (!key_id && !secret)
        return -ENOENT;
    if (!key_id || !secret)
        return error_set(err, -ENOKEY,
                         "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    return aws_credentials_set(ret, key_id, secret,
                               aws_variable(search->environment, "AWS_SESSION_TOKEN", NULL), err);
}

static int from_web_identity(const struct aws_search *search, struct aws_credentials *ret,
                             struct error *err) {
    struct aws_role role = {
        .arn = aws_variable(search->environment, "AWS_ROLE_ARN", NULL),
        .session_name = aws_variable(search->environment, "AWS_ROLE_SESSION_NAME", NULL),
        .token_file = aws_variable(search->environment, "AWS_WEB_IDENTITY_TOKEN_FILE", NULL),
    };
    if (role.token_file && !role.arn)
        return error_set(err, -ENOKEY, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN too");
    if (!role.arn || (!role.token_file && !aws_github_has_tokens(search->environment)))
        return -ENOENT;
    return aws_assume_role(search, &role, ret, err);
}

static int from_keys_in(const struct aws_profile *profile, struct aws_credentials *ret,
                        struct error *err) {
    if (!profile->key_id && !profile->secret)
        return -ENOENT;
    if (!profile->key_id || !profile->secret)
        return error_set(err, -ENOKEY,
                         "%s needs both aws_access_key_id and aws_secret_access_key in the profile",
                         profile->path);
    if (strpbrk(profile->key_id, "\"'") || *profile->secret == '"')
        return error_set(err, -ENOKEY, "in %s, write the keys without quotation marks",
                         profile->path);
    ret->is_from_file = true;
    int r = aws_credentials_set(ret, profile->key_id, profile->secret, profile->session_token, err);
    return r < 0 ? error_wrap(err, r, "%s", profile->path) : 0;
}

/* `first` is from the credentials file, which goes before the config file. */
static int from_profiles(const struct aws_search *search, const struct aws_profile *first,
                         const struct aws_profile *second, struct aws_credentials *ret,
                         struct error *err) {
    struct aws_role role = {
        .arn = first->role_arn ?: second->role_arn,
        .session_name = first->role_session_name ?: second->role_session_name,
        .token_file = first->token_file ?: second->token_file,
    };
    if (role.arn && role.token_file)
        return aws_assume_role(search, &role, ret, err);
    int r = from_keys_in(first, ret, err);
    if (r != -ENOENT)
        return r;
    const char *process = first->process ?: second->process;
    if (role.arn || (second->sso_account && !process))
        return error_set(err, -ENOKEY,
                         "Kiln cannot follow the profile's %s; use another profile with "
                         "`credential_process = aws configure export-credentials --profile NAME`",
                         role.arn ? "role_arn without a web_identity_token_file" : "SSO settings");
    return process ? aws_process_run(search, process, ret, err) : from_keys_in(second, ret, err);
}

static int from_files(const struct aws_search *search, struct aws_credentials *ret,
                      struct error *err) {
    const char *name = aws_variable(search->environment, "AWS_PROFILE", NULL);
    AUTO(aws_profile) struct aws_profile first = {0};
    AUTO(aws_profile) struct aws_profile second = {0};
    int r =
        aws_profile_read(search->environment, AWS_FILE_CREDENTIALS, name ?: "default", &first, err);
    if (r < 0)
        return r;
    r = aws_profile_read(search->environment, AWS_FILE_CONFIG, name ?: "default", &second, err);
    if (r < 0)
        return r;
    if (name && !first.is_found && !second.is_found)
        return error_set(err, -ENOKEY,
                         "AWS_PROFILE is %s, but %s has no [%s] and %s no [profile %s]", name,
                         first.path, name, second.path, name);
    return from_profiles(search, &first, &second, ret, err);
}

int aws_chain_search(const struct aws_search *search, struct aws_credentials *ret,
                     struct error *err) {
    static source *const sources[] = {from_variables, from_web_identity, from_files,
                                      aws_container_ask};
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        int r = sources[i](search, ret, err);
        if (r != -ENOENT)
            return r;
    }
    if (aws_variable(search->environment, "AWS_ROLE_ARN", NULL))
        return error_set(err, -ENOKEY,
                         "AWS_ROLE_ARN needs AWS_WEB_IDENTITY_TOKEN_FILE, or in GitHub Actions the "
                         "permission `id-token: write`");
    return error_set(err, -ENOKEY,
                     "S3 needs credentials: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                     "AWS_ROLE_ARN with a web identity, a profile with keys or a "
                     "credential_process, or a container's endpoint");
}
