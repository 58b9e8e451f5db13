/* For sampling: burns time in known stacks, in a thread, a child and the C library too.
 * With an argument, the child ends by jumping to an address at which nothing is mapped. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;

static inline __attribute__((always_inline)) void burn(long ms) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 100000; i++)
            sink += i;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

APART void grind(void) {
    burn(60);
}

APART void descend(int depth) {
    if (depth > 0)
        descend(depth - 1);
    else
        grind();
    sink++;
}

APART int compare(const void *a, const void *b) {
    burn(30);
    return 0;
}

APART void *sort(void *unused) {
    int pair[2] = {0};
    qsort(pair, 2, sizeof(*pair), compare);
    return NULL;
}

APART void in_child(void) {
    burn(30);
}

int main(int argc, char **argv) {
    if (fork() == 0) {
        in_child();
        if (argc > 1) {
            signal(SIGSEGV, _exit);
            ((void (*)(void))0x1000)();
        }
        return 0;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, sort, NULL);
    descend(5);
    pthread_join(thread, NULL);
    wait(NULL);
    return 0;
}
