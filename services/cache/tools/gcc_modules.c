/* gcc's compiler for C++ with modules turned on, as CMake has it for every source from C++20 on.
 *
 * A compiled module holds the working directory and its sources' paths, whatever the prefix maps
 * say, so it stays in its checkout, and so does whatever imports it. Other sources can be shared.
 *
 * But for each #include gcc now asks whether the header has been compiled as a module. For
 * /home/me/a.h it looks for REPOSITORY/home/me/a.h.gcm. The repository is gcm.cache, or with a
 * mapper file the working directory. So a root's path stands in the middle of another, where a
 * relocation does not replace it. The search nearly always ends at the first name, "home". The
 * relocated entry then depends on the absence of the new root's first name too. */
#include <unistd.h>

#include "libs/base/text.h"
#include "services/cache/tools/formats/object.h"
#include "services/cache/tools/tool.h"

/* --- The search for compiled headers. */

static const struct input *find_input(const struct input_set *set, const char *path) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (strcmp(input->path, path) == 0)
            return input;
    return NULL;
}

static bool add_absent(struct input_set *set, const char *path, uint32_t parent,
                       struct arena *arena) {
    struct input *inputs = arena_new_array(arena, set->count + 1, sizeof(*inputs));
    struct input added = {
        .path = arena_strdup(arena, path), .parent = parent, .kind = INPUT_ABSENT};
    if (!inputs || !added.path || set->count == MAX_INPUTS)
        return false;
    set->inputs = memcpy(inputs, set->inputs, set->count * sizeof(*inputs));
    set->inputs[set->count++] = added;
    return true;
}

static bool start_of_search(const char *repository, const char *root, char *ret) {
    return path_format(ret, "%s/%.*s", repository, (int)strcspn(root + 1, "/"), root + 1) == 0;
}

static bool relocate_search(const char *repository, const char *old_root, const char *new_root,
                            struct input_set *set, struct arena *arena) {
    const struct input *parent = find_input(set, repository);
    if (!parent || parent->kind == INPUT_ABSENT)
        return true;
    char path[PATH_MAX];
    if (!input_is_directory(parent) || !start_of_search(repository, old_root, path))
        return false;
    const struct input *old = find_input(set, path);
    if ((old && old->kind != INPUT_ABSENT) || !start_of_search(repository, new_root, path))
        return false;
    const struct input *new = find_input(set, path);
    if (new)
        return new->kind == INPUT_ABSENT;
    return add_absent(set, path, (uint32_t)(parent - set->inputs), arena);
}

static bool add_relocated_searches(const struct relocation *relocation, const char *directory,
                                   struct input_set *set, struct arena *arena) {
    char cache[PATH_MAX];
    if (!directory[1] || path_format(cache, "%s/gcm.cache", directory) < 0)
        return false;
    FOR_EACH_RELOCATED(root, relocation->from) {
        const char *new_root = relocation->to.items[root - relocation->from.items].path;
        if (!relocate_search(directory, root->path, new_root, set, arena) ||
            !relocate_search(cache, root->path, new_root, set, arena))
            return false;
    }
    return true;
}

/* --- Inputs and outputs. */

/* Of a mapper file, which may have any name. */
static bool names_other_repository(const void *unused, struct span text) {
    static const char usual[] = "$root .\n";
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), "$root", 5)); at++)
        if ((size_t)(end - at) < strlen(usual) || memcmp(at, usual, strlen(usual)) != 0)
            return true;
    return false;
}

static bool leaks_through_file(struct path_review *review, const struct reviewed_file *file) {
    const char *path = file->input->path;
    if (!file->is_binary)
        return !file_is_standard_header(path) && file_has(file->fd, names_other_repository, NULL) &&
               path_leak_in_text(review, file);
    return object_has_section_named(file->fd, WORDS(".gnu.c++*")) > 0 &&
           path_leak_found(review->cause, "its path could reach the output by way of ", path, "");
}

/* The list of modules that -fdeps-format asks for. It is JSON, and cuts no string into pieces. */
static bool keeps_paths_whole(int fd) {
    static const char start[] = "{\n\"rules\": [\n";
    char head[sizeof(start)] = "";
    return pread(fd, head, strlen(start), 0) > 0 && strcmp(head, start) == 0;
}

const struct tool gcc_modules_tool = {
    .relocation.add_relocated_searches = add_relocated_searches,
    .relocation.keeps_paths_whole = keeps_paths_whole,
    .relocation.leaks_through_file = leaks_through_file,
};
