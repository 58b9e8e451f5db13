#include "services/cache/observer/syscalls.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/observer/decode_queries.h"
#include "services/cache/observer/tracee.h"

/* Newer than Debian 12's headers; the same on every architecture. */
#define OPTION_GET_AUXV 0x41555856

static struct expectation decode_readlink(const struct syscall *call) {
    /* /proc/self/cwd has become "." by now. */
    if (text_matches_any(call->path.path, (const char *[]){".", "/proc/self/fd/*", NULL}))
        recorder_read_own_link(call->recorder);
    return recorder_read_link(call->recorder, call->path);
}

static struct expectation decode_open(const struct syscall *call) {
    const struct syscall_rule *rule = call->rule;
    int flags = rule->flags ? (int)argument(call, rule->flags) : O_CREAT | O_WRONLY | O_TRUNC;
    mode_t mode = (mode_t)argument(call, (rule->flags ?: rule->path) + 1U);
    if ((flags & O_CREAT) && call->decoder->used_umask) {
        /* A delivery applies the run's umask, so it can stand for a stricter one only. */
        long current = tracee_status_field(call->pid, "\nUmask:", 8);
        if (current < 0 || (mode & ~current & call->decoder->umask))
            recorder_refuse(call->recorder, REASON_SIDE_EFFECT);
        mode &= ~current | call->decoder->umask;
    }
    return recorder_open(call->recorder, call->pid, call->path, flags, mode);
}

static struct expectation decode_execute(const struct syscall *call) {
    return recorder_execute(call->recorder, call->path);
}

static struct expectation decode_chdir(const struct syscall *call) {
    call->decoder->left_directory = true;
    recorder_change_directory(call->recorder);
    return call->rule->path ? recorder_look(call->recorder, 0, call->path) : NO_EXPECTATION;
}

static struct expectation decode_mkdir(const struct syscall *call) {
    return recorder_make_directory(call->recorder, call->path,
                                   (mode_t)argument(call, call->rule->path + 1U));
}

static struct expectation decode_remove(const struct syscall *call) {
    return recorder_remove(call->recorder, call->path);
}

static struct expectation decode_rename(const struct syscall *call) {
    const struct syscall_rule *rule = call->rule;
    struct path_storage storage;
    struct named_path to;
    if (argument(call, rule->flags) & RENAME_EXCHANGE)
        return refuse(call, REASON_SIDE_EFFECT);
    if (!read_path(call, rule->path * 2U, rule->dir_fd * 3U, &storage, &to))
        return refuse(call, REASON_OPAQUE_CALL);
    return recorder_rename(call->recorder, call->pid, call->path, to,
                           !(argument(call, rule->flags) & RENAME_NOREPLACE));
}

static struct expectation decode_list(const struct syscall *call) {
    char path[PATH_MAX];
    if (!read_link(proc_path_of(call->pid, (int)argument(call, 1)).text, path))
        return refuse(call, REASON_OPAQUE_CALL);
    recorder_list(call->recorder, path);
    return NO_EXPECTATION;
}

static struct expectation decode_chmod(const struct syscall *call) {
    recorder_set_mode(call->recorder, call->path);
    return NO_EXPECTATION;
}

static struct expectation decode_umask(const struct syscall *call) {
    call->decoder->used_umask = true;
    recorder_use_umask(call->recorder);
    return NO_EXPECTATION;
}

static struct expectation decode_fchmod(const struct syscall *call) {
    char path[PATH_MAX];
    if (!read_link(proc_path_of(call->pid, (int)argument(call, 1)).text, path))
        return refuse(call, REASON_SIDE_EFFECT);
    recorder_set_mode(call->recorder, (struct named_path){.path = path});
    return NO_EXPECTATION;
}

static struct expectation decode_truncate(const struct syscall *call) {
    return recorder_truncate(call->recorder, call->pid, call->path);
}

static struct expectation decode_set_times(const struct syscall *call) {
    char path[PATH_MAX];
    if (argument(call, 2) || !read_link(proc_path_of(call->pid, (int)argument(call, 1)).text, path))
        return refuse(call, REASON_SIDE_EFFECT);
    recorder_set_times(call->recorder, (struct named_path){.path = path});
    return NO_EXPECTATION;
}

static struct expectation decode_socket(const struct syscall *call) {
    return argument(call, 1) == AF_UNIX ? NO_EXPECTATION : refuse(call, REASON_SOCKET);
}

