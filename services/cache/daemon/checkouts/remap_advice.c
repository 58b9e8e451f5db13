#include "services/cache/daemon/checkouts/remap_advice.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/markers.h"

/* Takes the place of a directory that a search is not to find. */
#define UNFOUND_ROOT "/kiln-root-that-no-output-has"

static unsigned uses_if_mapped(const struct root *root) {
    if (root_is_name(root))
        return root->uses;
    return (root->uses | ROOT_MAPPED | ROOT_DEBUG_MAPPED) & ~(unsigned)ROOT_IN_OUTPUT;
}

struct relocation relocation_as_if_mapped(const struct relocation *relocation) {
    struct relocation mapped = *relocation;
    for (size_t i = 0; i < mapped.from.count; i++)
        mapped.from.items[i].uses = mapped.to.items[i].uses = uses_if_mapped(&mapped.to.items[i]);
    return mapped;
}

bool output_leaks_if_mapped(const struct relocation *relocation, const struct input_set *set,
                            const char *directory, const struct output *output, int fd,
                            struct cause *cause) {
    struct relocation mapped = relocation_as_if_mapped(relocation);
    for (struct root *root = mapped.from.items; root < mapped.from.items + mapped.from.count;
         root++)
        if (root->path && !root_is_name(root))
            root->path = UNFOUND_ROOT;
    return path_leaks_in_output(&mapped, set, directory, output, fd, cause);
}

/* Those of an entry in a shared store may not be here. Its roots have ROOT_BEYOND_REMAP instead. */
static bool has_leaking_output(const struct path_review *review, struct local_store *store,
                               const struct result *result) {
    for (const struct output *output = result->outputs;
         output < result->outputs + result->output_count; output++) {
        if ((output->flags & (OUTPUT_DIRECTORY | OUTPUT_DEPFILE)) || output->artifact.size == 0)
            continue;
        AUTO(fd) int fd = local_store_open_artifact(store, &output->artifact);
        if (fd >= 0 && !output_is_rewritten(review->set, fd) &&
            output_leaks_if_mapped(review->relocation, review->set, query_directory(review->query),
                                   output, fd, review->cause))
            return true;
    }
    return false;
}

static bool has_root_beyond_remap(const struct path_review *review) {
    bool has_unmapped = false;
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        if (root->uses & ROOT_BEYOND_REMAP)
            return path_leak_found(review->cause,
                                   root_is_name(root)
                                       ? "a temporary name could be in the output"
                                       : "its path could be in an output, whose format hides it",
                                   "", "");
        /* A crate may only open the file that a variable names, or it may keep the path. */
        if (root->uses & ROOT_IN_VARIABLE)
            return true;
        /* The compiler has chosen between two names for a header by their lengths. */
        if ((root->uses & ROOT_RESOLVED) && (root->uses & ROOT_IN_SOURCE_PATH))
            return true;
        has_unmapped |= !root_is_name(root) && !(root->uses & ROOT_MAPPED);
    }
    return !has_unmapped;
}

static bool may_evade_prefix_map(const struct path_review *review, const struct input *input) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
    struct reviewed_file file = {input, fd, marker_scan_head(fd).is_binary};
    FOR_EACH_TOOL(tool, review->set->tools) {
        if (tool->relocation.may_evade_prefix_map &&
            tool->relocation.may_evade_prefix_map(review, &file))
            return true;
    }
    return false;
}

static bool has_suspect_source(const struct path_review *review) {
    const struct input_set *set = review->set;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input->kind == INPUT_FILE && !file_is_standard_header(input->path) &&
            may_evade_prefix_map(review, input))
            return true;
    return false;
}

bool remap_leaves_obstacle(struct path_review *review, struct local_store *store,
                           const struct result *result) {
    struct relocation mapped = relocation_as_if_mapped(review->relocation);
    struct path_review second = *review;
    second.relocation = &mapped;
    return has_root_beyond_remap(review) || has_leaking_output(review, store, result) ||
           path_leaks_in_inputs(&second) || second.needs_expansion || has_suspect_source(review);
}
