#include "libs/rpc/store_client.h"

#include <ctype.h>
#include <stdio.h>

#include "libs/base/mask.h"

/* What follows "://", or all of a text that lacks it. */
static const char *skip_scheme(const char *text) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    return strncmp(text + length, "://", 3) == 0 ? text + length + 3 : text;
}

/* The "@" that ends the user and the password, or NULL. One in a path does not, but a password
 * that holds a slash looks like a port that is no number. */
static const char *find_end_of_user(const char *start) {
    const char *path = start + strcspn(start, "/");
    const char *end = memrchr(start, '@', (size_t)(path - start));
    if (end)
        return end;
    const char *host_end = *start == '[' ? strchrnul(start, ']') : start;
    const char *colon = strchrnul(host_end, ':');
    bool has_bad_port =
        colon < path && (colon + 1 == path || colon + 1 + strspn(colon + 1, "0123456789") != path);
    return has_bad_port ? strrchr(start, '@') : NULL;
}

struct shown_url shown_url_of(const char *text) {
    struct shown_url shown;
    const char *start = skip_scheme(text);
    const char *end = find_end_of_user(start);
    snprintf(shown.text, sizeof(shown.text), "%.*s%s%s", (int)(start - text), text,
             end ? MASK_TEXT : "", end ?: start);
    return shown;
}

/* Decodes each %XX in place. */
static bool unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from != '%') {
            *to++ = *from;
            continue;
        }
        if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
            return false;
        *to = (char)strtoul((char[]){from[1], from[2], '\0'}, NULL, 16);
        if (!*to++)
            return false;
        from += 2;
    }
    *to = '\0';
    return true;
}

/* `login` is USER or USER:PASSWORD, and is changed. */
static int take_login(char *login, struct rpc_client_headers *headers, struct error *err) {
    /* Where a command line is masked, a URL ends at a space. */
    if (strpbrk(login, " \t\r\n"))
        return error_set(err, -EINVAL, "in KILN_REMOTE, write a space of the password as %%20");
    char *user = strsep(&login, ":");
    if (!unescape(user) || (login && !unescape(login)))
        return error_set(err, -EINVAL, "in KILN_REMOTE, write a %% of the password as %%25");
    if (!*user || strchr(user, ':'))
        return error_set(err, -EINVAL, "the user in KILN_REMOTE is empty, or has a colon");
    if (!!login + !!headers->password + !!headers->password_file != 1)
        return error_set(err, -EINVAL,
                         "the user in KILN_REMOTE needs one password: in the URL, in "
                         "KILN_REMOTE_PASSWORD or in KILN_REMOTE_PASSWORD_FILE");
    headers->user = user;
    headers->password = login ?: headers->password;
    return 0;
}

int rpc_client_new_store(const char *text, rpc_variable_reader *read, const void *context,
                         struct rpc_client_options options, struct rpc_url *ret_url,
                         struct rpc_client **ret, struct error *err) {
    const char *start = skip_scheme(text);
    const char *end = find_end_of_user(start);
    AUTO(buffer) struct buffer address = {0};
    buffer_printf(&address, "%.*s%s", (int)(start - text), text, end ? end + 1 : start);
    AUTO(memory) char *login = end ? strndup(start, (size_t)(end - start)) : NULL;
    if (address.failed || (end && !login))
        return -ENOMEM;
    int r = rpc_url_parse((const char *)address.data, ret_url, err);
    if (r < 0)
        return error_wrap(err, r, "KILN_REMOTE");
    options.headers = (struct rpc_client_headers){
        .list = read(context, "KILN_REMOTE_HEADERS"),
        .list_file = read(context, "KILN_REMOTE_HEADERS_FILE"),
        .password = read(context, "KILN_REMOTE_PASSWORD"),
        .password_file = read(context, "KILN_REMOTE_PASSWORD_FILE"),
    };
    if (!login && (options.headers.password || options.headers.password_file))
        return error_set(err, -EINVAL,
                         "a password needs a user, as in KILN_REMOTE=grpcs://USER@HOST");
    r = login ? take_login(login, &options.headers, err) : 0;
    if (r < 0)
        return r;
    return rpc_client_new_remote(ret_url, read, context, options, ret, err);
}
