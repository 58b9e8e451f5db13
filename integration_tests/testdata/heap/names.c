/* A function whose name is markup, and one with bytes that text cannot carry. */
#include <stdlib.h>

static void *volatile sink;

void markup(void) __asm__("\"<script>alert(1)</script>]]>&amp;'\"");
__attribute__((noinline)) void markup(void) {
    sink = malloc(30000);
    sink = NULL;
}

void odd(void) __asm__("\"semi;colon\x01\xff\xef\xbf\xbf\xc3\xa9\"");
__attribute__((noinline)) void odd(void) {
    sink = malloc(10000);
    sink = NULL;
}

int main(void) {
    markup();
    odd();
    return 0;
}
