#include "libs/rpc/headers.h"

#include <ctype.h>
#include <openssl/evp.h>

#include "libs/base/text.h"
#include "libs/base/text_file.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

enum {
    /* Servers take 8 KiB of headers by default. */
    MAX_VALUE_BYTES = 8000,
    /* A shorter value would turn up in a message by chance. */
    MIN_HIDDEN_BYTES = 6,
};

static const char *next_name(struct span headers, const char *name) {
    return strings_next(headers, name ? strings_next(headers, name) : NULL);
}

static size_t count_headers(struct span headers) {
    size_t count = 0;
    for (const char *name = NULL; (name = next_name(headers, name));)
        count++;
    return count;
}

bool headers_have_authorization(struct span headers) {
    for (const char *name = NULL; (name = next_name(headers, name));)
        if (strcmp(name, "authorization") == 0)
            return true;
    return false;
}

static bool is_printable(const char *text) {
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return true;
}

static int add_header(const char *name, const char *value, struct buffer *out, struct error *err) {
    static const char *const reserved[] = {"grpc-*",         "te",   "content-type", "connection",
                                           "content-length", "host", "user-agent",   NULL};
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, -EINVAL, "a header's name has only letters, digits and \"-_.\"");
    if (text_matches_any(name, reserved))
        return error_set(err, -EINVAL, "gRPC sets that header itself");
    if (!*value)
        return error_set(err, -EINVAL, "the header's value is empty");
    if (!is_printable(value) || strlen(value) > MAX_VALUE_BYTES)
        return error_set(err, -EINVAL,
                         "a header's value is one line of up to %d printable ASCII characters",
                         MAX_VALUE_BYTES);
    if (count_headers(buffer_span(out)) == RPC_MAX_HEADERS)
        return error_set(err, -EINVAL, "there may be %d headers at most", RPC_MAX_HEADERS);
    if (strcmp(name, "authorization") == 0 && headers_have_authorization(buffer_span(out)))
        return error_set(err, -EINVAL, "give one authorization header or a password, not more");
    buffer_append(out, name, strlen(name) + 1);
    buffer_append(out, value, strlen(value) + 1);
    return out->failed ? -ENOMEM : 0;
}

static int add_line(char *line, struct buffer *out, struct error *err) {
    char *name = text_trim(strsep(&line, ":="));
    if (!line)
        return error_set(err, -EINVAL, "it is not NAME: VALUE");
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const char *value = text_trim(line);
    if (*value != '@')
        return add_header(name, value, out, err);
    if (value[1] != '/')
        return error_set(err, -EINVAL, "an absolute path must follow the @");
    AUTO(memory) char *text = NULL;
    int r = text_file_read(value + 1, &text, err);
    if (r < 0)
        return r;
    return add_header(name, text_trim(text), out, err);
}

static int add_list(char *text, const char *origin, struct buffer *out, struct error *err) {
    size_t number = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        number++;
        line = text_trim(line);
        int r = *line && *line != '#' ? add_line(line, out, err) : 0;
        if (r < 0)
            return error_wrap(err, r, "line %zu of %s", number, origin);
    }
    return 0;
}

static int add_given_list(const char *list, struct buffer *out, struct error *err) {
    AUTO(memory) char *text = strdup(list);
    return text ? add_list(text, "KILN_REMOTE_HEADERS", out, err) : -ENOMEM;
}

static int add_list_in_file(const char *path, struct buffer *out, struct error *err) {
    AUTO(memory) char *text = NULL;
    int r = text_file_read(path, &text, err);
    if (r < 0)
        return r;
    size_t earlier_size = out->size;
    r = add_list(text, path, out, err);
    if (r < 0)
        return r;
    return out->size > earlier_size ? 0 : error_set(err, -EINVAL, "%s has no header", path);
}

static int add_basic(const char *user, const char *password, struct buffer *out,
                     struct error *err) {
    AUTO(buffer) struct buffer plain = {0};
    buffer_printf(&plain, "%s:%s", user, password);
    if (plain.failed)
        return -ENOMEM;
    char value[MAX_VALUE_BYTES] = "Basic ";
    if (plain.size > MAX_VALUE_BYTES / 2)
        return error_set(err, -EINVAL, "the password is too long");
    EVP_EncodeBlock((unsigned char *)value + strlen(value), plain.data, (int)plain.size);
    return add_header("authorization", value, out, err);
}

static int add_basic_from_file(const char *user, const char *path, struct buffer *out,
                               struct error *err) {
    AUTO(memory) char *text = NULL;
    int r = text_file_read(path, &text, err);
    if (r < 0)
        return r;
    /* A password may start or end with a space. */
    char *rest = text;
    const char *password = strsep(&rest, "\n");
    if (!*password || (rest && *text_trim(rest)))
        return error_set(err, -EINVAL, "%s must hold one line, the password", path);
    return add_basic(user, password, out, err);
}

int headers_read(const struct rpc_client_headers *sources, struct buffer *out, struct error *err) {
    int r = sources->list ? add_given_list(sources->list, out, err) : 0;
    if (r < 0)
        return r;
    r = sources->list_file ? add_list_in_file(sources->list_file, out, err) : 0;
    if (r < 0 || !sources->user)
        return r;
    if (sources->password_file)
        return add_basic_from_file(sources->user, sources->password_file, out, err);
    return add_basic(sources->user, sources->password, out, err);
}

void headers_hide(struct span headers, char *text) {
    for (const char *name = NULL; (name = next_name(headers, name));) {
        const char *value = strings_next(headers, name);
        /* A server may leave out the scheme, such as "Basic". */
        const char *space = strcmp(name, "authorization") == 0 ? strchr(value, ' ') : NULL;
        const char *secret = space ? space + 1 : value;
        size_t length = strlen(secret);
        for (char *at = text; length >= MIN_HIDDEN_BYTES && (at = strstr(at, secret)); at += length)
            memset(at, '*', length);
    }
}
