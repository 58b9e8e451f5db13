#include "cli/client.h"

#include "cli/json_pages.h"
#include "libs/rpc/json.h"

int expect_operands(const struct options *options, size_t min, size_t max, const char *what,
                    struct error *err) {
    size_t count = 0;
    while (options->operands[count])
        count++;
    if (count > max)
        return error_set(err, -EINVAL, "unexpected argument \"%s\"", options->operands[max]);
    return count < min ? error_set(err, -EINVAL, "name %s; see --help", what) : 0;
}

int print_json(const ProtobufCMessage *message) {
    json_auto_t *json = rpc_message_to_json(message);
    if (!json)
        return -ENOMEM;
    json_dumpf(json, stdout, JSON_INDENT(2));
    putchar('\n');
    return 0;
}

int read_json_page(void *context, const void *page, struct error *err) {
    return json_pages_add(context, page);
}

void print_list_warnings(char *const *warnings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fputs("kiln: ", stderr);
        print_name(warnings[i], stderr);
        fputc('\n', stderr);
    }
}
