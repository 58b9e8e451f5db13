#include "services/cache/daemon/explain/build_files.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "services/cache/daemon/validate/environment.h"

void build_files_cleanup(struct build_files *files) {
    for (size_t i = 0; i < MAX_KNOWN_BUILDS; i++)
        path_table_cleanup(&files->builds[i].paths);
}

static bool is_worth_listing(const struct input_set *set, const char *path) {
    static const char *const system[] = {
        "/usr/include/*", "/usr/lib*", "/usr/local/include/*", "/usr/share/*", "/usr/bin/*",
        "/etc/*",         NULL};
    static const char *const built[] = {".o",   ".a",   ".so",  ".rlib", ".rmeta",
                                        ".pch", ".gch", ".pcm", ".gcm",  NULL};
    if (text_matches_any(path, system) || strstr(path, "/lib/rustlib/"))
        return false;
    for (size_t i = 0; i < set->roots.count; i++)
        if (!(set->roots.items[i].uses & ROOT_IS_HOME) &&
            path_below(path, set->roots.items[i].path))
            return true;
    return set->roots.count == 0 || root_is_name(&set->roots.items[0]) ||
           text_matches_any(strrchr(path, '.') ?: "", built);
}

void build_files_list(const struct query *query, const struct input_set *set, struct buffer *out) {
    out->size = 0;
    for (uint32_t i = 0; query->command_id && i < set->count; i++) {
        const struct input *input = &set->inputs[i];
        if (input->kind == INPUT_FILE && is_worth_listing(set, input->path))
            buffer_append(out, input->path, strlen(input->path) + 1);
    }
}

static void start_anew(struct known_build *build, struct checksum directory) {
    path_table_cleanup(&build->paths);
    *build = (struct known_build){directory, .paths.id = (uint64_t)clock_monotonic_ns()};
}

static struct known_build *find_build(struct build_files *files, const char *directory) {
    struct checksum key = checksum_of(span_of_text(directory));
    struct known_build *oldest = files->builds;
    for (struct known_build *at = files->builds; at < files->builds + MAX_KNOWN_BUILDS; at++) {
        if (checksum_equal(at->directory, key))
            return at;
        oldest = at->last_use < oldest->last_use ? at : oldest;
    }
    start_anew(oldest, key);
    return oldest;
}

void build_files_add(struct build_files *files, const struct query *query, struct span inputs,
                     const struct result *result, const struct tally *tally) {
    if (!query->command_id)
        return;
    AUTO(buffer) struct buffer outputs = {0};
    for (size_t i = 0; i < result->output_count; i++)
        if (!(result->outputs[i].flags & (OUTPUT_REMOVED | OUTPUT_TREE)))
            buffer_append(&outputs, result->outputs[i].path, strlen(result->outputs[i].path) + 1);
    AUTO(buffer) struct buffer variables = {0};
    struct mask mask = environment_mask(query->environment, &variables);
    if (variables.failed)
        return;
    struct command_files command = {query->command_id, .inputs = inputs, buffer_span(&outputs),
                                    &mask};
#define X(name) command.phases.name = tally->name;
    PHASE_COUNTERS(X)
#undef X
    AUTO(buffer) struct buffer records = {0};
    /* Up to the write, so that no record uses a path before the log has it. */
    HOLD(&files->mutex);
    struct known_build *build = find_build(files, query->build_directory);
    build_log_put_files(&records, &build->paths, &command);
    if (build_log_append(query->build_directory, &records) < 0)
        start_anew(build, build->directory);
    build->last_use = ++files->use_count;
}
