// Throws through frames that have destructors to run.
#include <cstdio>
#include <stdexcept>

namespace shop {

volatile int total;

struct Guard {
    __attribute__((noinline)) ~Guard() {
        total = total + 1;
    }
};

template <typename T> __attribute__((noinline)) void fail(T depth) {
    if (depth == 1)
        throw std::runtime_error("sold out");
    fail(depth - 1);
    total = total + 1;
}

__attribute__((noinline)) void guarded(int depth) {
    Guard guard;
    fail(depth);
}

__attribute__((noinline)) void attempt(int depth) {
    try {
        guarded(depth);
    } catch (const std::exception &error) {
        std::printf("%s %d\n", error.what(), total);
    }
}

} // namespace shop

int main(int argc, char **) {
    for (int i = 0; i < 3; i++)
        shop::attempt(99 + argc);
}
