#include "services/cache/observer/path_tree.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/cache/action/input_set.h"

enum {
    MAX_SYMLINKS = 40, /* as the kernel */
    /* A tick takes 10 ms at most, but the clock lags in a virtual machine that has lost its cores.
     */
    MAX_SETTLE_MS = 1000,
};

/* A file system that counts whole seconds is not waited for. */
static bool wait_until_settled(const struct disk *disk, const struct stamp *stamp) {
    int max_ms = stamp->ctime_ns % NS_PER_SECOND ? MAX_SETTLE_MS : 0;
    for (int waited_ms = 0;; waited_ms++) {
        int64_t left_ns = stamp_unsettled_ns(stamp, disk->now_ns(), 0);
        if (left_ns == 0 || left_ns > max_ms * NS_PER_MS || waited_ms == max_ms)
            return left_ns == 0;
        disk->sleep_ns(NS_PER_MS);
    }
}

void path_tree_look(struct path_tree *tree, struct path_node *node, bool settle) {
    node->error = tree->disk->look(node->path, &node->stamp);
    /* A change while waiting does no harm: either the stamp shows it to the daemon, or it is over
     * before the tool reads. */
    if (node->error == 0 && settle && !wait_until_settled(tree->disk, &node->stamp))
        node->unstable = true;
    if (!path_node_is(node, S_IFLNK))
        return;
    char target[PATH_MAX];
    ssize_t length = readlink(node->path, target, sizeof(target));
    node->target = length > 0 ? arena_strndup(&tree->arena, target, (size_t)length) : NULL;
    if (!node->target)
        node->error = -EIO;
}

void path_tree_settle(const struct path_tree *tree, struct path_node *node) {
    if (node->may_be_unsettled && !node->changed_by_run &&
        !wait_until_settled(tree->disk, &node->stamp))
        node->unstable = true;
    node->may_be_unsettled = false;
}

static struct path_node *add_node(struct path_tree *tree, struct path_node *parent,
                                  const char *path) {
    struct path_node *node =
        tree->count < MAX_INPUTS ? arena_new_array(&tree->arena, 1, sizeof(*node)) : NULL;
    if (!node)
        return NULL;
    node->path = arena_strdup(&tree->arena, path);
    if (!node->path)
        return NULL;
    node->parent = parent ?: node;
    if (tree->last)
        tree->last->next = node;
    tree->last = node;
    tree->count++;
    path_tree_look(tree, node, false);
    /* Directories change all the time; only their being directories counts. */
    node->may_be_unsettled = node->error == 0 && !path_node_is(node, S_IFDIR);
    if (!path_node_is(node, S_IFREG))
        path_tree_settle(tree, node);
    return node;
}

int path_tree_init(struct path_tree *tree, const struct disk *disk) {
    *tree = (struct path_tree){.disk = disk};
    tree->root = add_node(tree, NULL, "/");
    return tree->root ? 0 : -ENOMEM;
}

int path_tree_set_roots(struct path_tree *tree, const struct roots *roots) {
    tree->roots = *roots;
    for (size_t i = 0; tree->root && i < roots->count; i++) {
        if (root_is_name(&roots->items[i]))
            continue;
        struct resolution found;
        int r = path_tree_resolve(tree, tree->root, roots->items[i].path, true, &found);
        if (r < 0)
            return r;
        if (found.complete && found.node && strcmp(found.node->path, roots->items[i].path) == 0)
            found.node->root = &tree->roots.items[i];
        else
            tree->roots.items[i].uses |= ROOT_ENTERED;
    }
    return 0;
}

void path_tree_cleanup(struct path_tree *tree) {
    for (struct path_node *node = tree->root; node; node = node->next) {
        HASH_CLEAR(hh, node->children);
        if (node->made.pin_fd > 0)
            close(node->made.pin_fd);
    }
    arena_cleanup(&tree->arena);
}

