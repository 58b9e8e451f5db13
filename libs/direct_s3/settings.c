#include "libs/direct_s3/settings.h"

#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/blobstore/aws_variables.h"

bool direct_s3_is_url(const char *url) {
    return text_after(url, "s3://");
}

static const char *read_setting(struct span environment, const char *name) {
    char carried[80];
    snprintf(carried, sizeof(carried), AWS_CARRIED_PREFIX "%s", name);
    return aws_variable(environment, name, carried);
}

void direct_s3_hash_settings(struct span environment, struct sha256 *hash) {
    static const char *const names[] = {AWS_VARIABLES};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = read_setting(environment, names[i]) ?: "";
        sha256_add(hash, (struct span){value, strlen(value) + 1});
    }
}

static bool is_set(struct span environment, const char *entry) {
    char name[80];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry);
    return aws_variable(environment, name, NULL);
}

int direct_s3_read_settings(struct span environment, struct buffer *out, struct error *err) {
    static const char *const paths[] = {AWS_PATH_VARIABLES};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        const char *path = read_setting(environment, paths[i]);
        if (path && *path != '/' && !text_after(path, "~/"))
            return error_set(err, -EINVAL, "%s must be an absolute path", paths[i]);
    }
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        const char *carried = text_after(entry, AWS_CARRIED_PREFIX);
        if (!carried || !is_set(environment, carried))
            buffer_append(out, carried ?: entry, strlen(carried ?: entry) + 1);
    }
    return out->failed ? -ENOMEM : 0;
}
