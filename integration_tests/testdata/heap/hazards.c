/* What has hung, crashed or misled other profilers. The first argument names one. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define MEBIBYTE ((size_t)1 << 20)
#define require(condition) ((condition) ? (void)0 : fail(#condition))

static void *volatile sink;
static atomic_bool is_done;
static char **arguments;

static void fail(const char *what) {
    fprintf(stderr, "not so: %s\n", what);
    _exit(99);
}

static long number(int index) {
    return strtol(arguments[index], NULL, 10);
}

static void in_threads(int count, void *(*work)(void *), void (*meanwhile)(void)) {
    pthread_t threads[16];
    for (long i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    if (meanwhile)
        meanwhile();
    is_done = true;
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Each path is another stack. */
OWN_FRAME void wander(unsigned path, int depth, size_t size) {
    if (depth == 0) {
        free(sink = malloc(size));
    } else if (path % 2) {
        wander(path / 2, depth - 1, size);
        sink = NULL;
    } else {
        wander(path / 2, depth - 1, size);
        sink = &is_done;
    }
}

/* --- Forks. */

static int linger(struct dl_phdr_info *info, size_t size, void *context) {
    wander(0, 1, 64);
    return usleep(100);
}

static void *keep_busy(void *index) {
    while (!is_done) {
        if (index)
            wander((unsigned)random(), 6, 64);
        else
            dl_iterate_phdr(linger, NULL);
    }
    return NULL;
}

OWN_FRAME void child_leak(void) {
    sink = malloc(7777);
    sink = NULL;
}

