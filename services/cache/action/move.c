#include "services/cache/action/move.h"

#include "libs/base/text.h"

bool move_init(struct move *move, const struct roots *from, const struct roots *to) {
    *move = (struct move){*from, *to};
    bool differs = false;
    for (size_t i = 0; i < from->count && from->count == to->count; i++) {
        move->from.items[i].uses = move->to.items[i].uses |= from->items[i].uses;
        if (strcmp(from->items[i].path, to->items[i].path) == 0)
            move->from.items[i].path = move->to.items[i].path = NULL;
        else
            differs = true;
    }
    return differs;
}

const char *move_path(const struct move *move, const char *path, struct arena *arena) {
    int index = roots_index_above(&move->from, path);
    char moved[PATH_MAX];
    if (index < 0)
        return arena_strdup(arena, path);
    return path_format(moved, "%s%s", move->to.items[index].path,
                       path + strlen(move->from.items[index].path)) < 0
               ? NULL
               : arena_strdup(arena, moved);
}

void move_text(const struct move *move, struct span text, struct buffer *out) {
    size_t index = 0;
    for (const char *at; (at = roots_find(&move->from, text, &index));) {
        size_t before = (size_t)(at - (const char *)text.data);
        size_t done = before + strlen(move->from.items[index].path);
        buffer_append(out, text.data, before);
        buffer_append(out, move->to.items[index].path, strlen(move->to.items[index].path));
        text = (struct span){(const char *)text.data + done, text.size - done};
    }
    buffer_append(out, text.data, text.size);
}
