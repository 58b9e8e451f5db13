#include "services/cache/launcher/redirect/plan.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/preload/image.h"
#include "libs/preload/machine_code.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/other_root.h"
#include "services/cache/launcher/redirect/steps.h"
#include "services/cache/tools/names.h"

/* What `ld.so [OPTION...] PROGRAM` runs, or NULL if it only reports, as with --list. */
static const char *program_of_loader(char *const *argv) {
    static const char *const with_value[] = {
        "--library-path", "--inhibit-rpath",  "--audit", "--preload",
        "--argv0",        "--glibc-hwcaps-*", NULL};
    size_t count = words_count(argv);
    for (size_t i = 1; i < count; i++) {
        if (!text_after(argv[i], "--"))
            return argv[i];
        if (text_matches_any(argv[i], with_value))
            i++;
        else if (strcmp(argv[i], "--inhibit-cache") != 0)
            break;
    }
    return NULL;
}

/* The loader is to print what it loads, as for ldd. Or valgrind is about to start its static tool,
 * which loads the program by itself. */
static bool watches_loading(char *const *envp) {
    static const char *const signs[] = {"LD_TRACE_LOADED_OBJECTS=*", "LD_DEBUG=*",
                                        "VALGRIND_LAUNCHER=*", NULL};
    for (; envp && *envp; envp++)
        if (text_matches_any(*envp, signs))
            return true;
    return false;
}

/* The usual ones are known by name too, since the auditor cannot always be put where they reach. */
static bool changes_root_or_user(char *const *argv) {
    static const char *const names[] = {"chroot",    "gosu",  "su-exec", "setpriv",
                                        "setuidgid", "chpst", "su",      NULL};
    if (words_count(argv) < 2)
        return false;
    const char *name = path_basename(argv[0]);
    return text_matches_any(text_after(name, "busybox") ? argv[1] : name, names);
}

static enum plan plan_for_image(const char *path, char *const *argv) {
    struct image_traits traits = image_traits_of(path);
    if (traits.is_loader) {
        const char *program = program_of_loader(argv);
        if (!program)
            return PLAN_BARE;
        traits = image_traits_of(program);
    }
    if (traits.is_unknown)
        return PLAN_AUDIT;
    bool needs_auditor =
        (traits.own_calls & CALLS_EXEC) && !other_root_is_likely(traits.own_calls, argv);
    if (traits.kind == IMAGE_STATIC)
        return needs_auditor && !changes_root_or_user(argv) ? PLAN_AUDIT : PLAN_BARE;
    if (traits.kind != IMAGE_DYNAMIC)
        return PLAN_BARE;
    return needs_auditor ? PLAN_PRELOAD_THEN_AUDIT : PLAN_PRELOAD;
}

/* Only the library can hide what it is given, so a cleared environment gets no auditor. */
static enum plan plan_for_other(const struct redirection *redirection, const char *path,
                                char *const *argv, char *const *envp) {
    if (watches_loading(envp) || (!redirection->is_handed_on && environment_shuts_out(envp)))
        return PLAN_BARE;
    enum plan plan = plan_for_image(path, argv);
    if (redirection->is_handed_on)
        return plan;
    return plan == PLAN_PRELOAD || plan == PLAN_PRELOAD_THEN_AUDIT ? PLAN_PRELOAD : PLAN_BARE;
}

/* To the launcher, a name without a slash is one to search for. */
static bool is_tool(const struct redirection *redirection, const char *path, char *const *argv) {
    return argv && *argv && strchr(path, '/') && tool_name_is_redirected(path) &&
           tool_names_agree(*argv, path) && image_is_executable(path) &&
           image_is_executable(redirection->launcher);
}

/* A wide pattern must not make a step of Kiln itself. */
static bool is_step(const struct redirection *redirection, const char *path, char *const *argv) {
    static const char *const own_names[] = {"kiln",       "kiln-cc",   "kiln-cache",
                                            "kiln-trace", "kiln-heap", NULL};
    return strchr(path, '/') && steps_include(redirection->directory, path, argv) &&
           !text_matches_any(path_basename(path), own_names) && image_is_executable(path) &&
           image_is_executable(redirection->launcher);
}

bool plan_names_other_cache(const char *path) {
    static const char *const names[] = {"ccache", "sccache", NULL};
    return text_matches_any(path_basename(path), names);
}

/* Its own commands, such as `ccache -s`, start with an option. The launcher judges the rest. */
static bool is_wrapping_cache(const struct redirection *redirection, const char *path,
                              char *const *argv) {
    return plan_names_other_cache(path) && strchr(path, '/') && words_count(argv) > 1 &&
           plan_names_other_cache(argv[0]) && argv[1][0] != '-' && image_is_executable(path) &&
           image_is_executable(redirection->launcher);
}

/* The build has ended, or this is another user or another root directory. */
static bool is_out_of_reach(const struct redirection *redirection) {
    return access(redirection->directory, W_OK) < 0 ||
           access(redirection->library, R_OK | X_OK) < 0;
}

enum plan plan_for_other_cache(const struct redirection *redirection, const char *path,
                               char *const *argv, char *const *envp) {
    /* If what cannot be read is dynamic, an auditor in it would hand it to the launcher again. */
    if (is_out_of_reach(redirection) || image_traits_of(path).is_unknown)
        return PLAN_BARE;
    return plan_for_other(redirection, path, argv, envp);
}

enum plan plan_for(const struct redirection *redirection, const char *path, char *const *argv,
                   char *const *envp) {
    if (is_out_of_reach(redirection))
        return PLAN_BARE;
    if (is_tool(redirection, path, argv) || is_wrapping_cache(redirection, path, argv) ||
        is_step(redirection, path, argv))
        return PLAN_REDIRECT;
    return plan_for_other(redirection, path, argv, envp);
}
