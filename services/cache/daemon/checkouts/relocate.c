#include "services/cache/daemon/checkouts/relocate.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/lookup.h"

static bool is_above_a_root(const struct roots *roots, const char *directory) {
    for (size_t i = 0; i < roots->count; i++)
        if (roots->items[i].path && path_below(roots->items[i].path, directory))
            return true;
    return false;
}

struct mover {
    const struct move *move;
    const struct input_set *set;
    struct arena *arena;
    bool searches_upwards;
    struct buffer inputs;
    uint32_t *places; /* the new index of each old input; 0 while it has none */
};

static uint32_t append(struct mover *mover, struct input input) {
    /* A file's stamp speaks of that inode wherever it is; a directory's, of the paths in this set.
     */
    input.stat_proves_unchanged &= input.kind == INPUT_FILE;
    mover->inputs.failed |= !input.path;
    buffer_append(&mover->inputs, &input, sizeof(input));
    return (uint32_t)(mover->inputs.size / sizeof(input)) - 1;
}

/* Whether the tool would have looked for it in any directory above its own. */
static bool is_sought_upwards(const struct mover *mover, const struct input *input) {
    return mover->searches_upwards && input != mover->set->inputs &&
           input->kind != INPUT_DIRECTORY &&
           roots_index_above(&mover->move->from, input->path) < 0 &&
           is_above_a_root(&mover->move->from, mover->set->inputs[input->parent].path) &&
           (input->kind != INPUT_SYMLINK || input->parent > 0);
}

/* Adds the directories above a new root, in which nothing that was sought upwards may be. Returns
 * the index of the last. */
static uint32_t add_ancestors(struct mover *mover, const char *root) {
    uint32_t parent = 0;
    for (const char *slash = root; (slash = strchr(slash + 1, '/'));) {
        const char *path = arena_strndup(mover->arena, root, (size_t)(slash - root));
        parent =
            append(mover, (struct input){.path = path, .parent = parent, .kind = INPUT_DIRECTORY});
        for (uint32_t i = 0; path && i < mover->set->count; i++) {
            const struct input *sought = &mover->set->inputs[i];
            char absent[PATH_MAX];
            /* What was found is shared, or the move is refused; so is all that lies above it. */
            if (is_sought_upwards(mover, sought) && !is_above_a_root(&mover->move->from, path) &&
                path_format(absent, "%s/%s", path, path_basename(sought->path)) == 0)
                append(mover, (struct input){.path = arena_strdup(mover->arena, absent),
                                             .parent = parent});
        }
    }
    return parent;
}

/* The directories above an old root count only as far as they lead to something else. */
static uint32_t place(struct mover *mover, uint32_t index) {
    if (index == 0 || mover->places[index])
        return mover->places[index];
    struct input input = mover->set->inputs[index];
    int root = roots_index_above(&mover->move->from, input.path);
    bool is_root = root >= 0 && strcmp(input.path, mover->move->from.items[root].path) == 0;
    input.parent = is_root ? add_ancestors(mover, mover->move->to.items[root].path)
                           : place(mover, input.parent);
    input.twin = mover->places[input.twin];
    input.path = move_path(mover->move, input.path, mover->arena);
    if (input.target)
        mover->inputs.failed |=
            !(input.target = move_path(mover->move, input.target, mover->arena));
    return mover->places[index] = append(mover, input);
}

/* Prefix maps, and the replacing of roots in text, go by strings and not by directories. */
static bool looks_like_a_root(const struct move *move, const char *path) {
    int own = roots_index_above(&move->from, path);
    size_t unused;
    if (roots_find(&move->from, span_of_text(path + (own >= 0)), &unused))
        return true;
    for (size_t i = 0; own < 0 && i < move->from.count; i++)
        if (move->from.items[i].path && (text_after(path, move->from.items[i].path) ||
                                         text_after(path, move->to.items[i].path)))
            return true;
    return false;
}

/* The run looked into the new checkout, if only in vain. Once moved, that path could not be told
 * from its own, and would follow the entry to a third. */
static bool is_in_new_checkout(const struct move *move, const char *path) {
    int index = roots_index_above(&move->to, path);
    if (index < 0 || is_above_a_root(&move->from, path))
        return false;
    int own = roots_index_above(&move->from, path);
    return own < 0 || !path_below(move->from.items[own].path, move->to.items[index].path);
}

/* Returns false if the input stands in the way of the move. */
static bool move_input(struct mover *mover, uint32_t index) {
    const struct move *move = mover->move;
    const struct input *input = &mover->set->inputs[index];
    if (input->kind == INPUT_FILE && looks_like_a_root(move, input->path))
        return false;
    if (is_sought_upwards(mover, input) &&
        !is_above_a_root(&move->to, mover->set->inputs[input->parent].path))
        return input->kind == INPUT_ABSENT;
    if (!is_sought_upwards(mover, input) && is_in_new_checkout(move, input->path))
        return false;
    if (input->kind != INPUT_DIRECTORY || roots_index_above(&move->from, input->path) >= 0 ||
        !is_above_a_root(&move->from, input->path))
        place(mover, index);
    return true;
}

static int copy_variables(struct input_set *set, struct arena *arena) {
    struct variable *variables = arena_new_array(arena, set->variable_count, sizeof(*variables));
    for (uint32_t i = 0; variables && i < set->variable_count; i++) {
        variables[i] = set->variables[i];
        if (!(variables[i].name = arena_strdup(arena, variables[i].name)))
            return -ENOMEM;
    }
    set->variables = variables;
    return variables ? 0 : -ENOMEM;
}

int move_input_set(const struct move *move, const struct input_set *set, struct arena *arena,
                   struct input_set *ret, const char **ret_culprit) {
    AUTO(memory) uint32_t *places = calloc(set->count, sizeof(*places));
    if (!places)
        return -ENOMEM;
    struct mover mover = {move, set, arena, ANY_TOOL(set->tools, move.searches_upwards),
                          .places = places};
    append(&mover, (struct input){
                       .path = "/", .kind = set->inputs[0].kind, .digest = set->inputs[0].digest});
    uint32_t index = 1;
    while (index < set->count && move_input(&mover, index))
        index++;
    AUTO(buffer) struct buffer inputs = mover.inputs;
    if (index < set->count) {
        *ret_culprit = set->inputs[index].path;
        return -EXDEV;
    }
    *ret = *set;
    ret->count = (uint32_t)(inputs.size / sizeof(struct input));
    ret->source = places[set->source];
    ret->inputs = arena_new_array(arena, ret->count, sizeof(struct input));
    if (inputs.failed || !ret->inputs || ret->count > MAX_INPUTS)
        return -ENOMEM;
    memcpy(ret->inputs, inputs.data, inputs.size);
    for (size_t i = 0; i < set->roots.count; i++) {
        ret->roots.items[i].uses = move->to.items[i].uses;
        ret->roots.items[i].path = move_path(move, set->roots.items[i].path, arena);
        if (!ret->roots.items[i].path)
            return -ENOMEM;
    }
    return copy_variables(ret, arena);
}
