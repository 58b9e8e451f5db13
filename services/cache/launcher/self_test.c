#include "services/cache/launcher/self_test.h"

#include "services/cache/executor/local_executor.h"
#include "services/cache/launcher/context.h"
#include "services/cache/observer/observer.h"
#include "services/cache/tools/lookup.h"

int self_test(void) {
    static struct executable tool;
    static struct context context;
    static char *argv[] = {"kiln-cc", "--version", NULL};
    tool.argv = argv;
    if (filter_is_installed() || !realpath("/proc/self/exe", tool.path) ||
        context_build(&tool, &(struct command){.rules = tool_command_rules(NULL)}, &context) !=
            REASON_NONE)
        return EXIT_FAILURE;
    struct recorder_options options = {.disk = &real_disk, .directory = context.directory};
    struct signal_state signals;
    signals_hold(&signals);
    struct executor_action action = {&tool, &options, context.streams, context.streams_merged,
                                     .signals = &signals};
    AUTO(execution) struct execution run = {0};
    int r = local_executor.run(&local_executor, &action, &run);
    context_cleanup(&context);
    /* It is no compiler, so there is always some reason. */
    bool was_observed = r == 0 && run.wait_status == 0 && run.reason != REASON_CANNOT_OBSERVE;
    return was_observed ? EXIT_SUCCESS : EXIT_FAILURE;
}
