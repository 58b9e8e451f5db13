#include "services/cache/action/loader_cache.h"

#include <string.h>

#define OLD_MAGIC "ld.so-1.7.0"
#define MAGIC "glibc-ld.so.cache1.1"

/* An ELF library for glibc, of this machine's ABI. The loader passes over all other entries. */
#if defined(__x86_64__)
#define NATIVE_FLAGS 0x0303
#else
#define NATIVE_FLAGS 0x0a03
#endif

enum {
    OLD_ENTRY_BYTES = 12,
    HEADER_BYTES = 48,
};

bool name_list_has(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *end; (end = strchr(list, '/')); list = end + 1)
        if ((size_t)(end - list) == length && memcmp(list, name, length) == 0)
            return true;
    return false;
}

static bool take_magic(struct cursor *in, const char *magic, size_t size) {
    struct span head = cursor_take(in, size);
    return !in->failed && memcmp(head.data, magic, size) == 0;
}

/* Before glibc 2.32, a table in the old format comes first. */
static struct span skip_old_table(struct span file) {
    struct cursor in = cursor_over(file);
    if (!take_magic(&in, OLD_MAGIC, sizeof(OLD_MAGIC)))
        return file;
    uint64_t count = cursor_fixed(&in, sizeof(uint32_t));
    cursor_take(&in, (count * OLD_ENTRY_BYTES + 7) / 8 * 8);
    return in.failed ? file : in.rest;
}

static bool extract(struct span table, const char *names, struct buffer *out) {
    struct cursor in = cursor_over(table);
    if (!take_magic(&in, MAGIC, strlen(MAGIC)))
        return false;
    uint64_t count = cursor_fixed(&in, sizeof(uint32_t));
    in = cursor_at(table, HEADER_BYTES);
    for (uint64_t i = 0; i < count && !in.failed; i++) {
        uint64_t flags = cursor_fixed(&in, sizeof(uint32_t));
        struct cursor name_at = cursor_at(table, cursor_fixed(&in, sizeof(uint32_t)));
        struct cursor path_at = cursor_at(table, cursor_fixed(&in, sizeof(uint32_t)));
        struct span requirements = cursor_take(&in, sizeof(uint32_t) + sizeof(uint64_t));
        const char *name = cursor_text(&name_at);
        const char *path = cursor_text(&path_at);
        in.failed |= name_at.failed || path_at.failed;
        if (flags != NATIVE_FLAGS || !name_list_has(names, name))
            continue;
        buffer_put_string(out, name);
        buffer_put_string(out, path);
        buffer_put_sized(out, requirements);
    }
    return !in.failed;
}

void loader_cache_extract(struct span file, const char *names, struct buffer *out) {
    if (!extract(skip_old_table(file), names, out))
        buffer_put_sized(out, file);
}
