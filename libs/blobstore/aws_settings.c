#include "libs/blobstore/aws_settings.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "libs/base/text.h"

void aws_environment_of_self(struct buffer *out) {
    for (char **entry = environ; *entry; entry++)
        buffer_append(out, *entry, strlen(*entry) + 1);
}

const char *aws_variable(struct span environment, const char *name, const char *other_name) {
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        const char *rest = text_after(entry, name);
        if (rest && rest[0] == '=' && rest[1])
            return rest + 1;
    }
    return other_name ? aws_variable(environment, other_name, NULL) : NULL;
}

void aws_expand_path(struct span environment, const char *path, char *ret) {
    const char *rest = text_after(path, "~/");
    if (rest)
        path_format(ret, "%s/%s", aws_variable(environment, "HOME", NULL) ?: "", rest);
    else
        path_format(ret, "%s", path);
}

const char *aws_region(struct span environment) {
    return aws_variable(environment, "AWS_REGION", "AWS_DEFAULT_REGION") ?: "us-east-1";
}

const char *aws_domain(const char *region) {
    return text_after(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

void aws_escape(const char *text, bool is_path, struct buffer *out) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < 0x80 && isalnum(*at)) || strchr("-._~", *at) || (is_path && *at == '/'))
            buffer_printf(out, "%c", *at);
        else
            buffer_printf(out, "%%%02X", *at);
}

bool aws_find_element(const char *xml, const char *element, char *ret, size_t size) {
    char tag[64];
    snprintf(tag, sizeof(tag), "<%s>", element);
    const char *start = xml ? strstr(xml, tag) : NULL;
    start = start ? start + strlen(tag) : "";
    return (size_t)snprintf(ret, size, "%.*s", (int)strcspn(start, "<"), start) < size && *ret;
}
