#include "libs/preload/machine_code.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STEP_BYTES = 1024,
    /* How far the instruction for a system call may come after the one that loads its number. */
    NEAR_BYTES = 24,
};

static unsigned call_of(uint32_t number) {
    switch (number) {
    case SYS_execve:
    case SYS_execveat:
        return CALLS_EXEC;
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_setns:
    case SYS_umount2:
        return CALLS_ROOT;
    case SYS_setpgid:
        return CALLS_JOB_CONTROL;
    default:
        return 0;
    }
}

/* A window holds the latest eight bytes, the last of them highest. */
#if defined(__x86_64__)
static bool ends_in_system_call(uint64_t window) {
    return window >> 48 == 0x050f;
}

static unsigned call_loaded_by(uint64_t window) {
    if (window >> 40 == (0x58006a | SYS_execve << 8)) /* push NUMBER; pop rax */
        return CALLS_EXEC;
    if (window >> 48)
        return 0;
    uint8_t operation = (uint8_t)(window >> 24); /* a move to eax, edi or rax */
    return operation == 0xb8 || operation == 0xbf || operation == 0xc0 ? call_of(window >> 32) : 0;
}
#else
static bool ends_in_system_call(uint64_t window) {
    return window >> 32 == 0xd4000001; /* svc 0 */
}

static unsigned call_loaded_by(uint64_t window) {
    uint32_t instruction = window >> 32; /* mov REGISTER, NUMBER */
    return (instruction & 0x7fe00000) == 0x52800000 ? call_of(instruction >> 5 & 0xffff) : 0;
}
#endif

unsigned machine_code_find_calls(int fd, off_t offset, size_t size) {
    unsigned loaded = 0, made = 0, latest = 0;
    size_t latest_place = 0;
    bool has_instruction = false;
    uint64_t window = 0;
    for (size_t done = 0; done < size; done += STEP_BYTES) {
        uint8_t code[STEP_BYTES];
        ssize_t length = pread(fd, code, sizeof(code), offset + (off_t)done);
        for (ssize_t i = 0; i < length; i++) {
            window = window >> 8 | (uint64_t)code[i] << 56;
            unsigned call = call_loaded_by(window);
            if (call) {
                loaded |= call;
                latest = call;
                latest_place = done + (size_t)i;
            } else if (ends_in_system_call(window)) {
                has_instruction = true;
                made |= done + (size_t)i - latest_place <= NEAR_BYTES ? latest : 0;
            }
        }
    }
    /* To miss one of these two would cost a build its hits, so their numbers count anywhere. */
    return has_instruction ? made | (loaded & (CALLS_EXEC | CALLS_JOB_CONTROL)) : 0;
}
