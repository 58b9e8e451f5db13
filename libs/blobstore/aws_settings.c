#include "libs/blobstore/aws_settings.h"

#include <string.h>
#include <strings.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"

const char *aws_variable(const char *name, const char *other_name) {
    const char *value = getenv(name);
    return value && *value ? value : other_name ? aws_variable(other_name, NULL) : NULL;
}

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

int aws_credentials_load(struct aws_credentials *ret, struct error *err) {
    *ret = (struct aws_credentials){
        .key_id = aws_variable("AWS_ACCESS_KEY_ID", NULL),
        .secret = aws_variable("AWS_SECRET_ACCESS_KEY", NULL),
        .session_token = aws_variable("AWS_SESSION_TOKEN", NULL),
    };
    if (ret->key_id || ret->secret)
        return ret->key_id && ret->secret
                   ? 0
                   : error_set(err, -EINVAL,
                               "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    char usual[PATH_MAX];
    path_format(usual, "%s/.aws/credentials", getenv("HOME") ?: "");
    const char *path = aws_variable("AWS_SHARED_CREDENTIALS_FILE", NULL) ?: usual;
    const char *profile = aws_variable("AWS_PROFILE", NULL) ?: "default";
    AUTO(memory) char *text = NULL;
    int r = text_file_read(path, &text, err);
    if (r < 0)
        return error_wrap(err, -EINVAL,
                          "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a file");
    ret->session_token = NULL;
    read_profile(text, profile, ret);
    if (!ret->key_id || !ret->secret)
        return error_set(err, -EINVAL,
                         "%s has no profile [%s] with aws_access_key_id and aws_secret_access_key",
                         path, profile);
    return 0;
}

void aws_credentials_cleanup(struct aws_credentials *credentials) {
    arena_cleanup(&credentials->arena);
}
