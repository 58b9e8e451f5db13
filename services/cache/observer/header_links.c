#include "services/cache/observer/header_links.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    MAX_SOURCE_BYTES = 1 << 30,
};

struct search_directory {
    struct path_node *node;
    const char *spelling;
};

struct header_name {
    UT_hash_handle hh;
    char text[];
};

void header_links_cleanup(struct header_links *links) {
    HASH_CLEAR(hh, links->names);
    buffer_cleanup(&links->directories);
    buffer_cleanup(&links->arguments);
    buffer_cleanup(&links->content);
}

void header_links_start(struct header_links *links, pid_t compiler, struct span arguments) {
    header_links_cleanup(links);
    links->compiler = compiler;
    buffer_append(&links->arguments, arguments.data, arguments.size);
}

void header_links_add_directory(struct header_links *links, struct path_tree *tree,
                                struct path_node *node, const char *spelling) {
    struct search_directory directory = {node, arena_strdup(&tree->arena, spelling)};
    links->directories.failed |= !directory.spelling;
    buffer_append(&links->directories, &directory, sizeof(directory));
}

/* NULL past the last. */
static const struct search_directory *directory_at(const struct header_links *links, size_t index) {
    const struct search_directory *all = (const void *)links->directories.data;
    return index < links->directories.size / sizeof(*all) ? &all[index] : NULL;
}

struct survey {
    struct path_tree *tree;
    struct path_node *directory;
};

static int survey_entry(void *context, int dir_fd, const char *name, int type) {
    const struct survey *survey = context;
    struct resolution found;
    if (type != DT_LNK && type != DT_DIR)
        return 0;
    return path_tree_resolve(survey->tree, survey->directory, name, false, &found);
}

/* Puts a directory's links and subdirectories into the tree: far cheaper than a look for each name.
 * Returns whether the tree now has all of them. */
static bool survey(struct path_tree *tree, struct path_node *directory) {
    if (!directory->surveyed)
        directory->surveyed = directory_visit(AT_FDCWD, directory->path, survey_entry,
                                              &(struct survey){tree, directory}) >= 0;
    return directory->surveyed;
}

static bool may_pass_a_link(struct path_tree *tree, struct path_node *node, const char *name) {
    while (*name && path_node_is(node, S_IFDIR)) {
        size_t length = strcspn(name, "/");
        if (*name == '.' || length == 0 || node == tree->root || !survey(tree, node))
            return true;
        struct path_node *child;
        HASH_FIND(hh, node->children, name, length, child);
        if (!child)
            return false;
        node = child;
        name += length + (name[length] == '/');
    }
    return path_node_is(node, S_IFLNK);
}

/* A name that is too long for a path is none. */
static int walk(struct path_tree *tree, struct path_node *base, const char *name) {
    struct resolution found;
    if (!may_pass_a_link(tree, base, name))
        return 0;
    return path_tree_resolve(tree, base, name, true, &found) == -E2BIG ? -E2BIG : 0;
}

/* `beside` is the including file's directory, or NULL. */
static int add_name(struct header_links *links, struct path_tree *tree, struct path_node *beside,
                    const char *text, size_t length) {
    if (length == 0 || length > NAME_MAX || *text == '/')
        return 0;
    struct header_name *name;
    HASH_FIND(hh, links->names, text, length, name);
    int r = 0;
    if (!name) {
        name = arena_new_array(&tree->arena, 1, sizeof(*name) + length + 1);
        if (!name || links->directories.failed)
            return -ENOMEM;
        memcpy(name->text, text, length);
        HASH_ADD_KEYPTR(hh, links->names, name->text, length, name);
        const struct search_directory *directory;
        for (size_t i = 0; r == 0 && (directory = directory_at(links, i)); i++)
            r = walk(tree, directory->node, name->text);
    }
    return r == 0 && beside ? walk(tree, beside, name->text) : r;
}

/* Takes whatever stands between quotes or angle brackets for a name. */
static int add_line(struct header_links *links, struct path_tree *tree, struct path_node *beside,
                    const char *at, const char *end) {
    int r = 0;
    for (; at < end && r == 0; at++) {
        if (*at != '"' && *at != '<')
            continue;
        const char *close = memchr(at + 1, *at == '"' ? '"' : '>', (size_t)(end - at - 1));
        if (!close)
            continue;
        r = add_name(links, tree, *at == '"' ? beside : NULL, at + 1, (size_t)(close - at - 1));
        at = *at == '"' ? close : at;
    }
    return r;
}

/* For -include NAME and -DHEADER=<NAME>. */
static int add_arguments(struct header_links *links, struct path_tree *tree) {
    AUTO(buffer) struct buffer arguments = links->arguments;
    links->arguments = (struct buffer){0};
    int r = arguments.failed ? -ENOMEM : 0;
    for (size_t at = 0; at < arguments.size && r == 0;) {
        const char *argument = (const char *)arguments.data + at;
        size_t length = strnlen(argument, arguments.size - at);
        r = add_line(links, tree, NULL, argument, argument + length)
                ?: add_name(links, tree, NULL, argument, length);
        at += length + 1;
    }
    return r;
}

/* Of a directive, which backslashes continue. */
static const char *end_of_line(const char *start, const char *end) {
    for (const char *at = start; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        if (at[at[-1] == '\r' ? -2 : -1] != '\\')
            return at;
    return end;
}

int header_links_scan(struct header_links *links, struct path_tree *tree, struct path_node *file) {
    /* Until then it is loading its libraries. */
    if (links->directories.size == 0)
        return 0;
    struct buffer *content = &links->content;
    content->size = 0;
    int r = add_arguments(links, tree);
    if (r < 0 || (r = file_read(AT_FDCWD, file->path, MAX_SOURCE_BYTES, content)) < 0)
        return r == -EACCES || r == -ENOENT ? 0 : r;
    const char *at = (const char *)content->data;
    const char *end = at + content->size;
    while (r == 0 && (at = memchr(at, '#', (size_t)(end - at)))) {
        const char *line_end = end_of_line(at, end);
        r = add_line(links, tree, file->parent, at, line_end);
        at = line_end;
    }
    return r;
}

int header_links_add_miss(struct header_links *links, struct path_tree *tree, const char *path) {
    if (!directory_at(links, 0))
        return 0;
    /* Beside an including file, where the name starts is not known. */
    const char *last = path_basename(path);
    int r = add_name(links, tree, NULL, last, strlen(last));
    const struct search_directory *directory;
    for (size_t i = 0; r == 0 && (directory = directory_at(links, i)); i++) {
        const char *name = text_after(path, directory->spelling);
        if (name) {
            name += *name == '/';
            r = add_name(links, tree, NULL, name, strlen(name));
        }
    }
    return r;
}