void path_node_need(struct path_node *node) {
    for (; !node->needed; node = node->parent)
        node->needed = true;
}

static struct path_node *find_child(struct path_tree *tree, struct path_node *parent,
                                    const char *name, size_t length) {
    struct path_node *node;
    HASH_FIND(hh, parent->children, name, length, node);
    if (node) {
        if (node->changed_by_run && !node->made.is_final)
            path_tree_look(tree, node, false);
        return node;
    }
    char path[PATH_MAX];
    if (path_format(path, "%s/%.*s", parent == tree->root ? "" : parent->path, (int)length, name) <
        0)
        return NULL;
    node = add_node(tree, parent, path);
    if (node)
        HASH_ADD_KEYPTR(hh, parent->children, path_basename(node->path), length, node);
    return node;
}

struct path_node *path_tree_child(struct path_tree *tree, struct path_node *parent,
                                  const char *name) {
    return find_child(tree, parent, name, strlen(name));
}

/* `rest` is what follows the root's slash. /dev/shm is an ordinary file system, and gcc looks for
 * an ordinary file beside /dev/null when that is its source. */
static bool is_virtual(const char *rest) {
    static const char *const roots[] = {"proc", "proc/*", "sys", "sys/*", "dev", "dev/*", NULL};
    static const char *const ordinary[] = {"dev/shm", "dev/shm/*", "dev/null.*", NULL};
    return text_matches_any(rest, roots) && !text_matches_any(rest, ordinary);
}

/* `start` is that of the absolute path being walked, or NULL; `end` is how far the walk
 * has come. */
static void enter_root(struct root *root, const char *start, const char *end,
                       struct resolution *ret) {
    if (start && text_after(start, root->path) == end)
        ret->via_root = root;
    else
        root->uses |= ROOT_ENTERED;
}

static bool path_is_above_a_root(const struct path_tree *tree, const char *path) {
    for (size_t i = 0; i < tree->roots.count; i++) {
        const char *rest = text_after(tree->roots.items[i].path, path);
        if (rest && *rest)
            return true;
    }
    return false;
}

static struct path_node *step_up(struct path_node *node) {
    path_node_need(node);
    if (node->root)
        node->root->uses |= ROOT_LEFT;
    return node->parent;
}

int path_tree_resolve(struct path_tree *tree, struct path_node *base, const char *path, bool follow,
                      struct resolution *ret) {
    char spliced[2][PATH_MAX];
    int link_count = 0;
    const char *start = *path == '/' ? path : NULL;
    struct path_node *node = start ? tree->root : base;
    ret->followed = false;
    ret->via_root = NULL;
    for (;;) {
        const char *name = path + strspn(path, "/");
        ret->node = node;
        ret->complete = !*name;
        if (ret->complete || !path_node_is(node, S_IFDIR))
            return 0;
        if (node == tree->root && is_virtual(name)) {
            ret->node = NULL;
            return path_format(ret->virtual_path, "/%s", name);
        }
        size_t length = strcspn(name, "/");
        path = name + length;
        if (length <= 2 && strspn(name, ".") == length) {
            node = length == 2 ? step_up(node) : node;
            continue;
        }
        struct path_node *child = find_child(tree, node, name, length);
        if (!child)
            return -E2BIG;
        if (child->root)
            enter_root(child->root, start, path, ret);
        if (!path_node_is(child, S_IFLNK) || (!follow && !*path)) {
            node = child;
            continue;
        }
        path_node_need(child);
        ret->followed |= !*path;
        if (++link_count > MAX_SYMLINKS) {
            ret->node = child;
            return 0;
        }
        if (path_format(spliced[link_count % 2], "%s%s", child->target, path) < 0)
            return -ENAMETOOLONG;
        path = spliced[link_count % 2];
        /* The path goes through a root only if the link's target has all of that root. */
        start = *path == '/' && !path_is_above_a_root(tree, child->target) ? path : NULL;
        node = *path == '/' ? tree->root : node;
    }
}
