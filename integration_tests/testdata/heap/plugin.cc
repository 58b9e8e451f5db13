// A library for dlopen. Two builds have the same size, and other frames at the same addresses.
#include <cstdint>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <string>

#ifndef NAME
#define NAME plugin_a
#define SIZE 1000
#endif

static void *volatile sink;

extern "C" __attribute__((noinline)) void NAME() {
    volatile char frame[SIZE];
    frame[0] = 0;
    sink = malloc(SIZE + frame[0]);
}

extern "C" void plugin_leak() {
    NAME();
    sink = nullptr;
}

extern "C" int plugin_throws() {
    int count = 0;
    for (int i = 0; i < 100; i++) {
        try {
            throw std::runtime_error(std::string(200, 'x'));
        } catch (const std::exception &) {
            count++;
        }
    }
    try {
        sink = operator new(SIZE_MAX / 4);
    } catch (const std::bad_alloc &) {
        count++;
    }
    sink = new char[6666];
    return count == 101;
}
