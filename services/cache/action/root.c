#include "services/cache/action/root.h"

#include <ctype.h>
#include <string.h>

#include "libs/base/text.h"

void roots_encode(const struct roots *roots, struct buffer *out) {
    buffer_put_number(out, roots->count);
    for (size_t i = 0; i < roots->count; i++) {
        buffer_put_string(out, roots->items[i].path);
        buffer_put_number(out, roots->items[i].uses);
    }
}

void roots_decode(struct cursor *in, struct arena *arena, struct roots *ret) {
    *ret = (struct roots){.count = cursor_number_below(in, MAX_ROOTS + 1)};
    for (size_t i = 0; i < ret->count; i++) {
        const char *path = cursor_string(in);
        in->failed |= !path[0] || !path[1] || (path[0] != '/' && strchr(path, '/'));
        ret->items[i].path = arena ? arena_strdup(arena, path) : path;
        ret->items[i].uses = (unsigned)cursor_number(in);
        in->failed |= !ret->items[i].path;
    }
}

const char *root_find(const char *root, struct span text) {
    size_t length = strlen(root);
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data;
         text.size > 0 && (at = memmem(at, (size_t)(end - at), root, length)); at++) {
        unsigned char next = at + length < end ? (unsigned char)at[length] : '\0';
        if (*root != '/' || (!isalnum(next) && next != '_' && next != '-'))
            return at;
    }
    return NULL;
}

static bool may_be_escaped(char c) {
    return c == ' ' || c == '\'' || (unsigned char)c >= 0x7f;
}

bool root_is_escaped_in(const char *root, struct span text) {
    size_t plain = 0;
    while (root[plain] && !may_be_escaped(root[plain]))
        plain++;
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data;
         root[plain] && at < end && (at = memmem(at, (size_t)(end - at), root, plain)); at++) {
        size_t same = plain;
        while (root[same] && at + same < end && at[same] == root[same])
            same++;
        /* clang writes <U+00E9> or <E9>. */
        if (may_be_escaped(root[same]) && at + same < end && (at[same] == '\\' || at[same] == '<'))
            return true;
    }
    return false;
}

bool root_is_ascii(const char *root) {
    while (*root > ' ' && *root < 0x7f)
        root++;
    return !*root;
}

static struct roots keep(struct roots roots, bool names) {
    for (size_t i = 0; i < roots.count; i++)
        if (root_is_name(&roots.items[i]) != names)
            roots.items[i].path = NULL;
    return roots;
}

struct roots roots_keep_names(struct roots roots) {
    return keep(roots, true);
}

struct roots roots_keep_directories(struct roots roots) {
    return keep(roots, false);
}

int roots_index_above(const struct roots *roots, const char *path) {
    for (size_t i = 0; i < roots->count; i++)
        if (roots->items[i].path && path_below(path, roots->items[i].path))
            return (int)i;
    return -1;
}

const char *roots_find(const struct roots *roots, struct span text, size_t *ret_index) {
    const char *first = NULL;
    for (size_t i = 0; i < roots->count; i++) {
        const char *path = roots->items[i].path;
        const char *at = path ? root_find(path, text) : NULL;
        if (at && (!first || at < first ||
                   (at == first && strlen(path) > strlen(roots->items[*ret_index].path)))) {
            first = at;
            *ret_index = i;
        }
    }
    return first;
}
