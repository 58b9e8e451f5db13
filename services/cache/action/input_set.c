#include "services/cache/action/input_set.h"

#include <limits.h>
#include <string.h>

#include "libs/base/text.h"

enum {
    KIND_BITS = 4,
};

void stamp_encode(const struct stamp *stamp, struct buffer *out) {
    buffer_put_number(out, stamp_toggle_boot(stamp));
    buffer_put_number(out, stamp->inode);
    buffer_put_number(out, stamp->size);
    buffer_put_number(out, (uint64_t)stamp->mtime_ns);
    buffer_put_number(out, (uint64_t)stamp->ctime_ns);
    buffer_put_number(out, stamp->mode);
}

struct stamp stamp_decode(struct cursor *in) {
    struct stamp stamp;
    stamp.device = cursor_number(in);
    stamp.inode = cursor_number(in);
    stamp.size = cursor_number(in);
    stamp.mtime_ns = (int64_t)cursor_number(in);
    stamp.ctime_ns = (int64_t)cursor_number(in);
    stamp.mode = (uint32_t)cursor_number(in);
    stamp.device = stamp_toggle_boot(&stamp);
    return stamp;
}

static bool has_text(const struct input *input) {
    return input->kind == INPUT_SYMLINK || input->kind == INPUT_LISTING ||
           input->kind == INPUT_LOADER_CACHE;
}

static bool has_digest(const struct input *input) {
    return input->kind == INPUT_FILE || input->kind == INPUT_LISTING ||
           input->kind == INPUT_LOADER_CACHE;
}

static void input_encode(const struct input *input, struct buffer *out) {
    buffer_put_number(out, input->kind | input->flags << KIND_BITS);
    buffer_put_number(out, input->parent);
    buffer_put_string(out, path_basename(input->path));
    if (input->kind == INPUT_ABSENT || input->kind == INPUT_DENIED)
        return;
    stamp_encode(&input->stamp, out);
    buffer_put_number(out, input->stat_proves_unchanged);
    if (input->flags & INPUT_HAS_STATUS)
        buffer_append(out, &input->status, sizeof(input->status));
    if (has_text(input))
        buffer_put_string(out, input->target ?: "");
    if (has_digest(input)) {
        buffer_append(out, &input->digest, sizeof(input->digest));
        buffer_put_number(out, input->duplicate_of);
    }
}

void input_set_encode(const struct input_set *set, struct buffer *out) {
    buffer_put_number(out, set->relevant);
    for (int i = 0; i < CONDITION_COUNT; i++)
        if ((set->relevant & 1U << i) || i == CONDITION_LOCALE)
            buffer_append(out, &set->conditions.values[i], sizeof(struct checksum));
    buffer_append(out, &set->duplicates, sizeof(set->duplicates));
    buffer_append(out, &set->unread_order, sizeof(set->unread_order));
    buffer_put_sized(out, set->comparisons);
    buffer_put_sized(out, set->searches);
    buffer_put_number(out, set->tools);
    buffer_put_number(out, set->is_step);
    roots_encode(&set->roots, out);
    buffer_put_number(out, set->variable_count);
    for (uint32_t i = 0; i < set->variable_count; i++) {
        buffer_put_string(out, set->variables[i].name);
        buffer_append(out, &set->variables[i].value, sizeof(struct checksum));
    }
    buffer_put_number(out, set->count);
    buffer_put_number(out, set->source);
    for (uint32_t i = 0; i < set->count; i++)
        input_encode(&set->inputs[i], out);
}

static const char *join(struct arena *arena, const struct input *parent, const char *name) {
    if (!input_is_directory(parent) || !*name || strchr(name, '/'))
        return NULL;
    size_t prefix = parent->path[1] ? strlen(parent->path) : 0;
    size_t length = strlen(name);
    char *path =
        prefix + length + 2 > PATH_MAX ? NULL : arena_new_array(arena, prefix + length + 2, 1);
    if (path) {
        memcpy(path, parent->path, prefix);
        path[prefix] = '/';
        memcpy(path + prefix + 1, name, length + 1);
    }
    return path;
}

static void input_decode(struct cursor *in, struct arena *arena, struct input *inputs,
                         uint32_t index) {
    struct input *input = &inputs[index];
    uint64_t sort = cursor_number(in);
    input->kind = sort % (1U << KIND_BITS);
    input->flags = (uint16_t)(sort >> KIND_BITS);
    in->failed |= input->kind >= INPUT_KIND_COUNT;
    input->parent = (uint32_t)cursor_number_below(in, index ? index : 1);
    const char *name = cursor_string(in);
    input->path = index ? join(arena, &inputs[input->parent], name) : "/";
    in->failed |= !input->path;
    if (input->kind == INPUT_ABSENT || input->kind == INPUT_DENIED)
        return;
    input->stamp = stamp_decode(in);
    input->stat_proves_unchanged = cursor_number(in);
    if (input->flags & INPUT_HAS_STATUS)
        cursor_copy(in, &input->status, sizeof(input->status));
    if (has_text(input)) {
        const char *text = cursor_string(in);
        input->target = *text ? arena_strdup(arena, text) : NULL;
        in->failed |= !input->target && (*text || input->kind != INPUT_LISTING);
    }
    if (has_digest(input)) {
        cursor_copy(in, &input->digest, sizeof(input->digest));
        input->duplicate_of = (uint32_t)cursor_number_below(in, index ? index : 1);
    }
}

static void variables_decode(struct cursor *in, struct arena *arena, struct input_set *set) {
    set->variable_count = (uint32_t)cursor_number_below(in, MAX_VARIABLES + 1);
    set->variables = arena_new_array(arena, set->variable_count, sizeof(*set->variables));
    in->failed |= !set->variables;
    for (uint32_t i = 0; i < set->variable_count && !in->failed; i++) {
        set->variables[i].name = arena_strdup(arena, cursor_string(in));
        in->failed |= !set->variables[i].name;
        cursor_copy(in, &set->variables[i].value, sizeof(struct checksum));
    }
}

static struct span copy_sized(struct cursor *in, struct arena *arena) {
    struct span bytes = cursor_sized(in);
    bytes.data = arena_strndup(arena, bytes.data, bytes.size);
    in->failed |= !bytes.data;
    return bytes;
}

void input_set_decode(struct cursor *in, struct arena *arena, struct input_set *ret) {
    struct input_set set = {.relevant = (unsigned)cursor_number_below(in, 1U << CONDITION_COUNT)};
    for (int i = 0; i < CONDITION_COUNT; i++)
        if ((set.relevant & 1U << i) || i == CONDITION_LOCALE)
            cursor_copy(in, &set.conditions.values[i], sizeof(struct checksum));
    cursor_copy(in, &set.duplicates, sizeof(set.duplicates));
    cursor_copy(in, &set.unread_order, sizeof(set.unread_order));
    set.comparisons = copy_sized(in, arena);
    set.searches = copy_sized(in, arena);
    set.tools = cursor_number(in);
    set.is_step = cursor_number(in);
    roots_decode(in, arena, &set.roots);
    variables_decode(in, arena, &set);
    set.count = (uint32_t)cursor_number_below(in, MAX_INPUTS + 1);
    set.source = (uint32_t)cursor_number_below(in, set.count);
    set.inputs = arena_new_array(arena, set.count, sizeof(*set.inputs));
    in->failed |= !set.inputs;
    for (uint32_t i = 0; i < set.count && !in->failed; i++)
        input_decode(in, arena, set.inputs, i);
    if (!in->failed)
        *ret = set;
}
