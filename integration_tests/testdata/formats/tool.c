/* A compiler that is the same on every machine, since it loads nothing. It fills m.o with copies
 * of m.c, and warns. */

static inline long call(long number, long first, long second, long third) {
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

enum {
    READ = 0,
    WRITE = 1,
    OPEN = 2,
    CREAT = 85,
    EXIT = 231,
};

static char text[64];

__attribute__((noinline)) void emit(long fd, long size) {
    call(WRITE, fd, (long)text, size);
}

void start(void) {
    long size = call(READ, call(OPEN, (long)"m.c", 0, 0), (long)text, sizeof(text));
    long object = call(CREAT, (long)"m.o", 0666, 0);
    for (long i = 0; i < size * size; i++)
        emit(object, size);
    emit(2, size);
    call(EXIT, 0, 0, 0);
}
