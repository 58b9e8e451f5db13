/* small_stack PLACE DEED [PROGRAM]: does something on a coroutine's or a signal handler's stack,
 * and prints how many bytes of it that took. It is linked with -z now, or the loader's own frames
 * would be the largest. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    STACK_BYTES = 1 << 18,
    UNTOUCHED = 0xa5,
};

static char **arguments;
static void *volatile sink;

__attribute__((noinline)) void on_small_stack(void) {
    const char *deed = arguments[2];
    pid_t child;
    if (strcmp(deed, "allocate") == 0) {
        free(realloc(malloc(8 << 20), 9 << 20));
        sink = calloc(1, 7 << 20);
        munmap(mremap(mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096, 8192,
                      MREMAP_MAYMOVE),
               8192);
    } else if (strcmp(deed, "exec") == 0) {
        execve(arguments[3], arguments + 3, (char *[]){NULL});
    } else if (strcmp(deed, "spawn") == 0) {
        posix_spawn(&child, arguments[3], NULL, NULL, arguments + 3, environ);
        wait(NULL);
    }
    _exit(0);
}

static void on_signal(int number) {
    on_small_stack();
}

static void enter(stack_t stack) {
    if (strcmp(arguments[1], "handler") == 0) {
        sigaltstack(&stack, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
                  NULL);
        raise(SIGUSR1);
    }
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = stack;
    makecontext(&context, on_small_stack, 0);
    setcontext(&context);
}

int main(int argc, char **argv) {
    arguments = argv;
    free(malloc(1));
    /* Shared, so that it can be measured however the child ends. A forked child also has to open
     * its ledger from there. */
    unsigned char *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(stack, UNTOUCHED, STACK_BYTES);
    if (fork() == 0)
        enter((stack_t){.ss_sp = stack, .ss_size = STACK_BYTES});
    int status;
    wait(&status);
    size_t untouched = 0;
    while (stack[untouched] == UNTOUCHED)
        untouched++;
    printf("%zu\n", STACK_BYTES - untouched);
    return status != 0;
}
