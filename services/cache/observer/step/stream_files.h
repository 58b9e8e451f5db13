/* Where stdout or stderr is a file, a step gets a pipe in its place, from which the launcher keeps
 * the text. The step must not be able to tell:
 *
 * - fstat describes the file. Node.js drops what it has left for a pipe when it exits, and tar and
 *   grep would read their own output.
 * - A question about the offset gets the file's answer.
 * - A call that works only on a file hinders the step, and it runs again with the real one. */
#pragma once

#include "services/cache/observer/step/recorder.h"

enum {
    MAX_STREAM_RULES = 11,
};

/* Gives the rules that the filter needs, and returns their number. */
size_t step_choose_stream_rules(const struct recorder_options *options, struct syscall_rule *rules);
/* The filter of a step around this one may stop more. Returns NULL for a call of another sort. */
const struct syscall_rule *step_find_stream_rule(uint64_t number);

/* Whether the caller's descriptor stands for a file. If so, gives how that would be by now. */
bool step_find_stream_file(const struct step_recorder *step, int fd, struct real_stream *ret);

/* As by `>/dev/stdout`. `fd` may be -1. */
void step_truncate_stream(struct step_recorder *step, int fd);

/* Of a call of the stat family that names a descriptor, or a path in /dev for one. */
struct expectation step_examine_stream(const struct syscall *call, int fd);
/* At the end of a call. Returns whether the expectation was one of these. */
bool step_answer_for_stream(struct step_recorder *step, struct expectation expectation,
                            int64_t result);