static struct expectation decode_connect(const struct syscall *call) {
    struct path_storage storage;
    struct named_path path;
    if (!read_socket_path(call, &storage, &path))
        return refuse(call, REASON_SOCKET);
    return recorder_connect(call->recorder, path);
}

/* The number may by now mean another file, such as the pipe that feeds the assembler. */
static struct expectation decode_descriptor(const struct syscall *call) {
    struct stat status;
    if (stat(proc_path_of(call->pid, (int)argument(call, 1)).text, &status) < 0)
        return NO_EXPECTATION;
    struct stamp used = stamp_from_stat(&status);
    const struct inherited *inherited = call->decoder->inherited;
    /* Shells leave /dev/null open on other numbers too. */
    bool is_null = S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
    for (size_t i = 0; i < inherited->count; i++)
        if (stamp_same_file(&used, &inherited->stamps[i]) &&
            (!is_null || inherited->fds[i] == (int)argument(call, 1)))
            recorder_use_inherited(call->recorder, inherited->fds[i] == STDIN_FILENO);
    return NO_EXPECTATION;
}

static struct expectation decode_network(const struct syscall *call) {
    return refuse(call, REASON_SOCKET);
}

static struct expectation decode_ipc(const struct syscall *call) {
    recorder_use_ipc(call->recorder);
    return NO_EXPECTATION;
}

static struct expectation decode_side_effect(const struct syscall *call) {
    return refuse(call, REASON_SIDE_EFFECT);
}

/* Whether it gets the lock depends on other processes. */
static struct expectation decode_lock(const struct syscall *call) {
    return recorder_heeds_descriptors(call->recorder) ? refuse(call, REASON_SIDE_EFFECT)
                                                      : NO_EXPECTATION;
}

static struct expectation decode_confinement(const struct syscall *call) {
    call->decoder->is_confined = true;
    return NO_EXPECTATION;
}

static struct expectation decode_set_ids(const struct syscall *call) {
    return keeps_ids(call) ? NO_EXPECTATION : decode_confinement(call);
}

static struct expectation decode_opaque(const struct syscall *call) {
    call->decoder->is_confined = true;
    return refuse(call, REASON_OPAQUE_CALL);
}

/* A process has one tracer at most, so debuggers and LeakSanitizer fail under this one. */
static struct expectation decode_tracing(const struct syscall *call) {
    call->decoder->disturbed = true;
    return refuse(call, REASON_CANNOT_OBSERVE);
}

#define AT .dir_fd = 1, .path = 2

