/* Ways in which a process confines itself, runs another, and ends. The first argument names one. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile sink;
static char **arguments;

__attribute__((noinline)) void hoard(size_t size) {
    sink = malloc(size);
    sink = NULL;
}

static int in_child(void (*work)(void)) {
    int status = 0;
    if (fork() == 0) {
        work();
        _exit(0);
    }
    wait(&status);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Any other call ends the process. */
static void confine(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_brk, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrandom, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
    if (strcmp(arguments[2], "prctl") == 0
            ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
            : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0L, &filter))
        abort();
    hoard(5 << 20);
    sink = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* As libseccomp asks what the kernel can do: both calls fail. */
static int probe(void) {
    long strict = syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1L, NULL);
    long filter = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0L, NULL);
    hoard(1000);
    return strict == 0 || filter == 0;
}

static void work_as_nobody(void) {
    if (setuid(65534) == 0)
        hoard(30 << 20);
    raise(SIGKILL);
}

static void execute(int signal_number) {
    execv(arguments[2], arguments + 2);
}

static int from_small_handler(void) {
    char *pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, 4096, PROT_NONE);
    execv("", arguments); /* so that it is bound */
    sigaltstack(&(stack_t){pages + 4096, 0, 2 * 4096}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = execute, .sa_flags = SA_ONSTACK}, NULL);
    return raise(SIGUSR1) + 1;
}

static void *spawn(void *status) {
    pid_t child;
    posix_spawn(&child, arguments[2], NULL, NULL, arguments + 2, environ);
    wait(status);
    return NULL;
}

static int in_small_thread(void *(*work)(void *)) {
    pthread_attr_t small;
    pthread_t thread;
    int status = 0;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 16384);
    return pthread_create(&thread, &small, work, &status) || pthread_join(thread, NULL) || status;
}

static sigjmp_buf timeout;

static void jump(int signal_number) {
    siglongjmp(timeout, 1);
}

static void *allocate(void *unused) {
    hoard(1000);
    return NULL;
}

static int jump_out_of_mmap(void) {
    signal(SIGALRM, jump);
    for (volatile int i = 0; i < 200; i++) {
        if (sigsetjmp(timeout, 1))
            continue;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
        for (;;)
            munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    }
    return in_small_thread(allocate);
}

static int lock_memory(void) {
    if (mlockall(MCL_CURRENT | MCL_FUTURE) < 0)
        return 77;
    hoard(1000);
    char command[64];
    snprintf(command, sizeof(command), "grep VmRSS /proc/%d/status", getpid());
    return system(command);
}

int main(int argc, char **argv) {
    arguments = argv;
#define WAY(name, result)           \
    if (strcmp(argv[1], name) == 0) \
    return (result)
    WAY("confine", in_child(confine));
    WAY("probe", probe());
    WAY("nobody", in_child(work_as_nobody));
    WAY("small_handler", from_small_handler());
    WAY("small_thread", in_small_thread(spawn));
    WAY("jump", jump_out_of_mmap());
    WAY("lock_memory", lock_memory());
    WAY("daemon", daemon(1, 1));
    WAY("quick_exit", (quick_exit(0), 1));
    WAY("exit_group", (int)syscall(SYS_exit_group, 0L));
    WAY("fexecve", fexecve(open(argv[2], O_RDONLY), argv + 2, environ));
    return 2;
}
