#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/trace/builds/causes.h"
#include "services/trace/builds/rules.h"

enum {
    MANY_COMPILES = 5,
};

struct misses {
    const struct build_command *longest;
    uint64_t count;
    uint64_t total_ns;
};

typedef bool command_test(const struct rule_check *check, const struct build_command *command,
                          const void *context);

/* Each could have been a hit. */
static struct misses cut_misses(struct rule_check *check, command_test *test, const void *context) {
    struct misses misses = {0};
    VECTOR_EACH (command, &check->run->commands) {
        if (!command_ran(command) || !test(check, command, context))
            continue;
        misses.count++;
        misses.total_ns += command_local_ns(command);
        if (!misses.longest || command_local_ns(command) > command_local_ns(misses.longest))
            misses.longest = command;
        rule_check_cut_command(check, command, command_local_ns(command));
    }
    return misses;
}

static bool has_same_cause(const struct rule_check *check, const struct build_command *command,
                           const void *other) {
    return command->action == ACTION_COMPILE &&
           command->cause_text == ((const struct build_command *)other)->cause_text;
}

static void invalidating_header(struct rule_check *check) {
    AUTO(vector) cause_vector causes = {0};
    check->evidence.failed |= causes_rank(check->run, &causes) < 0;
    uint64_t compile_count = 0;
    VECTOR_EACH (command, &check->run->commands)
        compile_count += command->action == ACTION_COMPILE;
    VECTOR_EACH (cause, &causes) {
        const struct build_command *first = cause->first;
        if (strcmp(TEXT(first->cause_kind), "file_changed") != 0 ||
            first->action != ACTION_COMPILE || first->cause_subject == first->source ||
            cause->count < MANY_COMPILES || cause->count < compile_count / 2)
            continue;
        struct misses misses = cut_misses(check, has_same_cause, first);
        buffer_printf(&check->evidence,
                      "%s changed, and %" PRIu64 " of the %" PRIu64 " compiles ran again for it, "
                      "taking %s.",
                      TEXT(first->cause_subject), misses.count, compile_count,
                      TIME(misses.total_ns));
        buffer_printf(&check->explanation,
                      "Any change to a header recompiles every file that includes it, directly or "
                      "not, whether or not it uses what changed.");
        buffer_printf(&check->change,
                      "Move what changes often, such as a version or a setting, out of %s: into a "
                      "source file, or a header that few files include.",
                      path_basename(TEXT(first->cause_subject)));
        return;
    }
}

/* The cache names a setting only where that would help. */
static bool is_advised(const struct rule_check *check, const struct build_command *command,
                       const void *setting) {
    const char *kind = TEXT(command->cause_kind);
    static const char *const kinds[] = {"other_checkout", "other_machine", "imported", NULL};
    return text_matches_any(kind, kinds) && strstr(TEXT(command->cause_subject), setting);
}

static void path_misses(struct rule_check *check) {
    struct misses misses = cut_misses(check, is_advised, "; KILN_REMAP=1 ");
    if (!misses.longest)
        return;
    buffer_printf(&check->evidence,
                  "Commands that missed only for this checkout's path: %" PRIu64
                  ", taking %s. For %s: %s.",
                  misses.count, TIME(misses.total_ns), TEXT(misses.longest->name),
                  TEXT(misses.longest->cause_text));
    buffer_printf(&check->explanation,
                  "Debug info and __FILE__ put a checkout's path into its outputs, so another "
                  "checkout's would be wrong here.");
    buffer_printf(&check->change, "Set KILN_REMAP=1 in every checkout. The outputs then say "
                                  "/kiln-source, which a debugger needs to be told.");
}

static void rpath_misses(struct rule_check *check) {
    struct misses misses = cut_misses(check, is_advised, "; CMAKE_BUILD_RPATH_USE_ORIGIN=ON ");
    if (!misses.longest)
        return;
    buffer_printf(&check->evidence,
                  "Links that missed for an rpath into this checkout: %" PRIu64
                  ", taking %s. The longest is %s.",
                  misses.count, TIME(misses.total_ns), TEXT(misses.longest->name));
    buffer_printf(&check->explanation,
                  "CMake gives a program the absolute paths of the libraries in its build tree, so "
                  "another checkout's would load the wrong ones.");
    buffer_printf(&check->change,
                  "Configure every checkout with -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON, "
                  "which makes those paths relative.");
}

static bool missed_for_time(const struct rule_check *check, const struct build_command *command,
                            const void *context) {
    return strcmp(TEXT(command->cause_reason), "time_macros") == 0;
}

static void time_macros(struct rule_check *check) {
    struct misses misses = cut_misses(check, missed_for_time, NULL);
    if (!misses.longest)
        return;
    const char *culprit = TEXT(misses.longest->cause_subject);
    buffer_printf(&check->evidence,
                  "Commands that depend on the time: %" PRIu64
                  ", taking %s. The longest is %s%s%s.",
                  misses.count, TIME(misses.total_ns), TEXT(misses.longest->name),
                  *culprit ? ", through " : "", culprit);
    buffer_printf(&check->explanation,
                  "With __DATE__, __TIME__, __TIMESTAMP__ or a macro that reads the clock, no two "
                  "outputs are the same, so they are never cached.");
    buffer_printf(&check->change, "Keep the time in one small file of its own, or drop it. "
                                  "-Wdate-time shows each use in C and C++.");
}

const struct rule cache_rules[] = {
    {"invalidating_header", invalidating_header},
    {"path_misses", path_misses},
    {"rpath_misses", rpath_misses},
    {"time_macros", time_macros},
    {0},
};
