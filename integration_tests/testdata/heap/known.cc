// Each of C++'s operators, a leak, and an allocation that throws.
//
// known [SCALE]
#include <cstdint>
#include <cstdlib>
#include <new>

#define OWN_FRAME __attribute__((noinline))

namespace shop {

void *volatile sink;

template <typename T> T *use(T *block) {
    sink = block;
    return block;
}

struct Item {
    char bytes[2000];
};

OWN_FRAME void planted_leak(long scale) {
    for (long i = 0; i < 500 * scale; i++)
        use(new Item);
}

// 12 blocks of 1,024 bytes.
OWN_FRAME void operators() {
    constexpr size_t size = 1024;
    constexpr std::align_val_t wide{256};
    operator delete(use(operator new(size)));
    operator delete[](use(operator new[](size)));
    operator delete(use(operator new(size, std::nothrow)), std::nothrow);
    operator delete[](use(operator new[](size, std::nothrow)), std::nothrow);
    operator delete(use(operator new(size, wide)), wide);
    operator delete[](use(operator new[](size, wide)), wide);
    operator delete(use(operator new(size, wide, std::nothrow)), wide, std::nothrow);
    operator delete[](use(operator new[](size, wide, std::nothrow)), wide, std::nothrow);
#if __cpp_sized_deallocation
    operator delete(use(operator new(size)), size);
    operator delete[](use(operator new[](size)), size);
    operator delete(use(operator new(size, wide)), size, wide);
    operator delete[](use(operator new[](size, wide)), size, wide);
#endif
}

OWN_FRAME bool throws(size_t size) {
    try {
        use(operator new(size));
    } catch (const std::bad_alloc &) {
        return use(operator new(size, std::nothrow)) == nullptr;
    }
    return false;
}

} // namespace shop

// With a second argument, that many bytes must be refused.
int main(int argc, char **argv) {
    if (argc > 2 && !shop::throws(strtoul(argv[2], nullptr, 10)))
        return 1;
    shop::operators();
    shop::planted_leak(argc > 1 ? strtol(argv[1], nullptr, 10) : 1);
    return 0;
}
