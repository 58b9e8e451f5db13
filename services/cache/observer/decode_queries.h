/* Decodes the calls that ask for a file's status, the time, chance or the host, and an agent's. */
#pragma once

#include "services/cache/observer/call.h"

struct expectation decode_fstat(const struct syscall *call);
struct expectation decode_stat(const struct syscall *call);
struct expectation decode_statx(const struct syscall *call);
struct expectation decode_statfs(const struct syscall *call);
struct expectation decode_clock(const struct syscall *call);
struct expectation decode_uptime(const struct syscall *call);
struct expectation decode_process_group(const struct syscall *call);
struct expectation decode_getrandom(const struct syscall *call);
struct expectation decode_host(const struct syscall *call);
struct expectation decode_getcwd(const struct syscall *call);
struct expectation decode_prctl(const struct syscall *call);
