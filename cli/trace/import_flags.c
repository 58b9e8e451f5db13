#include "cli/trace/import_flags.h"

#include "cli/feedback.h"

static struct import_options chosen = {.feedback = &stderr_feedback};

const struct flag import_flags[] = {
    {"binary", FLAG_LIST, &chosen.binaries, "ELF",
     "A program or library that was recorded. May be repeated."},
    {"debug-dir", FLAG_LIST, &chosen.debug_dirs, "DIR",
     "Look for separate debug files here, before /usr/lib/debug. May be repeated."},
    {"label", FLAG_LIST, &chosen.labels, "KEY=VALUE", "Label the run. May be repeated."},
    {"max-events", FLAG_NUMBER, &chosen.max_events, "N",
     "Drop the latest events or samples beyond this. Default: 200000000."},
    {0},
};

struct import_options import_options_of_flags(const struct options *options) {
    chosen.services = options->services;
    return chosen;
}