const struct syscall_rule syscall_rules[] = {
    {SYS_readlinkat, decode_readlink, AT, .keeps_link = true},
    {SYS_openat, decode_open, AT, .flags = 3},
    {SYS_newfstatat, decode_stat, AT, .flags = 4, .may_search = true},
    {SYS_statx, decode_statx, AT, .flags = 3, .may_search = true},
    {SYS_fstat, .decode = decode_fstat},
    {SYS_faccessat, decode_look, AT, .may_search = true},
    {SYS_faccessat2, decode_look, AT, .flags = 4, .may_search = true},
    {SYS_statfs, decode_statfs, .path = 1},
    {SYS_getxattr, decode_stat, .path = 1},
    {SYS_lgetxattr, decode_stat, .path = 1, .keeps_link = true},
    {SYS_listxattr, decode_stat, .path = 1},
    {SYS_llistxattr, decode_stat, .path = 1, .keeps_link = true},
    {SYS_execve, decode_execute, .path = 1, .may_search = true},
    {SYS_execveat, decode_execute, AT},
    {SYS_getdents64, .decode = decode_list},
    {SYS_chdir, decode_chdir, .path = 1},
    {SYS_fchdir, .decode = decode_chdir},
    {SYS_mkdirat, decode_mkdir, AT, .keeps_link = true},
    {SYS_unlinkat, decode_remove, AT, .keeps_link = true},
    {SYS_renameat, decode_rename, AT, .keeps_link = true},
    {SYS_renameat2, decode_rename, AT, .flags = 5, .keeps_link = true},
    {SYS_fchmodat, decode_chmod, AT},
    {NUMBER_OF_FCHMODAT2, decode_chmod, AT},
    {SYS_fchmod, .decode = decode_fchmod},
    {SYS_umask, .decode = decode_umask},

    {SYS_clock_gettime, .decode = decode_clock},
    {SYS_gettimeofday, .decode = decode_clock},
    {SYS_adjtimex, .decode = decode_clock},
    {SYS_clock_adjtime, .decode = decode_clock},
    {SYS_sysinfo, .decode = decode_uptime},
    {SYS_times, .decode = decode_uptime},
    {SYS_getpgid, .decode = decode_process_group},
    {SYS_getrandom, .decode = decode_getrandom},
    {SYS_getcwd, .decode = decode_getcwd},
    {SYS_uname, .decode = decode_host},
    {SYS_getuid, .decode = decode_host},
    {SYS_geteuid, .decode = decode_host},
#ifdef SYS_open
    {SYS_readlink, decode_readlink, .path = 1, .keeps_link = true},
    {SYS_access, decode_look, .path = 1, .may_search = true},
    {SYS_stat, decode_stat, .path = 1, .may_search = true},
    {SYS_lstat, decode_stat, .path = 1, .keeps_link = true},
    {SYS_open, decode_open, .path = 1, .flags = 2},
    {SYS_creat, decode_open, .path = 1},
    {SYS_getdents, .decode = decode_list},
    {SYS_time, .decode = decode_clock},
    {SYS_getpgrp, .decode = decode_process_group},
    {SYS_mkdir, decode_mkdir, .path = 1, .keeps_link = true},
    {SYS_unlink, decode_remove, .path = 1, .keeps_link = true},
    {SYS_rmdir, decode_remove, .path = 1, .keeps_link = true},
    {SYS_rename, decode_rename, .path = 1, .keeps_link = true},
    {SYS_chmod, decode_chmod, .path = 1},
    {SYS_dup2, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_link, .decode = decode_side_effect},
    {SYS_symlink, .decode = decode_side_effect},
    {SYS_mknod, .decode = decode_side_effect},
    {SYS_chown, .decode = decode_side_effect},
    {SYS_lchown, .decode = decode_side_effect},
    {SYS_utime, .decode = decode_side_effect},
    {SYS_utimes, .decode = decode_side_effect},
    {SYS_futimesat, .decode = decode_side_effect},
#endif
    DESCRIPTOR_RULES(decode_descriptor),
    {SYS_sendto, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_sendmsg, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_dup3, decode_descriptor, .when = WHEN_INHERITED},

    {SYS_socket, .decode = decode_socket},
    {SYS_connect, .decode = decode_connect},
    {SYS_bind, .decode = decode_network},

    {SYS_flock, .decode = decode_lock},
    {SYS_fcntl, decode_lock, .flags = 2, .when = WHEN_EQUAL, .flag = F_SETLK},
    {SYS_fcntl, decode_lock, .flags = 2, .when = WHEN_EQUAL, .flag = F_OFD_SETLK},
    {SYS_linkat, .decode = decode_side_effect},
    {SYS_symlinkat, .decode = decode_side_effect},
    {SYS_mknodat, .decode = decode_side_effect},
    {SYS_truncate, decode_truncate, .path = 1},
    {SYS_fchown, .decode = decode_side_effect},
    {SYS_fchownat, .decode = decode_side_effect},
    {SYS_utimensat, .decode = decode_set_times},
    {SYS_setxattr, .decode = decode_side_effect},
    {SYS_lsetxattr, .decode = decode_side_effect},
    {SYS_fsetxattr, .decode = decode_side_effect},
    {SYS_removexattr, .decode = decode_side_effect},
    {SYS_lremovexattr, .decode = decode_side_effect},
    {SYS_fremovexattr, .decode = decode_side_effect},

    OPAQUE_RULES(decode_opaque),

    /* Ways to other processes that need no path. */
    {SYS_shmget, .decode = decode_network},
    {SYS_msgget, .decode = decode_ipc},
    {SYS_semget, .decode = decode_ipc},
    {SYS_mq_open, .decode = decode_network},
    {SYS_keyctl, .decode = decode_network},
    CONFINING_RULES(decode_confinement, decode_set_ids),
    {SYS_prctl, decode_prctl, .flags = 1, .when = WHEN_EQUAL, .flag = AGENT_OPTION},
    {SYS_prctl, decode_prctl, .flags = 1, .when = WHEN_EQUAL, .flag = OPTION_GET_AUXV},
    {SYS_ptrace, .decode = decode_tracing},
    {SYS_clone, decode_tracing, .flags = 1, .when = WHEN_FLAG_SET, .flag = CLONE_UNTRACED},
};
const size_t syscall_rule_count = ARRAY_SIZE(syscall_rules);
