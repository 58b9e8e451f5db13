#include "services/cache/daemon/validate/validator.h"

#include <stdatomic.h>

#include "libs/base/text.h"
#include "services/cache/action/file_status.h"
#include "services/cache/action/path_search.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/loader_input.h"
#include "services/cache/daemon/validate/locale.h"
#include "services/cache/tools/lookup.h"

enum {
    BATCH = 16,
    /* Fewer are checked before the helper has woken up. */
    MIN_HELPED_INPUTS = 128,
};

int validator_init(struct validator *validator, const struct disk *disk,
                   struct local_store *store) {
    validator->disk = disk;
    int r = metadata_cache_new(disk, &validator->metadata);
    if (r < 0)
        return r;
    r = toolchain_digests_new(store, disk, &validator->toolchain);
    if (r < 0)
        return r;
    r = stat_thread_new(&validator->stat_thread);
    if (r < 0)
        return r;
    return input_watch_new(disk, &validator->watch);
}

void validator_cleanup(struct validator *validator) {
    input_watch_free(validator->watch);
    toolchain_digests_free(validator->toolchain);
    stat_thread_free(validator->stat_thread);
    metadata_cache_free(validator->metadata);
}

/* The files other than the source, which the caller and the helper take in batches. */
struct file_check {
    const struct validator *validator;
    struct input_set *set;
    atomic_uint next;
    atomic_bool failed;
};

static bool content_matches(const struct validator *validator, struct input *input) {
    return file_matches(validator, input) && loader_input_matches(validator, input);
}

static void check_files(void *context) {
    struct file_check *check = context;
    struct input_set *set = check->set;
    for (uint32_t start;
         !check->failed && (start = atomic_fetch_add(&check->next, BATCH)) < set->count;)
        for (uint32_t i = start; i < start + BATCH && i < set->count; i++)
            if (i != set->source && !content_matches(check->validator, &set->inputs[i]))
                check->failed = true;
}

/* A script may act on what its streams are. Else these count only for text that someone sees. */
static unsigned conditions_that_count(const struct input_set *set, const struct query *query) {
    if (!query->discards_text || set->is_step || (set->relevant & 1U << CONDITION_ENVIRONMENT))
        return set->relevant;
    return set->relevant & ~(1U << CONDITION_TERMINAL | 1U << CONDITION_LOCALE_OF_TEXT);
}

/* -1 if there is none. */
static int differing_condition(const struct input_set *set, const struct query *query) {
    unsigned relevant = conditions_that_count(set, query);
    for (int i = 0; i < CONDITION_COUNT; i++)
        if ((relevant & 1U << i) &&
            !checksum_equal(set->conditions.values[i], query->conditions.values[i]))
            return i;
    return locale_would_translate(set, query) ? CONDITION_LOCALE : -1;
}

/* The name of a program for which a search along PATH would go another way, or NULL. */
static const char *differing_search(const struct input_set *set, const struct query *query) {
    const char *name = NULL;
    const char *value = environment_value(query->environment, "PATH");
    return path_searches_hold(set->searches, value, query_directory(query), &name) ? NULL : name;
}

bool validator_matches(const struct validator *validator, struct input_set *set,
                       const struct query *query, struct tally *tally) {
    if (differing_condition(set, query) >= 0 || environment_difference(query->environment, set))
        return false;
    /* The source is what differs most often. */
    int64_t mark = clock_monotonic_ns();
    bool matches = file_matches(validator, &set->inputs[set->source]);
    tally->hash_source_ns += clock_lap_ns(&mark);
    if (!matches)
        return false;

    struct file_check files = {.validator = validator, .set = set};
    bool helped = set->count >= MIN_HELPED_INPUTS &&
                  stat_thread_offer(validator->stat_thread, check_files, &files);
    if (!structure_matches(validator->disk, set) || differing_search(set, query))
        files.failed = true;
    tally->depgraph_check_ns += clock_lap_ns(&mark);
    check_files(&files);
    if (helped)
        stat_thread_withdraw(validator->stat_thread);
    matches = !files.failed && checksum_equal(duplicates_checksum(set), set->duplicates) &&
              !file_status_difference(set);
    tally->hash_headers_ns += clock_lap_ns(&mark);
    return matches;
}

static bool is_part_of_compiler(const struct input_set *set, const struct input *input) {
    if (set->is_step)
        return false;
    bool takes_libraries = ANY_TOOL(set->tools, entry.reads_libraries);
    const char *name = path_basename(input->path);
    return (input->flags & INPUT_IS_PROGRAM) || input->kind == INPUT_LOADER_CACHE ||
           (!takes_libraries && (strstr(name, ".so.") || text_ends_with(name, ".so")));
}

static enum cause_kind kind_of_change(const struct validator *validator,
                                      const struct input_set *set, const struct input *input) {
    struct stamp now;
    if (input->kind == INPUT_ABSENT || input->kind == INPUT_DENIED)
        return CAUSE_FILE_APPEARED;
    if (is_part_of_compiler(set, input))
        return CAUSE_COMPILER_CHANGED;
    if (validator->disk->look(input->path, &now) < 0)
        return CAUSE_FILE_REMOVED;
    struct input at_any_time = *input;
    at_any_time.flags &= ~INPUT_MTIME_COUNTS;
    return input->flags != at_any_time.flags && file_matches(validator, &at_any_time)
               ? CAUSE_FILE_TOUCHED
               : CAUSE_FILE_CHANGED;
}

void validator_explain(const struct validator *validator, struct input_set *set,
                       const struct query *query, struct cause *ret) {
    static const char *const settings[CONDITION_COUNT] = {
        [CONDITION_ENVIRONMENT] = "host, the user or a limit, which a script can read,",
        [CONDITION_TERMINAL] = "terminal, on which its diagnostics depend,",
        [CONDITION_UMASK] = "umask",
        [CONDITION_PROCESSOR] = "processor",
        [CONDITION_STACK] = "limit on the stack",
        [CONDITION_LOCALE] = "locale, which LANG and LC_ALL choose,",
        [CONDITION_LOCALE_OF_TEXT] = "locale, on which its diagnostics depend,",
    };
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!structure_input_matches(validator->disk, set, input) ||
            !content_matches(validator, input)) {
            cause_set(ret, kind_of_change(validator, set, input), "%s", input->path);
            return;
        }
    }
    const char *variable = environment_difference(query->environment, set);
    int condition = differing_condition(set, query);
    const char *program = differing_search(set, query);
    const char *touched = file_status_difference(set);
    if (variable)
        cause_set(ret, CAUSE_VARIABLE_DIFFERS, "%.*s", (int)strcspn(variable, "="), variable);
    else if (program)
        cause_set(ret, CAUSE_COMPILER_CHANGED, "PATH leads to another %s", program);
    else if (condition >= 0)
        cause_set(ret, CAUSE_SETTING_DIFFERS, "%s", settings[condition]);
    else if (!checksum_equal(duplicates_checksum(set), set->duplicates))
        cause_set(ret, CAUSE_SETTING_DIFFERS, "identity of equal headers, for #pragma once,");
    else if (touched)
        cause_set(ret, CAUSE_FILE_TOUCHED, "%s", touched);
    else
        cause_set(ret, CAUSE_FILE_CHANGED, "an input"); /* and has changed back since */
}
