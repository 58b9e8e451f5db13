/* From a path as a process named it to its node, and the run's dependence on that node. */
#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/base/time_id.h"
#include "services/cache/observer/content_guard.h"
#include "services/cache/observer/recorder_parts.h"

#define QUIET_NS (60 * NS_PER_SECOND)

static bool is_for_profile(const struct recorder_options *options, const char *path,
                           enum access access) {
    const char *rest = options->profile_flag ? text_after(path, options->profile_path) : NULL;
    const char *ledger =
        options->heap && options->heap->session ? text_after(path, options->heap->session) : NULL;
    return (ledger && (!*ledger || (*ledger == '/' && time_id_is_valid(ledger + 1)))) ||
           (rest && strchr("/", *rest) && access != ACCESS_READ) ||
           (options->profile_flag && strcmp(path, options->profile_library) == 0);
}

/* A utility prints what it is told to open, and opens that without O_CLOEXEC. */
static bool is_trusted(const struct recorder *recorder, const char *path, enum access access) {
    enum role role = recorder_role(recorder);
    if (recorder_caller_rules(recorder)->prints_files)
        return false;
    if (role == ROLE_TOOL)
        return !recorder->has_plugin || !path_tells_of_machine(path);
    return role != ROLE_UNKNOWN && access == ACCESS_READ && recorder->is_library_open;
}

static bool tells_only_fixed_time(const struct recorder *recorder) {
    return recorder_caller_rules(recorder)->loads_zone_for_epoch &&
           recorder->programs.unreported_count == 0 && getenv("SOURCE_DATE_EPOCH");
}

static void load_time_zone(struct recorder *recorder) {
    if (!tells_only_fixed_time(recorder)) {
        recorder_tell_time(recorder);
        return;
    }
    /* A zone's leap seconds apply to UTC too. The C library reads these where no agent sees it. */
    recorder_read_variable(recorder, "TZ");
    recorder_read_variable(recorder, "TZDIR");
}

bool recorder_resolve(struct recorder *recorder, struct named_path named, enum access access,
                      struct resolution *ret) {
    if (recorder_caller_rules(recorder)->loads_zone_in_vain && path_tells_time(named.path))
        return false;
    if (path_tells_time(named.path))
        load_time_zone(recorder);
    /* The files that are mapped include a macro's own library. */
    if (strcmp(named.path, "/proc/self/maps") == 0)
        recorder_read_own_link(recorder);
    if (recorder->host_run.has_guests && recorder_is_in_host(recorder) &&
        path_tells_of_machine(named.path))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, named.path);
    bool trusted = is_trusted(recorder, named.path, access);
    if (!named.path[0] || path_is_ignored(named.path, access, trusted) ||
        is_for_profile(&recorder->options, named.path, access))
        return false;
    struct path_tree *tree = &recorder->tree;
    ret->node = recorder->directory;
    int r = 0;
    if (named.base && named.path[0] != '/')
        r = path_tree_resolve(tree, tree->root, named.base, true, ret);
    else
        named.base = NULL;
    if (r >= 0 && ret->node)
        r = path_tree_resolve(tree, ret->node, named.path, named.follow, ret);
    else if (r >= 0)
        r = path_format(ret->virtual_path, "%s/%s", named.base, named.path);

    if (r < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    else if (!ret->node && !path_is_ignored(ret->virtual_path, access,
                                            is_trusted(recorder, ret->virtual_path, access)))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, ret->virtual_path);
    if (r >= 0 && !ret->node)
        recorder->reaches_stream |= path_names_output_stream(ret->virtual_path);
    if (r < 0 || !ret->node)
        return false;
    if (access != ACCESS_LOOK || recorder_role(recorder) != ROLE_TOOL)
        path_tree_settle(tree, ret->node);
    return true;
}

bool recorder_finds_unchanged(const struct recorder *recorder, const struct path_node *node) {
    struct stamp now;
    return recorder->options.disk->look(node->path, &now) == 0 && stamp_equal(&now, &node->stamp);
}

