#include "services/cache/observer/decoder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "services/cache/observer/call.h"
#include "services/cache/observer/decode_queries.h"
#include "services/cache/observer/programs.h"
#include "services/cache/observer/syscalls.h"
#include "services/cache/observer/tracee.h"

static void set_caller(struct decoder *decoder, const struct syscall *call) {
    struct thread *thread = threads_find(&decoder->threads, call->pid);
    bool is_agents = call->rule->number == SYS_prctl && (uint32_t)argument(call, 1) == AGENT_OPTION;
    struct caller caller = {
        .thread = thread,
        .is_loader = call->code_address - thread->loader_start < thread->loader_size,
        .is_guest = is_agents ? argument(call, 4) : thread->next_is_guests,
        .is_host = thread->next_is_hosts,
    };
    thread->next_is_guests = thread->next_is_hosts = false;
    recorder_set_caller(decoder->recorder, &caller);
}

struct expectation decoder_enter(struct decoder *decoder, pid_t pid,
                                 const struct __ptrace_syscall_info *info) {
    struct syscall call = {decoder, decoder->recorder, .pid = pid,
                           .code_address = info->instruction_pointer,
                           .arguments = info->seccomp.args};
    for (size_t i = 0; i < syscall_rule_count && !call.rule; i++)
        if (syscall_rules[i].number == info->seccomp.nr && info->arch == NATIVE_AUDIT_ARCH)
            call.rule = &syscall_rules[i];
    if (!call.rule)
        return refuse(&call, REASON_OPAQUE_CALL);
    set_caller(decoder, &call);

    struct path_storage storage;
    if (call.rule->path) {
        /* Runtimes pass NULL to find out whether the kernel has the call. */
        if (!argument(&call, call.rule->path))
            return argument(&call, call.rule->flags) == AT_EMPTY_PATH ? decode_fstat(&call)
                                                                      : NO_EXPECTATION;
        if (!read_path(&call, call.rule->path, call.rule->dir_fd, &storage, &call.path))
            return refuse(&call, REASON_OPAQUE_CALL);
        if (injector_owns(&decoder->injector, pid, call.path.path))
            return NO_EXPECTATION;
        if (call.rule->may_search && recorder_searches_in_vain(decoder->recorder, call.path.path))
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
    recorder_set_caller(decoder->recorder,
                        &(struct caller){.thread = threads_find(&decoder->threads, pid)});
    journals_replay(&decoder->journals, decoder->left_directory ? base : NULL, decoder->recorder);
}

void decoder_program_started(struct decoder *decoder, pid_t pid) {
    struct recorder *recorder = decoder->recorder;
    struct thread *thread = threads_find(&decoder->threads, pid);
    recorder_set_caller(recorder, &(struct caller){.thread = thread, .is_loader = true});
    injector_forget(&decoder->injector, pid);
    char link[64];
    char image[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    AUTO(buffer) struct buffer arguments = {0};
    AUTO(buffer) struct buffer environment = {0};
    AUTO(start_stack) struct start_stack stack;
    if (!start_stack_read(pid, &stack) || !read_link(link, image) ||
        tracee_read_file(pid, "cmdline", &arguments) < 0 ||
        tracee_read_file(pid, "environ", &environment) < 0) {
        recorder_refuse(recorder, REASON_OPAQUE_CALL);
        return;
    }
    enum agent agent = recorder_program_started(recorder, image, buffer_span(&arguments));
    recorder_add_environment(recorder, buffer_span(&environment));
    bool uses_glibc = program_uses_glibc(image);
    thread->has_started = false;
    thread->loader_size = 0;
    if (uses_glibc)
        start_stack_find_loader(&stack, &thread->loader_start, &thread->loader_size);

    bool heeds_clock = thread->role != ROLE_TOOL || (thread->tool && thread->tool->run.heeds_clock);
    if (heeds_clock && !recorder_is_refused(recorder) &&
        (program_needs_vdso(image) || !start_stack_hide_vdso(&stack)))
        recorder_refuse(recorder, REASON_OPAQUE_CALL);
    /* Any other program might put what it finds in its own memory into an output. */
    if (thread->tool && !recorder_saw_setuid(recorder) && !decoder->is_confined)
        injector_add(&decoder->injector, &stack, buffer_span(&environment), agent, image);
}
