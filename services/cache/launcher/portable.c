#include "services/cache/launcher/portable.h"

/* In an argument a root is marked wherever it stands, and its uses tell whether that was a path. */
static void encode_string(struct span text, bool is_argument, const struct roots *roots,
                          struct buffer *out) {
    const char *start = text.data;
    const char *end = start + text.size;
    const char *done = start;
    size_t index = 0;
    for (const char *at = start;
         (at = roots_find(roots, (struct span){at, (size_t)(end - at)}, &index));) {
        const char *after = at + strlen(roots->items[index].path);
        if (is_argument || ((at == start || strchr("=:", at[-1])) && strchr("/:", *after))) {
            buffer_put_sized(out, (struct span){done, (size_t)(at - done)});
            buffer_put_number(out, index + 1);
            done = after;
        }
        at = after;
    }
    buffer_put_sized(out, (struct span){done, (size_t)(end - done)});
    buffer_put_number(out, 0);
}

void portable_encode(struct span command, const struct roots *roots, struct buffer *out) {
    enum {
        FIRST_ARGUMENT = 4
    }; /* after the tool's path, two directories and the tool's name */
    buffer_put_number(out, roots->count);
    struct cursor in = cursor_over(command);
    bool has_arguments_left = true;
    for (size_t i = 0; !cursor_is_done(&in) && !in.failed; i++) {
        struct span text = cursor_sized(&in);
        has_arguments_left &= text.size > 0;
        if (text.size > 0)
            encode_string(text, i >= FIRST_ARGUMENT && has_arguments_left, roots, out);
        else
            buffer_put_number(out, 0);
    }
}
