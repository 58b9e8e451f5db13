#include "cli/client.h"

#include <fcntl.h>

#include "cli/json_pages.h"
#include "libs/base/file.h"
#include "libs/base/utf8.h"

enum {
    MAX_NAME_BYTES = 120,
};

static const struct rpc_client_options settings = {.timeout_ms = RPC_NO_TIMEOUT, .pings = true};

const char *find_gateway(void) {
    return rpc_own_variable(NULL, "KILN_GATEWAY");
}

int connect_to_local(const struct options *options, const char *name, struct rpc_client **ret,
                     struct error *err) {
    return rpc_client_new_local(options->dir, name, &settings, ret, err);
}

int connect_by_variable(const struct options *options, const char *variable, const char *name,
                        struct rpc_client **ret, struct error *err) {
    const char *address = rpc_own_variable(NULL, variable);
    if (!address)
        return connect_to_local(options, name, ret, err);
    struct rpc_url url;
    int r = rpc_url_parse(address, &url, err);
    if (r < 0)
        return error_wrap(err, r, "%s", variable);
    char title[sizeof(url.address) + 64];
    snprintf(title, sizeof(title), "kiln-%s at %s",
             strcmp(variable, "KILN_GATEWAY") == 0 ? "gateway" : name, address);
    struct rpc_client_options titled = settings;
    titled.title = title;
    return rpc_client_new_remote(&url, rpc_own_variable, NULL, titled, ret, err);
}

int connect_to_service(const struct options *options, const char *name, struct rpc_client **ret,
                       struct error *err) {
    return connect_by_variable(options, "KILN_GATEWAY", name, ret, err);
}

int expect_operands(const struct options *options, size_t min, size_t max, const char *what,
                    struct error *err) {
    size_t count = 0;
    while (options->operands[count])
        count++;
    if (count > max)
        return error_set(err, -EINVAL, "unexpected argument \"%s\"", options->operands[max]);
    return count < min ? error_set(err, -EINVAL, "name %s; see --help", what) : 0;
}

int read_pages(struct rpc_client *client, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = start(client, &stream, err);
    if (r < 0)
        return r;
    /* If this fails, the read tells why. */
    rpc_stream_write(stream, request, NULL);
    for (const ProtobufCMessage *page; r >= 0 && (r = rpc_stream_read(stream, &page, err)) > 0;)
        r = read(context, page, err);
    return r;
}

int read_json_page(void *context, const void *page, struct error *err) {
    return json_pages_add(context, page);
}

void export_file_cleanup(struct export_file *file) {
    fd_cleanup(&file->fd);
}

static bool is_standard_output(const struct export_file *file) {
    return !file->path || strcmp(file->path, "-") == 0;
}

bool export_file_is_terminal(const struct export_file *file) {
    return is_standard_output(file) && isatty(STDOUT_FILENO);
}

int export_file_write(struct export_file *file, struct span bytes, struct error *err) {
    bool is_standard = is_standard_output(file);
    if (file->fd < 0)
        file->fd = is_standard ? dup(STDOUT_FILENO)
                               : open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int r = file->fd < 0 ? negative_errno() : fd_write_all(file->fd, bytes);
    return r < 0 ? error_wrap(err, r, "write to %s", is_standard ? "standard output" : file->path)
                 : 0;
}

void print_name(const char *name, FILE *out) {
    for (; *name; name++)
        putc_unlocked((unsigned char)*name < ' ' || *name == 0x7f ? '?' : *name, out);
}

void print_short_name(const char *name, FILE *out) {
    char start[MAX_NAME_BYTES + 1];
    bool is_long = snprintf(start, sizeof(start), "%s", name) > MAX_NAME_BYTES;
    utf8_repair(start);
    print_name(start, out);
    fputs(is_long ? "..." : "", out);
}

void print_list_warnings(char *const *warnings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fputs("kiln: ", stderr);
        print_name(warnings[i], stderr);
        fputc('\n', stderr);
    }
}
