#include "libs/blobstore/aws_profile.h"

#include <ctype.h>
#include <strings.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"
#include "libs/blobstore/aws_settings.h"

/* `header` is what follows the opening bracket. */
static bool names_profile(char *header, enum aws_file file, const char *name) {
    char *title = text_trim(strsep(&header, "]"));
    if (file == AWS_FILE_CREDENTIALS || strcmp(title, "default") == 0)
        return strcmp(title, name) == 0;
    if (!text_after(title, "profile") || !isblank((unsigned char)title[strlen("profile")]))
        return false;
    title = text_trim(title + strlen("profile"));
    if (*title == '"') {
        title++;
        title = strsep(&title, "\"");
    }
    return strcmp(title, name) == 0;
}

static const char **field_of(struct aws_profile *profile, const char *name) {
    const struct {
        const char *name;
        const char **field;
    } fields[] = {
        {"aws_access_key_id", &profile->key_id},
        {"aws_secret_access_key", &profile->secret},
        {"aws_session_token", &profile->session_token},
        {"credential_process", &profile->process},
        {"role_arn", &profile->role_arn},
        {"role_session_name", &profile->role_session_name},
        {"web_identity_token_file", &profile->token_file},
        {"sso_account_id", &profile->sso_account},
    };
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (strcasecmp(name, fields[i].name) == 0)
            return fields[i].field;
    return NULL;
}

/* A comment after a value has a blank before it. */
static void cut_comment(char *value) {
    for (char *at = value; *at; at++)
        if (isblank((unsigned char)at[0]) && (at[1] == '#' || at[1] == ';')) {
            *at = '\0';
            return;
        }
}

static void read_setting(char *line, struct aws_profile *profile) {
    const char **field = field_of(profile, text_trim(strsep(&line, "=:")));
    if (!field || !line)
        return;
    /* A command may quote such characters, and its shell knows comments. */
    if (field != &profile->process)
        cut_comment(line);
    line = text_trim(line);
    *field = *line ? line : NULL;
}

static void parse(enum aws_file file, const char *name, struct aws_profile *profile) {
    bool is_in_profile = false;
    char *rest = profile->text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        line = text_trim(line);
        if (*line == '[')
            is_in_profile = names_profile(line + 1, file, name);
        else if (is_in_profile)
            read_setting(line, profile);
        profile->is_found |= is_in_profile;
    }
}

int aws_profile_read(struct span environment, enum aws_file file, const char *name,
                     struct aws_profile *ret, struct error *err) {
    const char *path =
        file == AWS_FILE_CONFIG
            ? aws_variable(environment, "AWS_CONFIG_FILE", NULL) ?: "~/.aws/config"
            : aws_variable(environment, "AWS_SHARED_CREDENTIALS_FILE", NULL) ?: "~/.aws/credentials";
    aws_expand_path(environment, path, ret->path);
    if (access(ret->path, F_OK) < 0)
        return 0;
    if (text_file_read(ret->path, &ret->text, err) < 0)
        return -ENOKEY;
    parse(file, name, ret);
    return 0;
}

void aws_profile_cleanup(struct aws_profile *profile) {
    free(profile->text);
}
