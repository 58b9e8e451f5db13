#include "libs/blobstore/aws_chain.h"

#include <strings.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"
#include "libs/blobstore/aws_settings.h"

static void read_profile(char *text, const char *profile, struct aws_credentials *credentials) {
    bool is_in_profile = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        line = text_trim(line);
        if (*line == '[') {
            line++;
            is_in_profile = strcmp(text_trim(strsep(&line, "]")), profile) == 0;
            continue;
        }
        const char *name = text_trim(strsep(&line, "="));
        const char **field = strcasecmp(name, "aws_access_key_id") == 0       ? &credentials->key_id
                             : strcasecmp(name, "aws_secret_access_key") == 0 ? &credentials->secret
                             : strcasecmp(name, "aws_session_token") == 0
                                 ? &credentials->session_token
                                 : NULL;
        if (is_in_profile && field && line && *(line = text_trim(line)))
            *field = arena_strdup(&credentials->arena, line);
    }
}

int aws_chain_search(const struct aws_search *search, struct aws_credentials *ret,
                     struct error *err) {
    struct span environment = search->environment;
    const char *key_id = aws_variable(environment, "AWS_ACCESS_KEY_ID", NULL);
    const char *secret = aws_variable(environment, "AWS_SECRET_ACCESS_KEY", NULL);
    if (key_id && secret)
        return aws_credentials_set(ret, key_id, secret,
                                   aws_variable(environment, "AWS_SESSION_TOKEN", NULL));
    if (key_id || secret)
        return error_set(err, -ENOKEY,
                         "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    char usual[PATH_MAX];
    path_format(usual, "%s/.aws/credentials", aws_variable(environment, "HOME", NULL) ?: "");
    const char *path = aws_variable(environment, "AWS_SHARED_CREDENTIALS_FILE", NULL) ?: usual;
    const char *profile = aws_variable(environment, "AWS_PROFILE", NULL) ?: "default";
    AUTO(memory) char *text = NULL;
    if (text_file_read(path, &text, err) < 0)
        return error_wrap(err, -ENOKEY,
                          "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a file");
    read_profile(text, profile, ret);
    ret->is_from_file = true;
    if (!ret->key_id || !ret->secret)
        return error_set(err, -ENOKEY,
                         "%s has no profile [%s] with aws_access_key_id and aws_secret_access_key",
                         path, profile);
    return 0;
}
