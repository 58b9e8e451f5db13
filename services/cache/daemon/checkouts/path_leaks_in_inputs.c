/* The part of path_leaks.h that judges variables and input files. */
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/daemon/checkouts/home_binaries.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/tools/flag_files.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/variables.h"

/* Whether the value names the old checkout itself. The paths that the run found through it have
 * then been relocated, and should not have been. */
static bool names_old_root(const struct relocation *relocation, const char *value) {
    struct relocation back = {relocation->to, relocation->from};
    AUTO(buffer) struct buffer there = {0};
    AUTO(buffer) struct buffer here = {0};
    relocate_text(&back, span_of_text(value), &there);
    relocate_text(relocation, buffer_span(&there), &here);
    return there.failed || here.failed || !span_equal(buffer_span(&here), span_of_text(value));
}

static bool leaks_through_variables(const struct path_review *review) {
    const struct input_set *set = review->set;
    bool is_left_to_expansion = ANY_TOOL(set->tools, relocation.expansion_shows_variables);
    for (const struct variable *variable = set->variables;
         variable < set->variables + set->variable_count; variable++) {
        const char *value = environment_value(review->query->environment, variable->name);
        if (value && names_old_root(review->relocation, value))
            return path_leak_found(review->cause, "", variable->name, " names the other checkout");
        if (variable->holds_root && !is_left_to_expansion && !variable_names_place(variable->name))
            return path_leak_found(review->cause, "its path could end up in the output, by way of ",
                                   variable->name, "");
    }
    return false;
}

/* The toolchain's own binaries and C++ headers are large, and are not searched for a checkout. */
static bool names_a_root(const struct path_review *review, const struct reviewed_file *file) {
    const char *path = file->input->path;
    int index = roots_index_above(&review->relocation->to, path);
    if (index < 0 && (file->is_binary || file_is_standard_header(path)))
        return false;
    if (index >= 0 && file->is_binary && (review->relocation->to.items[index].uses & ROOT_IS_HOME))
        return home_binary_names_home(review->relocation, index, file);
    return file_has(file->fd, text_has_either_root, review->relocation);
}

static bool leaks_through_file(struct path_review *review, const struct input *input) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
    struct reviewed_file file = {input, fd, marker_scan_head(fd).is_binary};
    if (names_a_root(review, &file))
        return path_leak_found(review->cause, "", input->path, " names a checkout by its path");
    FOR_EACH_TOOL(tool, review->set->tools) {
        if (tool->relocation.leaks_through_file &&
            tool->relocation.leaks_through_file(review, &file))
            return true;
    }
    if (leaks_through_flag_file(review, &file))
        return true;
    return !stamp_is_of(&input->stamp, fd) &&
           path_leak_found(review->cause, "", input->path, " is changing");
}

static bool leaks_through_symlink(struct path_review *review, const struct input *link) {
    FOR_EACH_TOOL(tool, review->set->tools) {
        if (tool->relocation.leaks_through_symlink &&
            tool->relocation.leaks_through_symlink(review, link))
            return true;
    }
    return false;
}

bool path_leaks_in_inputs(struct path_review *review) {
    const struct input_set *set = review->set;
    FOR_EACH_TOOL(tool, set->tools) {
        if (tool->relocation.leaks_through_command &&
            tool->relocation.leaks_through_command(review))
            return true;
    }
    if (leaks_through_variables(review))
        return true;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind == INPUT_FILE && leaks_through_file(review, input))
            return true;
        if (input->kind == INPUT_SYMLINK && leaks_through_symlink(review, input))
            return true;
    }
    return false;
}
