#include "libs/blobstore/aws_credentials.h"

#include <jansson.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"
#include "libs/blobstore/aws_settings.h"

/* A line break would end the header that holds the text. */
static bool is_one_word(const char *text) {
    for (; *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

int aws_credentials_set(struct aws_credentials *credentials, const char *key_id, const char *secret,
                        const char *session_token, struct error *err) {
    bool has_token = session_token && *session_token;
    if (!is_one_word(key_id) || (has_token && !is_one_word(session_token)))
        return error_set(err, -ENOKEY,
                         "a key's id and a session token are each one word of printable ASCII");
    credentials->key_id = arena_strdup(&credentials->arena, key_id);
    credentials->secret = arena_strdup(&credentials->arena, secret);
    credentials->session_token =
        has_token ? arena_strdup(&credentials->arena, session_token) : NULL;
    if (!credentials->key_id || !credentials->secret || (has_token && !credentials->session_token))
        return -ENOMEM;
    return 0;
}

bool aws_credentials_equal(const struct aws_credentials *a, const struct aws_credentials *b) {
    return a->key_id && b->key_id && strcmp(a->key_id, b->key_id) == 0 &&
           strcmp(a->secret, b->secret) == 0 &&
           strcmp(a->session_token ?: "", b->session_token ?: "") == 0;
}

void aws_credentials_cleanup(struct aws_credentials *credentials) {
    arena_cleanup(&credentials->arena);
}

int aws_parse_expiry(const char *text, time_t *ret, struct error *err) {
    struct tm time = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    struct tm zone = {0};
    /* The AWS CLI's own cache ends its times in "UTC". */
    if (rest && strcmp(rest, "UTC") != 0) {
        rest = strptime(rest, "%z", &zone);
        rest = rest && !*rest ? rest : NULL;
    }
    if (!rest)
        return error_set(err, -ENOKEY, "the Expiration is not a time like 2030-01-31T12:00:00Z");
    *ret = timegm(&time) - zone.tm_gmtoff;
    return 0;
}

static const char *text_of(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text && *text ? text : NULL;
}

int aws_credentials_parse(struct span json, enum aws_format format, struct aws_credentials *ret,
                          struct error *err) {
    /* The parser's own message would quote the text. */
    json_auto_t *object = json_loadb(json.data ?: "", json.size, 0, NULL);
    if (!json_is_object(object))
        return error_set(err, -ENOKEY, "its answer is not a JSON object");
    bool is_of_process = format == AWS_FORMAT_PROCESS;
    if (is_of_process && json_integer_value(json_object_get(object, "Version")) != 1)
        return error_set(err, -ENOKEY, "its answer lacks \"Version\": 1");
    const char *key_id = text_of(object, "AccessKeyId");
    const char *secret = text_of(object, "SecretAccessKey");
    if (!key_id || !secret)
        return error_set(err, -ENOKEY, "its answer lacks %s",
                         key_id ? "SecretAccessKey" : "AccessKeyId");
    const json_t *expiry = json_object_get(object, "Expiration");
    if (expiry && !json_is_null(expiry)) {
        int r = aws_parse_expiry(json_string_value(expiry) ?: "", &ret->expiry, err);
        if (r < 0)
            return r;
    }
    return aws_credentials_set(ret, key_id, secret,
                               text_of(object, is_of_process ? "SessionToken" : "Token"), err);
}

int aws_read_token(struct span environment, const char *path, char **ret, struct error *err) {
    char whole[PATH_MAX];
    aws_expand_path(environment, path, whole);
    AUTO(memory) char *text = NULL;
    if (text_file_read(whole, &text, err) < 0)
        return -ENOKEY;
    const char *token = text_trim(text);
    if (!*token)
        return error_set(err, -ENOKEY, "%s is empty", whole);
    *ret = strdup(token);
    return *ret ? 0 : -ENOMEM;
}