static void fork_often(void) {
    for (long i = 0; i < number(2); i++) {
        void *inherited = malloc(100);
        pid_t child = fork();
        free(inherited);
        if (child == 0) {
            child_leak();
            _exit(0);
        }
        int status;
        require(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void fork_among_threads(void) {
    in_threads(3, keep_busy, fork_often);
}

/* --- Libraries. */

static void *load_often(void *index) {
    for (long i = 0; i < number(2); i++) {
        void *library = dlopen(arguments[3 + ((long)index + i) % 2], RTLD_NOW);
        require(library);
        ((void (*)(void))dlsym(library, "plugin_leak"))();
        require(dlclose(library) == 0);
    }
    return NULL;
}

static void dlopen_storm(void) {
    in_threads(4, load_often, NULL);
}

OWN_FRAME void call_plugin(void) {
    void *library = dlopen(arguments[2], RTLD_NOW);
    require(library && ((int (*)(void))dlsym(library, "plugin_throws"))());
    Dl_info home;
    require(!dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"));
    require(dladdr(dlsym(library, "_Unwind_RaiseException"), &home) &&
            strstr(home.dli_fname, "libgcc_s"));
}

/* --- Threads that end. */

static pthread_key_t key;

/* It is called in each of the four rounds. */
OWN_FRAME void at_thread_exit(void *block) {
    free(block);
    pthread_setspecific(key, malloc(333));
    sink = NULL;
}

static void *end_soon(void *way) {
    pthread_setspecific(key, malloc(1));
    if ((long)way % 3 == 1)
        pthread_exit(NULL);
    if ((long)way % 3 == 2) {
        /* No allocation may be where it is cancelled. */
        pthread_cancel(pthread_self());
        wander((unsigned)(long)way, 8, 5);
        sink = way;
        pause();
    }
    return NULL;
}

static void thread_exit(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 32768);
    pthread_key_create(&key, at_thread_exit);
    for (long i = 0; i < number(2); i++) {
        pthread_t thread;
        require(pthread_create(&thread, &small, end_soon, (void *)i) == 0 &&
                pthread_join(thread, NULL) == 0);
    }
}

/* --- Odd stacks. */

OWN_FRAME void in_handler(int signal_number) {
    sink = malloc(1111);
    sink = NULL;
}

OWN_FRAME void in_coroutine(void) {
    sink = malloc(2222);
    sink = NULL;
}

OWN_FRAME void in_realigned(size_t size) {
    _Alignas(128) volatile char aligned[128];
    volatile char *dynamic = __builtin_alloca(size);
    aligned[0] = dynamic[0] = 1;
    sink = malloc(3333 + aligned[0] - 1);
    sink = NULL;
}

static void *in_made_code(void *(*allocate)(size_t)) {
    /* push %rbp; mov %rsi, %rbp; mov %rdi, %rax; mov $4444, %edi; call *%rax; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xf5\x48\x89\xf8\xbf\x5c\x11\0\0\xff\xd0\x5d\xc3";
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED);
    return ((void *(*)(void *, unsigned long))memcpy(page, code, sizeof(code)))(allocate,
                                                                                0x7ffffffffff0);
}

static void odd_stacks(void) {
    static char stacks[2][1 << 16];
    sigaltstack(&(stack_t){stacks[0], 0, sizeof(stacks[0])}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    ucontext_t own, other;
    getcontext(&other);
    other.uc_stack = (stack_t){stacks[1], 0, sizeof(stacks[1])};
    other.uc_link = &own;
    makecontext(&other, in_coroutine, 0);
    swapcontext(&own, &other);
    in_realigned(strlen(*arguments));
    sink = in_made_code(malloc);
    wander(0, 1000, 5555);
}

/* --- A garbage collector, which maps memory while the world is stopped. */

static pthread_t mutator;
static atomic_bool is_stopped, may_go_on;

static void on_stop(int signal_number) {
    for (is_stopped = true; !may_go_on;)
        usleep(100);
    is_stopped = false;
}

static void *mutate(void *unused) {
    while (!is_done)
        wander(0, 200, 8);
    return NULL;
}

static void stopped_world(void) {
    signal(SIGUSR1, on_stop);
    require(pthread_create(&mutator, NULL, mutate, NULL) == 0);
    for (int i = 0; i < 3; i++) {
        usleep(5000);
        may_go_on = false;
        for (pthread_kill(mutator, SIGUSR1); !is_stopped;)
            usleep(100);
        require(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
        for (may_go_on = true; is_stopped;)
            usleep(100);
    }
    is_done = true;
    pthread_join(mutator, NULL);
}

/* --- The rest. */

static void descriptors(void) {
    errno = EDOM;
    wander(5, 8, 100);
    require(errno == EDOM && !dlerror());
    for (int fd = 3; fd < 64; fd++)
        require(fcntl(fd, F_GETFD) < 0);
    for (int fd = 3; fd < 64; fd++)
        require(open("mine", O_RDWR | O_CREAT, 0600) == fd);
    for (unsigned path = 0; path < 256; path++)
        wander(path, 8, 100);
    require(lseek(3, 0, SEEK_END) == 0);
}

static void many_stacks(void) {
    for (unsigned path = 0; path < 1U << number(2); path++)
        wander(path, (int)number(2), 10);
}

/* Overwrites so many of its ledger's words at random, and goes on allocating. */
static void scribble(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096] = "";
    while (maps && !strstr(line, "/heap/sessions/") && fgets(line, sizeof(line), maps))
        continue;
    require(strstr(line, "/heap/sessions/"));
    unsigned long *ledger = (unsigned long *)strtoul(line, NULL, 16);
    srandom((unsigned)number(3));
    for (int round = 0; round < 4; round++) {
        for (unsigned path = 0; path < 64; path++)
            wander(path + 64 * round, 8, 100);
        for (long i = 0; i < number(2); i++) {
            unsigned long values[] = {0, -1UL, random(), random() * random() * random(),
                                      1UL << random() % 64};
            ledger[random() % (i % 2 ? 64 : 8192)] = values[random() % 5];
        }
    }
}

OWN_FRAME void hoard(size_t size) {
    require(sink = malloc(size));
    memset(sink, 1, size);
}

static void grow_until_killed(void) {
    for (long i = 0; i < number(2); i++)
        hoard(MEBIBYTE);
    raise(SIGKILL);
}

/* Each line is "+MIB" to hoard, "-" to free the latest, or "=COUNT" to churn. It answers each. */
static void obey(void) {
    void *blocks[64];
    size_t count = 0;
    puts("ready");
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin); puts("done")) {
        long amount = strtol(line + 1, NULL, 10);
        if (*line == '+' && count < 64)
            hoard((size_t)amount * MEBIBYTE), blocks[count++] = sink;
        else if (*line == '-' && count > 0)
            free(blocks[--count]);
        for (long i = 0; *line == '=' && i < amount; i++)
            wander(0, 2, 1000);
    }
}

OWN_FRAME void giant(void) {
    char *block = malloc(1000);
    for (int i = 0; i < 3; i++)
        require(!(sink = malloc(MEBIBYTE + 1)) && errno == ENOMEM);
    require(block && !realloc(block, 2 * MEBIBYTE) && !calloc(2, MEBIBYTE));
    require(posix_memalign(&(void *){NULL}, 64, 2 * MEBIBYTE) == ENOMEM);
    for (int i = 0; i < 1000; i++) {
        require(sink = malloc(MEBIBYTE));
        free(sink);
    }
}

static void *churn_and_leak(void *index) {
    for (int i = 0; i < 2000; i++) {
        wander(0, 1, 50);
        child_leak();
    }
    return NULL;
}

static void threads(void) {
    in_threads(4, churn_and_leak, NULL);
}

int main(int argc, char **argv) {
#define HAZARD(name) \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } hazards[] = {
        HAZARD(fork_among_threads), HAZARD(dlopen_storm), HAZARD(call_plugin), HAZARD(thread_exit),
        HAZARD(odd_stacks),         HAZARD(descriptors),  HAZARD(many_stacks), HAZARD(scribble),
        HAZARD(grow_until_killed),  HAZARD(obey),         HAZARD(giant),       HAZARD(threads),
        HAZARD(stopped_world)};
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof(hazards) / sizeof(*hazards); i++)
        if (strcmp(argv[1], hazards[i].name) == 0)
            return hazards[i].run(), 0;
    return 2;
}
