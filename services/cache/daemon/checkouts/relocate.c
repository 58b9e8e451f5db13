#include "services/cache/daemon/checkouts/relocate.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/path_search.h"
#include "services/cache/tools/lookup.h"

static bool is_above_a_root(const struct roots *roots, const char *directory) {
    for (size_t i = 0; i < roots->count; i++)
        if (roots->items[i].path && path_below(roots->items[i].path, directory))
            return true;
    return false;
}

struct relocator {
    const struct relocation *relocation;
    const struct input_set *set;
    struct arena *arena;
    bool searches_upwards;
    struct relocation searched; /* the roots from which such a search may start */
    const char *directory;      /* the new working one */
    struct buffer inputs;
    uint32_t *places; /* the new index of each old input; 0 while it has none */
};

static uint32_t append(struct relocator *relocator, struct input input) {
    /* A file's stamp speaks of that inode wherever it is; a directory's, of the paths in
     * this set. */
    input.stat_proves_unchanged &= input.kind == INPUT_FILE;
    relocator->inputs.failed |= !input.path;
    buffer_append(&relocator->inputs, &input, sizeof(input));
    return (uint32_t)(relocator->inputs.size / sizeof(input)) - 1;
}

/* Whether the tool would have looked for it in any directory above its own. */
static bool is_sought_upwards(const struct relocator *relocator, const struct input *input) {
    return relocator->searches_upwards && input != relocator->set->inputs &&
           input->kind != INPUT_DIRECTORY &&
           roots_index_above(&relocator->relocation->from, input->path) < 0 &&
           is_above_a_root(&relocator->searched.from, relocator->set->inputs[input->parent].path) &&
           (input->kind != INPUT_SYMLINK || input->parent > 0);
}

/* Adds the directories above a new root, in which nothing that was sought upwards may be. Returns
 * the index of the last. */
static uint32_t add_ancestors(struct relocator *relocator, int index) {
    const char *root = relocator->relocation->to.items[index].path;
    bool is_searched = relocator->searched.to.items[index].path;
    uint32_t parent = 0;
    for (const char *slash = root; (slash = strchr(slash + 1, '/'));) {
        const char *path = arena_strndup(relocator->arena, root, (size_t)(slash - root));
        parent = append(relocator,
                        (struct input){.path = path, .parent = parent, .kind = INPUT_DIRECTORY});
        for (uint32_t i = 0; path && is_searched && i < relocator->set->count; i++) {
            const struct input *sought = &relocator->set->inputs[i];
            char absent[PATH_MAX];
            /* What was found is shared, or the relocation is refused; so is all above it. */
            if (is_sought_upwards(relocator, sought) &&
                !is_above_a_root(&relocator->searched.from, path) &&
                path_format(absent, "%s/%s", path, path_basename(sought->path)) == 0)
                append(relocator, (struct input){.path = arena_strdup(relocator->arena, absent),
                                                 .parent = parent});
        }
    }
    return parent;
}

/* The directories above an old root count only as far as they lead to something else. */
static uint32_t place(struct relocator *relocator, uint32_t index) {
    if (index == 0 || relocator->places[index])
        return relocator->places[index];
    struct input input = relocator->set->inputs[index];
    int root = roots_index_above(&relocator->relocation->from, input.path);
    bool is_root =
        root >= 0 && strcmp(input.path, relocator->relocation->from.items[root].path) == 0;
    input.parent = is_root ? add_ancestors(relocator, root) : place(relocator, input.parent);
    input.duplicate_of = relocator->places[input.duplicate_of];
    input.path = relocate_path(relocator->relocation, input.path, relocator->arena);
    if (input.target) {
        input.target = relocate_path(relocator->relocation, input.target, relocator->arena);
        relocator->inputs.failed |= !input.target;
    }
    relocator->places[index] = append(relocator, input);
    return relocator->places[index];
}

/* Prefix maps, and the replacing of roots in text, go by strings and not by directories. */
static bool looks_like_a_root(const struct relocation *relocation, const char *path) {
    int old_root = roots_index_above(&relocation->from, path);
    struct roots directories = roots_keep_directories(relocation->from);
    size_t unused;
    if (roots_find(&directories, span_of_text(path + (old_root >= 0)), &unused))
        return true;
    for (size_t i = 0; old_root < 0 && i < relocation->from.count; i++)
        if (relocation->from.items[i].path && (text_after(path, relocation->from.items[i].path) ||
                                               text_after(path, relocation->to.items[i].path)))
            return true;
    return false;
}

/* The run looked into the new checkout, if only in vain. Once relocated, that path could not be
 * told from the run's own, and would follow the entry to a third. */
static bool is_in_new_checkout(const struct relocation *relocation, const char *path) {
    int index = roots_index_above(&relocation->to, path);
    if (index < 0 || is_above_a_root(&relocation->from, path))
        return false;
    int old_root = roots_index_above(&relocation->from, path);
    return old_root < 0 ||
           !path_below(relocation->from.items[old_root].path, relocation->to.items[index].path);
}

/* Returns false if the input stands in the way of the relocation. */
static bool relocate_input(struct relocator *relocator, uint32_t index) {
    const struct relocation *relocation = relocator->relocation;
    const struct input *input = &relocator->set->inputs[index];
    if (input->kind == INPUT_FILE && looks_like_a_root(relocation, input->path))
        return false;
    const char *parent = relocator->set->inputs[input->parent].path;
    if (is_sought_upwards(relocator, input) && !is_above_a_root(&relocator->searched.to, parent) &&
        !path_below(relocator->directory, parent))
        return input->kind == INPUT_ABSENT;
    if (!is_sought_upwards(relocator, input) && is_in_new_checkout(relocation, input->path))
        return false;
    if (input->kind != INPUT_DIRECTORY || roots_index_above(&relocation->from, input->path) >= 0 ||
        !is_above_a_root(&relocation->from, input->path))
        place(relocator, index);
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

static struct relocation without_homes(struct relocation relocation) {
    for (size_t i = 0; i < relocation.to.count; i++)
        if (relocation.to.items[i].uses & ROOT_IS_HOME)
            relocation.from.items[i].path = relocation.to.items[i].path = NULL;
    return relocation;
}

int relocate_input_set(const struct relocation *relocation, const struct input_set *set,
                       const char *directory, struct arena *arena, struct input_set *ret,
                       const char **ret_culprit) {
    AUTO(memory) uint32_t *places = calloc(set->count, sizeof(*places));
    if (!places)
        return -ENOMEM;
    struct relocator relocator = {relocation,
                                  set,
                                  arena,
                                  ANY_TOOL(set->tools, relocation.searches_upwards),
                                  without_homes(*relocation),
                                  directory,
                                  .places = places};
    append(
        &relocator,
        (struct input){.path = "/", .kind = set->inputs[0].kind, .digest = set->inputs[0].digest});
    uint32_t index = 1;
    while (index < set->count && relocate_input(&relocator, index))
        index++;
    AUTO(buffer) struct buffer inputs = relocator.inputs;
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
        ret->roots.items[i].uses = relocation->to.items[i].uses;
        ret->roots.items[i].path = relocate_path(relocation, set->roots.items[i].path, arena);
        if (!ret->roots.items[i].path)
            return -ENOMEM;
    }
    AUTO(buffer) struct buffer searches = {0};
    path_searches_relocate(relocation, set->searches, &searches);
    ret->searches = (struct span){arena_strndup(arena, (const char *)searches.data, searches.size),
                                  searches.size};
    return searches.failed || !ret->searches.data ? -ENOMEM : copy_variables(ret, arena);
}
