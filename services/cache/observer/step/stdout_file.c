#include "services/cache/observer/step/stdout_file.h"

#include <stdio.h>
#include <sys/syscall.h>

#include "libs/base/text.h"
#include "services/cache/observer/recorder.h"
#include "services/cache/observer/step/descriptors.h"
#include "services/cache/observer/step/reads.h"
#include "services/cache/observer/tracee.h"
#include "services/cache/tools/identity.h"

/* How often the program asks before it runs anything of the user's. */
static unsigned count_opening_questions(pid_t pid) {
    char link[64];
    char image[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    if (!read_link(link, image))
        return 0;
    const char *name = path_basename(image);
    if (text_after(name, "python"))
        return 3;
    return text_matches_any(name, WORDS("perl*", "llvm-*")) || identity_of_tool(image) != TOOL_NONE;
}

static bool is_opening_question(const struct syscall *call) {
    return call->rule->number == SYS_lseek && argument(call, 2) == 0 &&
           argument(call, 3) == SEEK_CUR &&
           call->step->thread->step.question_count++ < count_opening_questions(call->pid);
}

static struct expectation decode_file_use(const struct syscall *call) {
    if (!step_is_captured(call, (int)argument(call, 1), STDOUT_FILENO))
        return NO_EXPECTATION;
    return is_opening_question(call) ? (struct expectation){.kind = EXPECT_OFFSET}
                                     : step_hinder(call->step, NEEDS_FILE_FOR_STDOUT);
}

static struct expectation decode_write_at(const struct syscall *call) {
    step_decode_use(call);
    return decode_file_use(call);
}

size_t step_add_stdout_rules(const struct recorder_options *options, struct syscall_rule *rules) {
    static const struct syscall_rule all[MAX_STDOUT_RULES] = {
        {SYS_lseek, .decode = decode_file_use},     {SYS_fsync, .decode = decode_file_use},
        {SYS_fdatasync, .decode = decode_file_use}, {SYS_ftruncate, .decode = decode_file_use},
        {SYS_fallocate, .decode = decode_file_use}, {SYS_pwrite64, .decode = decode_write_at},
        {SYS_pwritev, .decode = decode_write_at},   {SYS_pwritev2, .decode = decode_write_at},
    };
    const struct stamp *streams = options->step->streams;
    if (!S_ISREG(streams[0].mode))
        return 0;
    /* A file that gets stderr too is a log, and it does not pay to follow each copy of it. */
    bool is_log = stamp_same_file(&streams[0], &streams[1]);
    for (size_t i = 0; i < MAX_STDOUT_RULES; i++) {
        rules[i] = all[i];
        rules[i].flags = 1;
        rules[i].flag = STDOUT_FILENO;
        rules[i].when = is_log ? WHEN_EQUAL : WHEN_ALWAYS;
    }
    return MAX_STDOUT_RULES;
}
