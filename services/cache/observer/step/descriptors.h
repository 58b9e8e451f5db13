/* Calls by which a step may use a descriptor that it has inherited. */
#pragma once

#include "services/cache/observer/call.h"
#include "services/cache/observer/inherited.h"

/* Leaves in `inherited` the numbers on which calls are to be stopped. */
void step_choose_descriptors(const struct recorder_options *options, struct inherited *inherited);

/* Of the first argument. */
struct expectation step_decode_terminal_settings(const struct syscall *call);
struct expectation step_decode_use(const struct syscall *call);
struct expectation step_decode_copy(const struct syscall *call);
struct expectation step_decode_control(const struct syscall *call);

/* To ask whether there is input is to use it. */
struct expectation step_decode_poll(const struct syscall *call);
struct expectation step_decode_select(const struct syscall *call);
struct expectation step_decode_epoll(const struct syscall *call);
