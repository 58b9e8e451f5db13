#include "services/cache/observer/step/calls.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/ownership.h"
#include "services/cache/observer/step/changes.h"
#include "services/cache/observer/step/descriptors.h"
#include "services/cache/observer/step/network.h"
#include "services/cache/observer/step/redirect.h"
#include "services/cache/observer/step/stream_files.h"
#include "services/cache/observer/step/uses.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/syscalls.h"
#include "services/cache/observer/tracee.h"

static struct expectation give_up(const struct syscall *call, enum reason reason) {
    return step_refuse(call->step, reason, NULL);
}

/* The node of the call's path, or of its descriptor if it has no path. May be NULL. */
static struct path_node *subject_of(const struct syscall *call, enum access access) {
    struct named_path path = call->path;
    char name[64];
    if (!path.path || !*path.path) {
        snprintf(name, sizeof(name), "/proc/self/fd/%d", (int)argument(call, 1));
        path = (struct named_path){.path = (int)argument(call, 1) == AT_FDCWD ? "." : name, true};
    }
    return step_resolve(call->step, path, access);
}

static struct syscall heeding_flags(const struct syscall *call) {
    struct syscall copy = *call;
    copy.path.follow &= !(argument(call, call->rule->flags) & AT_SYMLINK_NOFOLLOW);
    return copy;
}

/* --- Reading. */

static struct expectation look(const struct syscall *call) {
    struct syscall plain = heeding_flags(call);
    struct path_node *node = subject_of(&plain, ACCESS_LOOK);
    if (node)
        step_learn(call->step, node, KNOWS_PRESENCE);
    /* access(2) and chdir go by the mode. */
    if (node && call->rule->may_search &&
        (path_node_is(node, S_IFDIR) || !step_is_system_path(call->step, node->path)))
        node->flags |= INPUT_MODE_COUNTS;
    return NO_EXPECTATION;
}

/* That there are none is a part of the file's ownership. */
static struct expectation read_attributes(const struct syscall *call) {
    struct path_node *node = subject_of(call, ACCESS_LOOK);
    if (!node)
        return NO_EXPECTATION;
    step_learn(call->step, node, KNOWS_PRESENCE);
    node->flags |= INPUT_MODE_COUNTS;
    return file_has_attributes(node->path) ? step_refuse(call->step, REASON_OPAQUE_CALL, node->path)
                                           : NO_EXPECTATION;
}

static struct expectation examine(const struct syscall *call) {
    struct syscall plain = heeding_flags(call);
    if (!call->path.path || !*call->path.path) {
        int fd = (int)argument(call, 1);
        return fd <= STDERR_FILENO ? step_examine_stream(call, fd) : NO_EXPECTATION;
    }
    struct path_node *node = subject_of(&plain, ACCESS_LOOK);
    if (node)
        step_examine(call->step, node);
    return node || !plain.path.follow
               ? NO_EXPECTATION
               : step_examine_stream(call, step_descriptor_named(call->step, call->path.path));
}

static struct expectation list(const struct syscall *call) {
    char path[PATH_MAX];
    if (!read_link(proc_path_of(call->pid, (int)argument(call, 1)).text, path))
        return NO_EXPECTATION;
    struct path_node *node =
        step_resolve(call->step, (struct named_path){.path = path}, ACCESS_LIST);
    if (node)
        step_list(call->step, node);
    return NO_EXPECTATION;
}

static struct expectation change_directory(const struct syscall *call) {
    call->decoder->left_directory = true;
    return call->rule->path ? look(call) : NO_EXPECTATION;
}

static struct expectation execute(const struct syscall *call) {
    if (!call->path.path)
        return NO_EXPECTATION;
    struct path_node *program = step_execute(call->step, call->path);
    if (!program || !path_node_is(program, S_IFREG))
        return NO_EXPECTATION;
    /* Only root can start such a program under a filter. */
    if ((program->stamp.mode & (S_ISUID | S_ISGID)) && geteuid() != 0)
        return step_hinder(call->step, program->path);
    if (call->rule->number == SYS_execve)
        step_redirect(call->step, call->path.path, program, argument(call, 2));
    return NO_EXPECTATION;
}

