#include "services/cache/launcher/advice.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/launcher/outer_cache.h"
#include "services/cache/tools/path_review.h"
#include "services/cache/tools/rpath.h"

static bool would_be_remapped(struct launch *launch) {
    const struct command *command = &launch->command;
    char **argv = launch->executable.argv;
    if (text_is_on(getenv("KILN_REMAP")) || !command->source ||
        outer_cache_is_present(argv, command->source, launch->command_log.directory))
        return false;
    /* Temporary names have been added since, and are never mapped. */
    struct checkout *checkout = &launch->checkout;
    struct roots all = checkout->roots;
    while (checkout->roots.count > 0 && root_is_name(&all.items[checkout->roots.count - 1]))
        checkout->roots.count--;
    AUTO(arena) struct arena arena = {0};
    char **remapped = checkout_remap(checkout, command, argv, &arena);
    checkout->roots = all;
    size_t count = 0;
    while (argv[count])
        count++;
    return remapped && remapped[count];
}

void advice_review(struct launch *launch) {
    struct cause *cause = &launch->miss.cause;
    if (cause->kind != CAUSE_OTHER_CHECKOUT && cause->kind != CAUSE_OTHER_MACHINE &&
        cause->kind != CAUSE_IMPORTED)
        return;
    if (remap_hint_is_in(cause) || text_after(cause->subject, PATH_IN_OUTPUT)) {
        enum rpath_kind rpath =
            rpath_judge(&launch->command, launch->context.directory, &launch->search.roots);
        if (rpath != RPATH_OUTSIDE_ROOTS)
            cause_set(cause, cause->kind, PATH_IN_OUTPUT ", as an rpath%s",
                      rpath == RPATH_IN_BUILD_TREE ? ORIGIN_HINT : "");
    }
    if (remap_hint_is_in(cause) && !would_be_remapped(launch))
        remap_hint_remove(cause);
}
