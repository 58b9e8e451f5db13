#include "services/cache/observer/syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/common/program.h"
#include "services/cache/observer/programs.h"
#include "services/cache/observer/tracee.h"

/* Newer than Debian 12's headers; the same on every architecture. */
#define NUMBER_OF_FCHMODAT2 452

struct syscall {
    struct decoder *decoder;
    struct recorder *recorder;
    const struct syscall_rule *rule;
    pid_t pid;
    const uint64_t *arguments;
    struct named_path path; /* if the rule has one */
};

struct path_storage {
    char path[PATH_MAX];
    char base[PATH_MAX];
};

static struct expectation refuse(const struct syscall *call, enum reason reason) {
    recorder_refuse(call->recorder, reason);
    return NO_EXPECTATION;
}

static uint64_t argument(const struct syscall *call, unsigned position) {
    return position ? call->arguments[position - 1] : 0;
}

struct proc_path {
    char text[64];
};

/* Of a descriptor, or of the working directory for AT_FDCWD. */
static struct proc_path proc_path_of(pid_t pid, int fd) {
    struct proc_path path;
    if (fd == AT_FDCWD)
        snprintf(path.text, sizeof(path.text), "/proc/%d/cwd", pid);
    else
        snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", pid, fd);
    return path;
}

static bool read_link(const char *link, char *target) {
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return target[0] == '/' && !text_ends_with(target, " (deleted)");
}

/* Completes a path that is in `storage` with the directory that it is relative to. */
static bool anchor_path(const struct syscall *call, int dir_fd, struct path_storage *storage,
                        struct named_path *ret) {
    *ret = (struct named_path){.path = storage->path};
    const char *rest = text_after(storage->path, "/proc/self/cwd");
    if (rest && (!*rest || *rest == '/')) {
        rest += strspn(rest, "/");
        ret->path = *rest ? rest : ".";
        dir_fd = AT_FDCWD;
    }
    if (ret->path[0] == '/' || (dir_fd == AT_FDCWD && !call->decoder->left_directory))
        return true;
    ret->base = storage->base;
    return read_link(proc_path_of(call->pid, dir_fd).text, storage->base);
}

static bool read_path(const struct syscall *call, unsigned path, unsigned dir_fd,
                      struct path_storage *storage, struct named_path *ret) {
    return tracee_read_string(call->pid, argument(call, path), storage->path) &&
           anchor_path(call, dir_fd ? (int)argument(call, dir_fd) : AT_FDCWD, storage, ret);
}

static struct expectation decode_look(const struct syscall *call) {
    struct named_path path = call->path;
    path.follow &= !(argument(call, call->rule->flags) & AT_SYMLINK_NOFOLLOW);
    return recorder_look(call->recorder, call->pid, path);
}

static struct expectation decode_readlink(const struct syscall *call) {
    return recorder_look(call->recorder, 0, call->path);
}

static bool read_umask(pid_t pid, mode_t *ret) {
    AUTO(buffer) struct buffer text = {0};
    tracee_read_file(pid, "status", &text);
    buffer_append(&text, "", 1);
    const char *line = text.failed ? NULL : strstr((const char *)text.data, "\nUmask:");
    if (line)
        *ret = (mode_t)strtoul(strchr(line, ':') + 1, NULL, 8);
    return line;
}

static struct expectation decode_open(const struct syscall *call) {
    const struct syscall_rule *rule = call->rule;
    int flags = rule->flags ? (int)argument(call, rule->flags) : O_CREAT | O_WRONLY | O_TRUNC;
    mode_t mode = (mode_t)argument(call, (rule->flags ?: rule->path) + 1U);
    if ((flags & O_CREAT) && call->decoder->used_umask) {
        /* A delivery applies the run's umask, so it can stand for a stricter one only. */
        mode_t own = 0;
        if (!read_umask(call->pid, &own) || (mode & ~own & call->decoder->umask))
            recorder_refuse(call->recorder, REASON_SIDE_EFFECT);
        mode &= ~own | call->decoder->umask;
    }
    return recorder_open(call->recorder, call->pid, call->path, flags, mode);
}

static struct expectation decode_execute(const struct syscall *call) {
    return recorder_execute(call->recorder, call->path);
}

static struct expectation decode_chdir(const struct syscall *call) {
    call->decoder->left_directory = true;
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
    struct sockaddr_un address = {0};
    size_t size = (uint32_t)argument(call, 3);
    if (size > sizeof(address) || !tracee_read(call->pid, argument(call, 2), &address, size) ||
        address.sun_family != AF_UNIX)
        return refuse(call, REASON_SOCKET);
    struct path_storage storage;
    struct named_path path;
    path_format(storage.path, "%.*s", (int)sizeof(address.sun_path), address.sun_path);
    if (!anchor_path(call, AT_FDCWD, &storage, &path))
        return refuse(call, REASON_SOCKET);
    path.follow = true;
    return recorder_connect(call->recorder, path);
}

