/* A step whose stdout is a file gets a pipe in its place, from which the launcher keeps the text.
 *
 * So a call that works only on a file hinders the step, and it runs again with the real file. That
 * goes for a question about the offset too, since zip then chooses another format. But Python, Perl
 * and LLVM ask as they start, whatever they go on to do. They are told what the file would say. */
#pragma once

#include "services/cache/observer/filter.h"

struct recorder_options;

/* Adds the rules that this run needs, which are at most MAX_STDOUT_RULES. Returns their number. */
size_t step_add_stdout_rules(const struct recorder_options *options, struct syscall_rule *rules);

enum {
    MAX_STDOUT_RULES = 8,
};
