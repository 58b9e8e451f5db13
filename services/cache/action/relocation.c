#include "services/cache/action/relocation.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

bool relocation_init(struct relocation *relocation, const struct roots *from,
                     const struct roots *to) {
    *relocation = (struct relocation){*from, *to};
    bool differs = false;
    for (size_t i = 0; i < from->count && from->count == to->count; i++) {
        relocation->from.items[i].uses = relocation->to.items[i].uses |= from->items[i].uses;
        if (strcmp(from->items[i].path, to->items[i].path) == 0)
            relocation->from.items[i].path = relocation->to.items[i].path = NULL;
        else
            differs = true;
    }
    return differs;
}

const char *relocate_path(const struct relocation *relocation, const char *path,
                          struct arena *arena) {
    char storage[PATH_MAX];
    AUTO(buffer) struct buffer relocated = BUFFER_ON(storage);
    int index = roots_index_above(&relocation->from, path);
    if (index >= 0) {
        const char *root = relocation->to.items[index].path;
        buffer_append(&relocated, root, strlen(root));
        path += strlen(relocation->from.items[index].path);
    }
    struct relocation names = {roots_keep_names(relocation->from), relocation->to};
    relocate_text(&names, span_of_text(path), &relocated);
    if (relocated.failed || relocated.size >= PATH_MAX)
        return NULL;
    return arena_strndup(arena, (const char *)relocated.data, relocated.size);
}

void relocate_text(const struct relocation *relocation, struct span text, struct buffer *out) {
    size_t index = 0;
    for (const char *at; (at = roots_find(&relocation->from, text, &index));) {
        size_t before = (size_t)(at - (const char *)text.data);
        size_t done = before + strlen(relocation->from.items[index].path);
        buffer_append(out, text.data, before);
        buffer_append(out, relocation->to.items[index].path,
                      strlen(relocation->to.items[index].path));
        text = (struct span){(const char *)text.data + done, text.size - done};
    }
    buffer_append(out, text.data, text.size);
}