/* The number may by now mean another file, such as the pipe that feeds the assembler. */
static struct expectation decode_descriptor(const struct syscall *call) {
    struct stat status;
    if (stat(proc_path_of(call->pid, (int)argument(call, 1)).text, &status) < 0)
        return NO_EXPECTATION;
    struct stamp used = stamp_from_stat(&status);
    const struct inherited *inherited = call->decoder->inherited;
    for (size_t i = 0; i < inherited->count; i++)
        if (stamp_same_file(&used, &inherited->stamps[i]))
            return refuse(call, REASON_STANDARD_STREAM);
    return NO_EXPECTATION;
}

static struct expectation decode_network(const struct syscall *call) {
    return refuse(call, REASON_SOCKET);
}

static struct expectation decode_side_effect(const struct syscall *call) {
    return refuse(call, REASON_SIDE_EFFECT);
}

static struct expectation decode_confinement(const struct syscall *call) {
    call->decoder->is_confined = true;
    return NO_EXPECTATION;
}

static struct expectation decode_loaded(const struct syscall *call) {
    escort_end(&call->decoder->escort, call->pid);
    return NO_EXPECTATION;
}

static bool find_caller(const struct syscall *call, char *ret) {
    if (!recorder_has_macros(call->recorder))
        return false;
    return tracee_file_at(call->pid, argument(call, 4), ret);
}

static struct expectation decode_agent(const struct syscall *call) {
    uint64_t operand = argument(call, 3);
    char text[PATH_MAX];
    switch (argument(call, 2)) {
    case AGENT_KEEPS_JOURNAL:
        if (!journals_open(&call->decoder->journals, call->pid, operand))
            return refuse(call, REASON_TOO_LARGE);
        break;
    case AGENT_REPORTS_VARIABLES:
        recorder_hear_from_agent(call->recorder);
        break;
    case AGENT_READS_VARIABLE:
        if (!tracee_read_string(call->pid, operand, text))
            return refuse(call, REASON_OPAQUE_CALL);
        if (recorder_read_variable(call->recorder, text) && find_caller(call, text))
            recorder_learn_path(call->recorder, text);
        break;
    case AGENT_READS_CLOCK:
        if (find_caller(call, text))
            recorder_read_clock(call->recorder, text);
        break;
    case AGENT_READS_DIRECTORY:
        if (find_caller(call, text))
            recorder_learn_path(call->recorder, text);
        break;
    default:
        break;
    }
    return NO_EXPECTATION;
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
    /* With an empty path these are fstat. */
    {SYS_newfstatat, decode_look, AT, .flags = 4, .when = WHEN_FLAG_CLEAR, .flag = AT_EMPTY_PATH},
    {SYS_statx, decode_look, AT, .flags = 3, .when = WHEN_FLAG_CLEAR, .flag = AT_EMPTY_PATH},
    {SYS_faccessat, decode_look, AT},
    {SYS_faccessat2, decode_look, AT, .flags = 4},
    {SYS_statfs, decode_look, .path = 1},
    {SYS_getxattr, decode_look, .path = 1},
    {SYS_lgetxattr, decode_look, .path = 1, .keeps_link = true},
    {SYS_execve, decode_execute, .path = 1},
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
    {SYS_set_tid_address, .decode = decode_loaded},
#ifdef SYS_open
    {SYS_readlink, decode_readlink, .path = 1, .keeps_link = true},
    {SYS_access, decode_look, .path = 1},
    {SYS_stat, decode_look, .path = 1},
    {SYS_lstat, decode_look, .path = 1, .keeps_link = true},
    {SYS_open, decode_open, .path = 1, .flags = 2},
    {SYS_creat, decode_open, .path = 1},
    {SYS_getdents, .decode = decode_list},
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
    {SYS_read, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_readv, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_pread64, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_write, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_writev, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_pwrite64, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_splice, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_copy_file_range, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_dup, decode_descriptor, .when = WHEN_INHERITED},
    {SYS_dup3, decode_descriptor, .when = WHEN_INHERITED},

    {SYS_socket, .decode = decode_socket},
    {SYS_connect, .decode = decode_connect},
    {SYS_bind, .decode = decode_network},