/* --- Changing. */

static struct expectation open_file(const struct syscall *call) {
    const struct syscall_rule *rule = call->rule;
    int flags = rule->flags ? (int)argument(call, rule->flags) : O_CREAT | O_WRONLY | O_TRUNC;
    bool only_looks = flags & (O_PATH | O_DIRECTORY);
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    enum access access = writes ? ACCESS_WRITE : ACCESS_READ;
    if ((flags & ~O_CLOEXEC) == (O_RDWR | O_NONBLOCK))
        access = ACCESS_TRY_TERMINAL;
    struct named_path path = call->path;
    if (!(flags & O_DIRECTORY))
        call->step->thread->just_examined = NULL;
    if (!path.path)
        return NO_EXPECTATION;
    path.follow = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    step_open_bytecode(call->step, path, writes);
    if (flags & O_TRUNC)
        step_truncate_stream(call->step, step_descriptor_named(call->step, path.path));
    struct path_node *node = step_resolve(call->step, path, only_looks ? ACCESS_LOOK : access);
    if (!node)
        return NO_EXPECTATION;
    if (path_node_is(node, S_IFDIR))
        step_open_directory(call->step, node);
    else if (only_looks)
        step_learn(call->step, node, flags & O_DIRECTORY ? KNOWS_PRESENCE : KNOWS_CONTENT);
    else if (!writes)
        step_read(call->step, node);
    else
        return step_write(call->step, node, flags,
                          (mode_t)argument(call, (rule->flags ?: rule->path) + 1U));
    return NO_EXPECTATION;
}

static struct expectation create(const struct syscall *call) {
    struct path_node *node = subject_of(call, ACCESS_WRITE);
    return node ? step_create(call->step, node) : NO_EXPECTATION;
}

static bool makes_parents(pid_t pid) {
    AUTO(buffer) struct buffer line = {0};
    tracee_read_file(pid, "cmdline", &line);
    const char *program = strings_next(buffer_span(&line), NULL);
    const char *first = program ? strings_next(buffer_span(&line), program) : NULL;
    return first && strcmp(path_basename(program), "mkdir") == 0 &&
           text_matches_any(first, WORDS("-p*", "--parents"));
}

static struct expectation make_directory(const struct syscall *call) {
    struct path_node *node = subject_of(call, ACCESS_WRITE);
    if (!node)
        return NO_EXPECTATION;
    const struct path_node *parent = node->parent;
    if (node->error && !node->changed_by_run) {
        node->step.was_missed = node->step.is_known || parent->listed || parent->step.was_missed;
        node->step.is_shared =
            (parent->step.is_shared || !parent->changed_by_run) && makes_parents(call->pid);
    }
    return step_create(call->step, node);
}

static struct expectation remove_path(const struct syscall *call) {
    struct path_node *node = subject_of(call, ACCESS_WRITE);
    return node ? step_remove(call->step, node) : NO_EXPECTATION;
}

static struct expectation edit(const struct syscall *call) {
    struct real_stream stream;
    int fd = call->path.path && *call->path.path
                 ? step_descriptor_named(call->step, call->path.path)
                 : (int)argument(call, 1);
    if (fd >= 0 && step_find_stream_file(call->step, fd, &stream))
        return step_hinder(call->step, NEEDS_FILE_FOR_STREAM);
    struct syscall plain = heeding_flags(call);
    struct path_node *node = subject_of(&plain, ACCESS_WRITE);
    return node ? step_edit(call->step, node) : NO_EXPECTATION;
}

/* The new name of a rename or a link, which follows the old in the same form. */
static struct path_node *second_path_of(const struct syscall *call) {
    struct path_storage storage;
    struct named_path path;
    if (read_path(call, call->rule->path * 2U, call->rule->dir_fd * 3U, &storage, &path))
        return step_resolve(call->step, path, ACCESS_WRITE);
    give_up(call, REASON_OPAQUE_CALL);
    return NULL;
}

