/* Makes known calls. The first argument picks which. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline)) static
#else
#define KEPT __attribute__((noipa)) static
#endif

static _Thread_local volatile int total;
static jmp_buf way_out;

KEPT int leaf(int n) {
    total += n;
    return total;
}

KEPT int pair(int n) {
    int first = leaf(n);
    return first + leaf(n + 1);
}

KEPT int tail(int n) {
    return leaf(n + 2);
}

static int (*volatile chosen)(int) = leaf;

KEPT int tail_by_pointer(int n) {
    return chosen(n);
}

KEPT int pick(int n) {
    switch (n) {
    case 0:
        return total += 3;
    case 1:
        return total *= 5;
    case 2:
        return total ^= 7;
    case 3:
        return total -= 11;
    case 4:
        return total |= 13;
    case 5:
        return total &= 17;
    default:
        return 0;
    }
}

__attribute__((cold)) KEPT int complain(int n) {
    return total += n;
}

KEPT int mostly(int n) {
    if (n == 3)
        return complain(n) * 3 + total;
    return n + total;
}

KEPT void descend(int depth) {
    if (depth > 1)
        descend(depth - 1);
    total++;
}

KEPT void jump_out(int depth) {
    if (depth > 1)
        jump_out(depth - 1);
    else if (total >= 0)
        longjmp(way_out, 1);
    total++;
}

KEPT void *work(void *unused) {
    for (int i = 0; i < 100; i++)
        pair(i);
    total++;
    return unused;
}

KEPT void in_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

KEPT void in_processes(void) {
    fork();
    fork();
    work(NULL);
    while (wait(NULL) > 0) {
    }
}

/* Answers each line of its input once it has done the work. */
KEPT void serve(void) {
    char line[16];
    do {
        puts("ready");
        fflush(stdout);
    } while (fgets(line, sizeof(line), stdin) && (in_threads(), 1));
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (strcmp(mode, "deep") == 0) {
        descend(count);
    } else if (strcmp(mode, "many") == 0) {
        for (int i = 0; i < count; i++)
            leaf(i & 1);
    } else if (strcmp(mode, "threads") == 0) {
        in_threads();
    } else if (strcmp(mode, "fork") == 0) {
        in_processes();
    } else if (strcmp(mode, "serve") == 0) {
        serve();
    } else if (strcmp(mode, "longjmp") == 0) {
        if (!setjmp(way_out))
            jump_out(count);
        leaf(count);
    } else if (strcmp(mode, "exec") == 0) {
        execl(argv[0], argv[0], "many", "1", NULL);
    } else {
        for (int i = 0; i < 7; i++)
            printf("%d\n", pair(i) + tail(i) + tail_by_pointer(i) + pick(i) + mostly(i));
        fprintf(stderr, "done\n");
        return 3;
    }
    return 0;
}
