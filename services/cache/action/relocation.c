#include "services/cache/action/relocation.h"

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
    int index = roots_index_above(&relocation->from, path);
    char relocated[PATH_MAX];
    if (index < 0)
        return arena_strdup(arena, path);
    const char *rest = path + strlen(relocation->from.items[index].path);
    if (path_format(relocated, "%s%s", relocation->to.items[index].path, rest) < 0)
        return NULL;
    return arena_strdup(arena, relocated);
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