static struct expectation rename_path(const struct syscall *call) {
    uint64_t flags = argument(call, call->rule->flags);
    struct path_node *from = subject_of(call, ACCESS_WRITE);
    struct path_node *to = second_path_of(call);
    if (from && to && (flags & RENAME_EXCHANGE))
        step_rename(call->step, to, from, true);
    if (flags & ~(uint64_t)RENAME_NOREPLACE)
        give_up(call, REASON_SIDE_EFFECT);
    if (from && to)
        return step_rename(call->step, from, to, !(flags & RENAME_NOREPLACE));
    if (from || to)
        step_learn(call->step, from ?: to, KNOWS_PRESENCE);
    return NO_EXPECTATION;
}

static struct expectation link_file(const struct syscall *call) {
    struct syscall source = *call;
    source.path.follow = argument(call, call->rule->flags) & AT_SYMLINK_FOLLOW;
    struct path_node *from = subject_of(&source, ACCESS_LOOK);
    struct path_node *to = second_path_of(call);
    if (from && !to)
        step_learn(call->step, from, KNOWS_PRESENCE);
    return to ? step_add_link(call->step, from, to) : NO_EXPECTATION;
}

/* --- Other processes. */

static struct expectation lock(const struct syscall *call) {
    return (struct expectation){.kind = EXPECT_LOCKED};
}

static struct expectation use_other_process(const struct syscall *call) {
    call->step->has_lasting_effects = true;
    return give_up(call, REASON_OTHER_PROCESS);
}

static struct expectation reach_process(const struct syscall *call) {
    int64_t pid = (pid_t)argument(call, 1);
    bool is_own = id_map_find(&call->step->processes, (uint64_t)(pid < 0 ? -pid : pid)) != ID_NONE;
    return is_own ? NO_EXPECTATION : use_other_process(call);
}

static struct expectation send_signal(const struct syscall *call) {
    struct step_recorder *step = call->step;
    uint64_t pid = (uint32_t)argument(call, 1);
    bool is_own = id_map_find(&step->processes, pid) != ID_NONE;
    step->thread->step.has_stopped_child = is_own && argument(call, 2) == SIGSTOP;
    if (is_own && argument(call, 2) == SIGKILL)
        id_map_set(&step->processes, pid, true);
    return reach_process(call);
}

/* The launcher may be out of its reach from now on. */
static struct expectation confine(const struct syscall *call) {
    call->decoder->is_confined = true;
    return NO_EXPECTATION;
}

static struct expectation set_ids(const struct syscall *call) {
    return keeps_ids(call) ? NO_EXPECTATION : confine(call);
}

static struct expectation evade(const struct syscall *call) {
    confine(call);
    return give_up(call, REASON_OPAQUE_CALL);
}

/* A process has one tracer at most, so debuggers and LeakSanitizer fail under this one. */
static struct expectation trace_process(const struct syscall *call) {
    return step_hinder(call->step, "it uses ptrace");
}

#define AT .dir_fd = 1, .path = 2