struct expectation recorder_depend_on(const struct recorder *recorder, struct path_node *node) {
    if (node->changed_by_run)
        return NO_EXPECTATION;
    path_node_need(node);
    node->is_asked_for |= recorder_role(recorder) != ROLE_TOOL;
    if (node->error != -ENOENT)
        return NO_EXPECTATION;
    /* An absent path has no stamp to show that it came and went. That of a directory that has long
     * been left alone does, and is cheaper than stopping the tool again for the call's result. The
     * working directory is left out: other compiles are about to write there. */
    const struct path_node *directory = node->parent;
    bool quiet = stamp_unsettled_ns(&directory->stamp, recorder->start_ns, QUIET_NS) == 0 &&
                 !text_after(directory->path, recorder->directory->path) &&
                 !directory->changed_by_run && !directory->listed &&
                 recorder_finds_unchanged(recorder, directory);
    return (struct expectation){quiet ? EXPECT_QUIET_DIRECTORY : EXPECT_ABSENT, node};
}

bool recorder_is_unopened_library(const struct recorder *recorder, const struct path_node *node) {
    return recorder_is_in_host(recorder) && !recorder->programs.has_other_program &&
           node->parent->library_search && path_node_is(node, S_IFREG) &&
           recorder->programs.host->is_library_name(path_basename(node->path));
}

void resolution_note_spelling(const struct resolution *found) {
    if (found->via_root)
        found->node->flags |= INPUT_IS_VIA_ROOT;
}

/* realpath goes over a relative path by absolute ones, which are then no spelling of the tool's.
 * gcc asks it about each system header, and about its source for another reason. */
static void note_link_test(const struct recorder *recorder, const struct resolution *found) {
    const struct path_node *node = found->node;
    if (node->error || path_node_is(node, S_IFLNK))
        resolution_note_spelling(found);
    else if (found->via_root && recorder_caller_rules(recorder)->resolves_system_headers &&
             path_node_is(node, S_IFREG) && node != recorder->source && !node->changed_by_run)
        found->via_root->uses |= ROOT_RESOLVED;
}

struct path_node *recorder_look_at(struct recorder *recorder, pid_t pid, struct named_path path,
                                   bool reads_link) {
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_LOOK, &found))
        return NULL;
    if (recorder_role(recorder) == ROLE_TOOL) {
        /* Where temporary files go changes no output, and often differs from job to job. */
        const char *temporary = recorder->options.temporary_directory;
        if (temporary && strcmp(path.path, temporary) == 0 && path_node_is(found.node, S_IFDIR))
            return NULL;
        if (recorder_is_unopened_library(recorder, found.node))
            return NULL;
    }
    if (reads_link)
        note_link_test(recorder, &found);
    else
        resolution_note_spelling(&found);
    found.node->prober = pid ?: found.node->prober;
    return found.node;
}

bool recorder_mark_read(struct recorder *recorder, const struct resolution *found) {
    struct path_node *node = found->node;
    recorder->just_opened = NULL;
    resolution_note_spelling(found);
    if (!found->complete || node->changed_by_run || node->cleared || path_node_is(node, S_IFDIR) ||
        path_node_is(node, S_IFLNK))
        return false;
    bool is_first = !node->read;
    recorder->just_opened = is_first ? node : NULL;
    /* Even if it is absent: should the run go on to create it, the next would read that. */
    node->read = true;
    if (node->error)
        return false;
    if (!path_node_is(node, S_IFREG))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, node->path);
    if (is_first && recorder_is_in_host(recorder) && recorder->host_run.has_begun)
        host_run_add_file(recorder->programs.host, &recorder->host_run, node);
    recorder->host_run.has_begun |= node == recorder->source;
    if (found->via_root && !node->is_library && !recorder->programs.has_linker)
        found->via_root->uses |= ROOT_IN_SOURCE_PATH;
    return true;
}

struct expectation recorder_read_node(struct recorder *recorder, const struct resolution *found) {
    if (recorder_mark_read(recorder, found)) {
        content_guard(&recorder->options, found->node);
        /* A directory above it may have been swapped for a while, which leaves its stamp alone. */
        found->node->unstable |= !recorder_finds_unchanged(recorder, found->node);
    }
    return recorder_depend_on(recorder, found->node);
}
