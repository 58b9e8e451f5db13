#include "libs/base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *text_after(const char *text, const char *prefix) {
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return NULL;
    return text;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_matches(const char *text, const char *pattern) {
    for (; pattern[0] != '*' || pattern[1]; pattern++, text++) {
        if (*pattern != *text)
            return false;
        if (!*pattern)
            break;
    }
    return true;
}

bool text_matches_any(const char *text, const char *const *patterns) {
    for (; *patterns; patterns++)
        if ((**patterns == *text || **patterns == '*') && text_matches(text, *patterns))
            return true;
    return false;
}

bool text_is_on(const char *text) {
    static const char *const off[] = {"", "0", "false", "no", "off", NULL};
    return text && !text_matches_any(text, off);
}

const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_below(const char *path, const char *directory) {
    const char *rest = directory[1] ? text_after(path, directory) : path[1] ? path : "";
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

bool path_go_up(char *path) {
    char *slash = strrchr(path, '/');
    if (!slash || !path[1])
        return false;
    slash[slash == path] = '\0';
    return true;
}

int path_format(char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length >= 0 && length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

struct unit {
    const char *name;
    double size;
};

/* `units` ascend from size 1, and end with a NULL name. */
static struct quantity quantity_of(uint64_t count, const struct unit *units) {
    const struct unit *unit = units;
    while (unit[1].name && (double)count >= unit[1].size)
        unit++;
    struct quantity quantity;
    snprintf(quantity.text, sizeof(quantity.text), "%.*f %s", unit != units,
             (double)count / unit->size, unit->name);
    return quantity;
}

struct quantity quantity_of_bytes(uint64_t bytes) {
    static const struct unit units[] = {
        {"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0},
    };
    return quantity_of(bytes, units);
}

struct quantity quantity_of_ns(uint64_t ns) {
    static const struct unit units[] = {
        {"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}, {0},
    };
    return quantity_of(ns, units);
}

bool text_is_hex(const char *text, size_t min_length, size_t max_length) {
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length >= min_length && length <= max_length;
}