static const struct syscall_rule rules[] = {
    {SYS_openat, open_file, AT, .flags = 3},
    {SYS_newfstatat, examine, AT, .flags = 4},
    {SYS_statx, examine, AT, .flags = 3},
    {SYS_readlinkat, look, AT, .keeps_link = true},
    {SYS_faccessat, look, AT, .may_search = true},
    {SYS_faccessat2, look, AT, .flags = 4, .may_search = true},
    {SYS_statfs, look, .path = 1},
    {SYS_getxattr, read_attributes, .path = 1},
    {SYS_lgetxattr, read_attributes, .path = 1, .keeps_link = true},
    {SYS_listxattr, read_attributes, .path = 1},
    {SYS_llistxattr, read_attributes, .path = 1, .keeps_link = true},
    {SYS_execve, execute, .path = 1},
    {SYS_execveat, execute, AT},
    {SYS_getdents64, .decode = list},
    {SYS_chdir, change_directory, .path = 1, .may_search = true},
    {SYS_fchdir, .decode = change_directory},
    {SYS_mkdirat, make_directory, AT, .keeps_link = true},
    {SYS_mknodat, create, AT, .keeps_link = true},
    {SYS_symlinkat, create, .dir_fd = 2, .path = 3, .keeps_link = true},
    {SYS_linkat, link_file, AT, .flags = 5},
    {SYS_unlinkat, remove_path, AT, .keeps_link = true},
    {SYS_renameat, rename_path, AT, .keeps_link = true},
    {SYS_renameat2, rename_path, AT, .flags = 5, .keeps_link = true},
    {SYS_fchmodat, edit, AT},
    {NUMBER_OF_FCHMODAT2, edit, AT, .flags = 4},
    {SYS_fchownat, edit, AT, .flags = 5},
    {SYS_utimensat, edit, AT, .flags = 4},
    {SYS_truncate, edit, .path = 1},
    {SYS_setxattr, edit, .path = 1},
    {SYS_lsetxattr, edit, .path = 1, .keeps_link = true},
    {SYS_removexattr, edit, .path = 1},
    {SYS_lremovexattr, edit, .path = 1, .keeps_link = true},
    {SYS_fchmod, .decode = edit},
    {SYS_fchown, .decode = edit},
    {SYS_fsetxattr, .decode = edit},
    {SYS_fremovexattr, .decode = edit},
#ifdef SYS_open
    {SYS_open, open_file, .path = 1, .flags = 2},
    {SYS_creat, open_file, .path = 1},
    {SYS_stat, examine, .path = 1},
    {SYS_lstat, examine, .path = 1, .keeps_link = true},
    {SYS_access, look, .path = 1, .may_search = true},
    {SYS_readlink, look, .path = 1, .keeps_link = true},
    {SYS_getdents, .decode = list},
    {SYS_mkdir, make_directory, .path = 1, .keeps_link = true},
    {SYS_mknod, create, .path = 1, .keeps_link = true},
    {SYS_symlink, create, .path = 2, .keeps_link = true},
    {SYS_link, link_file, .path = 1},
    {SYS_unlink, remove_path, .path = 1, .keeps_link = true},
    {SYS_rmdir, remove_path, .path = 1, .keeps_link = true},
    {SYS_rename, rename_path, .path = 1, .keeps_link = true},
    {SYS_chmod, edit, .path = 1},
    {SYS_chown, edit, .path = 1},
    {SYS_lchown, edit, .path = 1, .keeps_link = true},
    {SYS_utime, edit, .path = 1},
    {SYS_utimes, edit, .path = 1},
    {SYS_futimesat, edit, AT},
    {SYS_dup2, step_decode_copy, .when = WHEN_INHERITED},
#endif
    {SYS_dup3, step_decode_copy, .when = WHEN_INHERITED},
    DESCRIPTOR_RULES(step_decode_use),
    {SYS_ioctl, step_decode_terminal_settings, .flags = 2, .when = WHEN_EQUAL, .flag = TCSETS},
    {SYS_ioctl, step_decode_terminal_settings, .flags = 2, .when = WHEN_EQUAL, .flag = TCSETSW},
    {SYS_ioctl, step_decode_terminal_settings, .flags = 2, .when = WHEN_EQUAL, .flag = TCSETSF},
    {SYS_flock, lock, .flags = 2, .when = WHEN_FLAG_SET, .flag = LOCK_NB},
    {SYS_fcntl, step_decode_control, .flags = 2, .when = WHEN_EQUAL, .flag = F_SETLK},
    {SYS_fcntl, step_decode_control, .flags = 2, .when = WHEN_EQUAL, .flag = F_OFD_SETLK},

    {SYS_socket, .decode = step_decode_socket},
    {SYS_connect, .decode = step_decode_connect},
    {SYS_sendto, .decode = step_decode_send},
    {SYS_sendmsg, .decode = step_decode_send},
    {SYS_sendmmsg, .decode = step_decode_send},
    {SYS_bind, .decode = step_decode_serve},
    {SYS_listen, .decode = step_decode_serve},
    {SYS_kill, .decode = send_signal},
    {SYS_pidfd_open, .decode = reach_process},
    {SYS_shmget, .decode = use_other_process},
    {SYS_msgget, .decode = use_other_process},
    {SYS_semget, .decode = use_other_process},
    {SYS_mq_open, .decode = use_other_process},
    {SYS_keyctl, .decode = use_other_process},
    OPAQUE_RULES(evade),
    CONFINING_RULES(confine, set_ids),
    {SYS_ptrace, .decode = trace_process},
    {SYS_clone, trace_process, .flags = 1, .when = WHEN_FLAG_SET, .flag = CLONE_UNTRACED},
    {SYS_prctl, .flags = 1, .when = WHEN_EQUAL, .flag = STEP_LINK_OPTION},

    /* These are last, and are left out if no descriptor is inherited. */
    {SYS_ppoll, .decode = step_decode_poll},
    {SYS_pselect6, .decode = step_decode_select},
    {SYS_epoll_ctl, .decode = step_decode_epoll},
#ifdef SYS_poll
    {SYS_poll, .decode = step_decode_poll},
    {SYS_select, .decode = step_decode_select},
#endif
    {SYS_fcntl, step_decode_control, .flags = 2, .when = WHEN_EQUAL, .flag = F_DUPFD},
    {SYS_fcntl, step_decode_control, .flags = 2, .when = WHEN_EQUAL, .flag = F_DUPFD_CLOEXEC},
};

