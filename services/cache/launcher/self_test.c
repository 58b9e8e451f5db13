#include "services/cache/launcher/self_test.h"

#include "libs/base/text.h"
#include "services/cache/launcher/run.h"

int self_test(void) {
    static struct executable tool;
    static struct context context;
    static struct profiler profiler;
    static char *argv[] = {"kiln-cc", "--version", NULL};
    tool.argv = argv;
    if (filter_is_installed() || !realpath("/proc/self/exe", tool.path) ||
        context_build(&tool, FAMILY_C, &context) != REASON_NONE)
        return EXIT_FAILURE;
    struct recorder_options options = {.disk = &real_disk, .directory = context.directory};
    struct signal_state signals;
    signals_hold(&signals);
    AUTO(run) struct run run;
    int r = run_tool(&tool, &profiler, &context, &options, &signals, &run);
    context_cleanup(&context);
    /* It is no compiler, so there is always some reason. */
    bool was_observed = r == 0 && run.wait_status == 0 && run.reason != REASON_CANNOT_OBSERVE;
    return was_observed ? EXIT_SUCCESS : EXIT_FAILURE;
}
