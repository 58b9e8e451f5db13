/* Reaching into a traced thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libs/base/buffer.h"

long tracee_request(int request, pid_t pid, uintptr_t address, uintptr_t data);

bool tracee_read(pid_t pid, uint64_t address, void *target, size_t size);
bool tracee_write(pid_t pid, uint64_t address, const void *source, size_t size);
/* Into PATH_MAX bytes. Fails if the string is longer. */
bool tracee_read_string(pid_t pid, uint64_t address, char *text);

/* At the end of a system call. */
void tracee_set_result(pid_t pid, int64_t result);

/* Appends /proc/PID/NAME. */
int tracee_read_file(pid_t pid, const char *name, struct buffer *content);

/* A number in /proc/PID/status, or -1. `label` starts with a newline, and ends with the colon. */
long tracee_status_field(pid_t pid, const char *label, int base);

/* Whether its process has used more stack or descriptors than the usual limits allow. */
bool tracee_has_passed_usual_limits(pid_t pid);

/* The file that is mapped at `address`, in PATH_MAX bytes. */
bool tracee_file_at(pid_t pid, uint64_t address, char *ret);

/* Whether a block from malloc or a static one may begin with this string, of at most 7 characters.
 */
bool tracee_may_hold_string(pid_t pid, const char *text);