void step_make_filter(const struct recorder_options *options, struct filter *filter) {
    struct inherited *inherited = &filter->inherited;
    step_choose_descriptors(options, inherited);
    filter->owner = FILTER_OF_STEP;
    static struct syscall_rule chosen[MAX_STREAM_RULES + ARRAY_SIZE(rules)];
    size_t count = filter->early_rule_count = step_choose_stream_rules(options, chosen);
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        if (rules[i].number == SYS_ppoll && inherited->count == 0)
            break;
        chosen[count++] = rules[i];
    }
    filter->rules = chosen;
    filter->rule_count = count;
}

struct expectation step_decode(struct step_recorder *step,
                               const struct __ptrace_syscall_info *info) {
    struct syscall call = {&step->decoder, .step = step, .pid = step->thread->pid,
                           .arguments = info->seccomp.args};
    if (info->arch == NATIVE_AUDIT_ARCH)
        call.rule = step_find_stream_rule(info->seccomp.nr);
    for (size_t i = 0; i < ARRAY_SIZE(rules) && !call.rule; i++)
        if (rules[i].number == info->seccomp.nr && info->arch == NATIVE_AUDIT_ARCH)
            call.rule = &rules[i];
    if (!call.rule || !call.rule->decode)
        return give_up(&call, REASON_OPAQUE_CALL);
    if (step->thread->step.launcher && call.rule->decode != execute)
        return NO_EXPECTATION;
    if (call.rule->decode != examine && call.rule->decode != open_file &&
        call.rule->number != SYS_fstat)
        step->thread->just_examined = NULL;
    struct path_storage storage;
    if (call.rule->path && argument(&call, call.rule->path)) {
        if (!read_path(&call, call.rule->path, call.rule->dir_fd, &storage, &call.path))
            return give_up(&call, REASON_OPAQUE_CALL);
        call.path.follow = !call.rule->keeps_link;
    }
    /* Without a directory's descriptor, an empty path is merely absent. */
    if (call.rule->path && call.rule->dir_fd != 1 && (!call.path.path || !*call.path.path))
        return NO_EXPECTATION;
    return call.rule->decode(&call);
}
