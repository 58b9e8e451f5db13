#include "services/heap/preload/side_stack.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "services/heap/preload/thread.h"

HIDDEN void side_stack_call(void *context, void (*work)(void *context), void *top);
__asm__(".pushsection .text\n"
        ".globl side_stack_call\n"
        ".hidden side_stack_call\n"
        ".type side_stack_call, @function\n"
        "side_stack_call:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size side_stack_call, . - side_stack_call\n"
        ".popsection");

void side_stack_run(struct side_stack *stack, void (*work)(void *context), void *context) {
    uint64_t signals = 0;
    int cancel_state;
    syscall(SYS_rt_sigprocmask, (long)SIG_BLOCK, &(uint64_t){UINT64_MAX}, &signals,
            sizeof(signals));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    side_stack_call(context, work, stack + 1);
    pthread_setcancelstate(cancel_state, NULL);
    syscall(SYS_rt_sigprocmask, (long)SIG_SETMASK, &signals, NULL, sizeof(signals));
}
