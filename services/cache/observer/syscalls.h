/* The system calls that are observed, as one table that both the filter and the decoder follow. */
#pragma once

#include <linux/audit.h>

#include "services/cache/observer/call.h"

#if defined(__x86_64__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#error "Kiln observes system calls on x86-64 and AArch64 only"
#endif

extern const struct syscall_rule syscall_rules[];
extern const size_t syscall_rule_count;

/* Newer than Debian 12's headers; the same on every architecture. */
#define NUMBER_OF_FCHMODAT2 452

/* The rows that a step's table has too. */

/* clang-format off */
/* Reads, writes and copies of an inherited descriptor. */
#define DESCRIPTOR_RULES(decode) \
    {SYS_read, (decode), .when = WHEN_INHERITED}, \
    {SYS_readv, (decode), .when = WHEN_INHERITED}, \
    {SYS_pread64, (decode), .when = WHEN_INHERITED}, \
    {SYS_preadv, (decode), .when = WHEN_INHERITED}, \
    {SYS_preadv2, (decode), .when = WHEN_INHERITED}, \
    {SYS_pwritev, (decode), .when = WHEN_INHERITED}, \
    {SYS_pwritev2, (decode), .when = WHEN_INHERITED}, \
    {SYS_recvfrom, (decode), .when = WHEN_INHERITED}, \
    {SYS_recvmsg, (decode), .when = WHEN_INHERITED}, \
    {SYS_sendfile, (decode), .when = WHEN_INHERITED}, \
    {SYS_tee, (decode), .when = WHEN_INHERITED}, \
    {SYS_write, (decode), .when = WHEN_INHERITED}, \
    {SYS_writev, (decode), .when = WHEN_INHERITED}, \
    {SYS_pwrite64, (decode), .when = WHEN_INHERITED}, \
    {SYS_splice, (decode), .when = WHEN_INHERITED}, \
    {SYS_copy_file_range, (decode), .when = WHEN_INHERITED}, \
    {SYS_dup, (decode), .when = WHEN_INHERITED}

/* Ways to files that go around the calls with a path, or that change what paths mean. */
#define OPAQUE_RULES(give_up) \
    {SYS_openat2, .decode = (give_up)}, \
    {SYS_open_by_handle_at, .decode = (give_up)}, \
    {SYS_io_uring_setup, .decode = (give_up)}, \
    {SYS_chroot, .decode = (give_up)}, \
    {SYS_pivot_root, .decode = (give_up)}, \
    {SYS_mount, .decode = (give_up)}, \
    {SYS_move_mount, .decode = (give_up)}, \
    {SYS_umount2, .decode = (give_up)}, \
    {SYS_setns, .decode = (give_up)}, \
    {SYS_name_to_handle_at, .decode = (give_up)}, \
    {SYS_inotify_add_watch, .decode = (give_up)}

/* After these, a process may not get at an agent's file or at the launcher. */
#define CONFINING_RULES(confine, set_ids) \
    {SYS_unshare, .decode = (confine)}, \
    {SYS_capset, .decode = (confine)}, \
    {SYS_setuid, .decode = (confine)}, \
    {SYS_setgid, .decode = (confine)}, \
    {SYS_setreuid, .decode = (confine)}, \
    {SYS_setregid, .decode = (confine)}, \
    {SYS_setresuid, .decode = (set_ids)}, \
    {SYS_setresgid, .decode = (set_ids)}, \
    {SYS_landlock_restrict_self, .decode = (confine)}
/* clang-format on */
