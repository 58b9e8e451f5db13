/* Calls whose number is known: recursion, a tail call, threads, and a static function that has a
 * namesake in till.c. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

int ring_up(int price);
static volatile int sink;

static APART int round_off(int price) {
    return sink = price / 5 * 5;
}

APART int descend(int depth) {
    sink = depth ? descend(depth - 1) : 0;
    return sink + 1;
}

APART int pass_on(int price) {
    return ring_up(price + 1);
}

APART void *serve(void *unused) {
    for (int i = 0; i < 700; i++)
        sink = round_off(i) + pass_on(i);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, serve, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    descend(199);
    if (argc > 1 && strcmp(argv[1], "fork") == 0 && fork() == 0)
        return descend(9) < 0;
    wait(NULL);
    puts("sold");
    return argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
}
