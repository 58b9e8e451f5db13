#include "libs/blobstore/aws_web_identity.h"

#include <jansson.h>

#include "libs/base/cleanup.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/blobstore/http.h"

#define GITHUB_URL_VARIABLE "ACTIONS_ID_TOKEN_REQUEST_URL"
#define GITHUB_TOKEN_VARIABLE "ACTIONS_ID_TOKEN_REQUEST_TOKEN"

enum {
    MAX_KEY_BYTES = 256,
    MAX_SESSION_TOKEN_BYTES = 16384,
};

bool aws_github_has_tokens(struct span environment) {
    return aws_variable(environment, GITHUB_URL_VARIABLE, NULL) &&
           aws_variable(environment, GITHUB_TOKEN_VARIABLE, NULL);
}

static int ask_github(const struct aws_search *search, char **ret, struct error *err) {
    const char *base = aws_variable(search->environment, GITHUB_URL_VARIABLE, NULL);
    AUTO(buffer) struct buffer url = {0};
    buffer_printf(&url, "%s%caudience=sts.%s", base, strchr(base, '?') ? '&' : '?',
                  aws_domain(aws_region(search->environment)));
    AUTO(buffer) struct buffer authorization = {0};
    buffer_printf(&authorization, "Bearer %s",
                  aws_variable(search->environment, GITHUB_TOKEN_VARIABLE, NULL));
    if (url.failed || authorization.failed)
        return -ENOMEM;
    struct http_request request = {(const char *)url.data,
                                   .authorization = (const char *)authorization.data};
    AUTO(buffer) struct buffer body = {0};
    int r = http_ask(search, &request, &body, err);
    if (r < 0)
        return r;
    json_auto_t *answer = json_loadb((const char *)body.data, body.size, 0, NULL);
    const char *token = json_string_value(json_object_get(answer, "value"));
    if (!token)
        return error_set(err, -ENOKEY, "the answer holds no token");
    *ret = strdup(token);
    return *ret ? 0 : -ENOMEM;
}

static int get_token(const struct aws_search *search, const struct aws_role *role, char **ret,
                     struct error *err) {
    if (role->token_file)
        return aws_read_token(search->environment, role->token_file, ret, err);
    int r = ask_github(search, ret, err);
    return r < 0 ? error_wrap(err, r, "get a token from GitHub Actions") : 0;
}

void aws_sts_url(struct span environment, struct buffer *out) {
    const char *endpoint = aws_variable(environment, "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL");
    const char *region = aws_region(environment);
    if (endpoint)
        buffer_printf(out, "%s", endpoint);
    else
        buffer_printf(out, "https://sts.%s.%s/", region, aws_domain(region));
}

static int read_answer(const char *xml, struct aws_credentials *ret, struct error *err) {
    char key_id[MAX_KEY_BYTES];
    char secret[MAX_KEY_BYTES];
    char token[MAX_SESSION_TOKEN_BYTES];
    char expiry[MAX_KEY_BYTES];
    if (!aws_find_element(xml, "AccessKeyId", key_id, sizeof(key_id)) ||
        !aws_find_element(xml, "SecretAccessKey", secret, sizeof(secret)) ||
        !aws_find_element(xml, "SessionToken", token, sizeof(token)) ||
        !aws_find_element(xml, "Expiration", expiry, sizeof(expiry)))
        return error_set(err, -ENOKEY, "the answer holds no credentials");
    int r = aws_parse_expiry(expiry, &ret->expiry, err);
    if (r < 0)
        return r;
    return aws_credentials_set(ret, key_id, secret, token, err);
}

static int ask_sts(const struct aws_search *search, const struct aws_role *role, const char *token,
                   struct aws_credentials *ret, struct error *err) {
    AUTO(buffer) struct buffer url = {0};
    aws_sts_url(search->environment, &url);
    AUTO(buffer) struct buffer form = {0};
    buffer_printf(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    aws_escape(role->arn, false, &form);
    buffer_printf(&form, "&RoleSessionName=");
    aws_escape(role->session_name ?: "kiln", false, &form);
    buffer_printf(&form, "&WebIdentityToken=");
    aws_escape(token, false, &form);
    if (url.failed || form.failed)
        return -ENOMEM;
    struct http_request request = {(const char *)url.data, .form = (const char *)form.data};
    AUTO(buffer) struct buffer body = {0};
    int r = http_ask(search, &request, &body, err);
    if (r < 0)
        return r;
    return read_answer((const char *)body.data, ret, err);
}

int aws_assume_role(const struct aws_search *search, const struct aws_role *role,
                    struct aws_credentials *ret, struct error *err) {
    AUTO(memory) char *token = NULL;
    int r = get_token(search, role, &token, err);
    if (r < 0)
        return r;
    r = ask_sts(search, role, token, ret, err);
    return r < 0 ? error_wrap(err, r, "ask STS for %s", role->arn) : 0;
}
