#include "services/cache/observer/filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "services/cache/observer/syscalls.h"

enum {
    /* No kernel knows this prctl, and the filter answers it with an errno that prctl never has. */
    PRESENCE_OPTION = 0x4b494c4e,
    PRESENCE_ERRNO = EDOTDOT,
    X32_SYSCALL_BIT = 0x40000000,
    MAX_INSTRUCTIONS = 1024,
    /* The static launcher is linked there, where no other program is: see tools/rules/c.bzl. */
    LAUNCHER_ADDRESS = 0x3b000000,
    LAUNCHER_MASK = ~0xfffff,
};

struct code {
    uint32_t stop; /* the action */
    unsigned short length;
    struct sock_filter code[MAX_INSTRUCTIONS];
};

static void emit(struct code *program, uint16_t operation, uint32_t operand, size_t if_true,
                 size_t if_false) {
    if (program->length < MAX_INSTRUCTIONS)
        program->code[program->length++] =
            (struct sock_filter){operation, (uint8_t)if_true, (uint8_t)if_false, operand};
}

static void emit_load(struct code *program, size_t offset) {
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

/* The low half; both supported machines are little-endian. */
static void emit_load_argument(struct code *program, unsigned index) {
    emit_load(program, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
}

static void emit_return(struct code *program, uint32_t action) {
    emit(program, BPF_RET | BPF_K, action, 0, 0);
}

static void emit_if_equal(struct code *program, uint32_t value, size_t body_length) {
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, value, 0, body_length);
}

static void emit_inherited_test(struct code *program, const struct inherited *inherited) {
    emit_load_argument(program, 0);
    for (size_t i = 0; i < inherited->count; i++)
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)inherited->fds[i], inherited->count - i,
             0);
    emit_return(program, SECCOMP_RET_ALLOW);
    emit_return(program, program->stop);
}

/* The calls on descriptors come first, being the most frequent, and share one test. */
static void emit_descriptor_rules(struct code *program, const struct filter *filter) {
    const struct inherited *inherited = &filter->inherited;
    size_t left = 0;
    for (size_t i = 0; i < filter->rule_count; i++)
        left += filter->rules[i].when == WHEN_INHERITED;
    for (size_t i = 0; i < filter->rule_count; i++) {
        if (filter->rules[i].when != WHEN_INHERITED)
            continue;
        left--;
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, filter->rules[i].number, left,
             left ? 0 : inherited->count + 3);
    }
    emit_inherited_test(program, inherited);
}

static void emit_rule(struct code *program, const struct syscall_rule *rule) {
    if (rule->when == WHEN_ALWAYS) {
        emit_if_equal(program, rule->number, 1);
        emit_return(program, program->stop);
    } else if (rule->when == WHEN_FLAG_SET) {
        emit_if_equal(program, rule->number, 4);
        emit_load_argument(program, rule->flags - 1U);
        emit(program, BPF_JMP | BPF_JSET | BPF_K, rule->flag, 0, 1);
        emit_return(program, program->stop);
        emit_return(program, SECCOMP_RET_ALLOW);
    } else if (rule->when == WHEN_EQUAL) {
        emit_if_equal(program, rule->number, 4);
        emit_load_argument(program, rule->flags - 1U);
        emit_if_equal(program, rule->flag, 1);
        emit_return(program, program->stop);
        emit_load(program, offsetof(struct seccomp_data, nr));
    }
}

/* Lets through the calls that an agent makes on its own account. */
static void emit_agent_rule(struct code *program) {
    static const uint32_t calls[] = {SYS_statx, SYS_openat,        SYS_newfstatat,
                                     SYS_fstat, SYS_clock_gettime, SYS_faccessat};
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, calls[i], ARRAY_SIZE(calls) - i, 0);
    emit_if_equal(program, SYS_readlinkat, 4);
    emit_load(program, offsetof(struct seccomp_data, args) + sizeof(uint32_t));
    emit_if_equal(program, AGENT_TAG, 1);
    emit_return(program, SECCOMP_RET_ALLOW);
    emit_load(program, offsetof(struct seccomp_data, nr));
}

/* A launcher inside a step gives an account of itself (step_link.h). Were its calls stopped, and
 * those of its observer, a miss there would take twice as long. */
static void emit_launcher_rule(struct code *program) {
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 8, 0);
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 7, 0);
    emit_load(program, offsetof(struct seccomp_data, instruction_pointer) + sizeof(uint32_t));
    emit_if_equal(program, 0, 4);
    emit_load(program, offsetof(struct seccomp_data, instruction_pointer));
    emit(program, BPF_ALU | BPF_AND | BPF_K, (uint32_t)LAUNCHER_MASK, 0, 0);
    emit_if_equal(program, LAUNCHER_ADDRESS, 1);
    emit_return(program, SECCOMP_RET_ALLOW);
    emit_load(program, offsetof(struct seccomp_data, nr));
}

static void build(struct code *program, const struct filter *filter) {
    /* Every call of another ABI stops, and the tracer gives up on the run. */
    emit_load(program, offsetof(struct seccomp_data, arch));
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 1, 0);
    emit_return(program, program->stop);
    emit_load(program, offsetof(struct seccomp_data, nr));
    emit(program, BPF_JMP | BPF_JSET | BPF_K, X32_SYSCALL_BIT, 0, 1);
    emit_return(program, program->stop);

    if (filter->owner == FILTER_OF_STEP)
        emit_launcher_rule(program);
    for (size_t i = 0; i < filter->early_rule_count; i++)
        emit_rule(program, &filter->rules[i]);
    emit_descriptor_rules(program, filter);
    emit_agent_rule(program);
    for (size_t i = filter->early_rule_count; i < filter->rule_count; i++)
        emit_rule(program, &filter->rules[i]);

    emit_if_equal(program, SYS_prctl, 3);
    emit_load_argument(program, 0);
    emit_if_equal(program, PRESENCE_OPTION, 1);
    emit_return(program, SECCOMP_RET_ERRNO | PRESENCE_ERRNO);
    emit_return(program, SECCOMP_RET_ALLOW);
}

int filter_install(const struct filter *filter) {
    struct code program = {.stop = SECCOMP_RET_TRACE | filter->owner};
    build(&program, filter);
    if (program.length == MAX_INSTRUCTIONS)
        return -E2BIG;
    struct sock_fprog code = {program.length, program.code};
    /* Without this flag, kernels before 5.16 turn off speculative store bypass, which slows a
     * compiler by several percent. The filter is no sandbox. */
    unsigned flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code) == 0)
        return 0;
    if (errno != EACCES || prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code) < 0)
        return negative_errno();
    return 0;
}

bool filter_is_installed(void) {
    return prctl(PRESENCE_OPTION, 0UL, 0UL, 0UL, 0UL) < 0 && errno == PRESENCE_ERRNO;
}