    {SYS_linkat, .decode = decode_side_effect},
    {SYS_symlinkat, .decode = decode_side_effect},
    {SYS_mknodat, .decode = decode_side_effect},
    {SYS_truncate, .decode = decode_side_effect},
    {SYS_fchown, .decode = decode_side_effect},
    {SYS_fchownat, .decode = decode_side_effect},
    {SYS_utimensat, .decode = decode_set_times},
    {SYS_setxattr, .decode = decode_side_effect},
    {SYS_lsetxattr, .decode = decode_side_effect},
    {SYS_fsetxattr, .decode = decode_side_effect},
    {SYS_removexattr, .decode = decode_side_effect},
    {SYS_lremovexattr, .decode = decode_side_effect},
    {SYS_fremovexattr, .decode = decode_side_effect},

    /* Ways to files that go around the calls above, or that change what paths mean. */
    {SYS_openat2, .decode = decode_opaque},
    {SYS_open_by_handle_at, .decode = decode_opaque},
    {SYS_io_uring_setup, .decode = decode_opaque},
    {SYS_chroot, .decode = decode_opaque},
    {SYS_pivot_root, .decode = decode_opaque},
    {SYS_mount, .decode = decode_opaque},
    {SYS_move_mount, .decode = decode_opaque},
    {SYS_umount2, .decode = decode_opaque},
    {SYS_setns, .decode = decode_opaque},
    /* After these, a loader may not get at an agent's file. */
    {SYS_unshare, .decode = decode_confinement},
    {SYS_capset, .decode = decode_confinement},
    {SYS_setuid, .decode = decode_confinement},
    {SYS_setgid, .decode = decode_confinement},
    {SYS_setreuid, .decode = decode_confinement},
    {SYS_setregid, .decode = decode_confinement},
    {SYS_setresuid, .decode = decode_confinement},
    {SYS_setresgid, .decode = decode_confinement},
    {SYS_landlock_restrict_self, .decode = decode_confinement},
    {SYS_prctl, decode_agent, .flags = 1, .when = WHEN_EQUAL, .flag = AGENT_OPTION},
    {SYS_ptrace, .decode = decode_tracing},
    {SYS_clone, decode_tracing, .flags = 1, .when = WHEN_FLAG_SET, .flag = CLONE_UNTRACED},
};
const size_t syscall_rule_count = ARRAY_SIZE(syscall_rules);

struct expectation decoder_enter(struct decoder *decoder, pid_t pid, uint32_t arch, uint64_t number,
                                 const uint64_t *arguments) {
    struct syscall call = {decoder, decoder->recorder, .pid = pid, .arguments = arguments};
    for (size_t i = 0; i < syscall_rule_count && !call.rule; i++)
        if (syscall_rules[i].number == number && arch == NATIVE_AUDIT_ARCH)
            call.rule = &syscall_rules[i];
    if (!call.rule)
        return refuse(&call, REASON_OPAQUE_CALL);

    struct path_storage storage;
    if (call.rule->path) {
        /* Runtimes pass NULL to find out whether the kernel has the call. */
        if (!argument(&call, call.rule->path))
            return NO_EXPECTATION;
        if (!read_path(&call, call.rule->path, call.rule->dir_fd, &storage, &call.path))
            return refuse(&call, REASON_OPAQUE_CALL);
        if (injector_owns(&decoder->injector, pid, call.path.path))
            return NO_EXPECTATION;
        call.path.follow = !call.rule->keeps_link;
    }
    return call.rule->decode(&call);
}

void decoder_replay_journal(struct decoder *decoder, pid_t pid) {
    char base[PATH_MAX];
    if (decoder->journals.taken.size == 0)
        return;
    if (decoder->left_directory && !read_link(proc_path_of(pid, AT_FDCWD).text, base))
        recorder_refuse(decoder->recorder, REASON_OPAQUE_CALL);
    journals_replay(&decoder->journals, decoder->left_directory ? base : NULL, decoder->recorder);
}

void decoder_program_started(struct decoder *decoder, pid_t pid) {
    char link[64];
    char image[PATH_MAX];
    injector_forget(&decoder->injector, pid);
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    AUTO(buffer) struct buffer arguments = {0};
    if (!read_link(link, image) || tracee_read_file(pid, "cmdline", &arguments) < 0) {
        recorder_refuse(decoder->recorder, REASON_OPAQUE_CALL);
        return;
    }
    enum agent agent = recorder_program_started(decoder->recorder, image, buffer_span(&arguments));
    /* Any other program might put what it finds in its own memory into an output. */
    bool is_tool = program_of(image) != PROGRAM_FOREIGN && !recorder_saw_setuid(decoder->recorder);
    if ((agent || is_tool) && !decoder->is_confined)
        injector_add(&decoder->injector, pid, agent, is_tool ? image : NULL);
    if (getenv("LD_LIBRARY_PATH") && !decoder->is_confined && program_uses_glibc(image))
        escort_begin(&decoder->escort, pid);
}
