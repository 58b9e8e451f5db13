/* Hands each stop of a thread to its rule, and prepares each new program. */
#pragma once

#include <sys/ptrace.h>

#include "services/cache/observer/decoder_state.h"

/* Tells the recorder of the call that `pid` is about to make. */
struct expectation decoder_enter(struct decoder *decoder, pid_t pid,
                                 const struct __ptrace_syscall_info *info);

/* Tells the recorder of the notes that were last taken from the journal of `pid`. */
void decoder_replay_journal(struct decoder *decoder, pid_t pid);

/* Tells the recorder of the program that `pid` has just become, and gives that its agent. */
void decoder_program_started(struct decoder *decoder, pid_t pid);
