#include "libs/client/names.h"

#include <stdbool.h>

#include "libs/base/utf8.h"

enum {
    MAX_NAME_BYTES = 120,
};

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
