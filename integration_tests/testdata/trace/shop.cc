// Threads, exceptions, recursion, templates, operators and lambdas.
#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))

namespace shop {

volatile int sink;

template <typename T> struct Bag {
    T weight;
    APART bool operator<(const Bag &other) const {
        return weight < other.weight + sink;
    }
};

APART int fib(int n) {
    sink = 0;
    return n < 2 ? n : fib(n - 1) + fib(n - 2) + sink;
}

APART void refuse(int n) {
    if (n % 2)
        throw std::runtime_error("odd");
    sink = 0;
}

APART void order(int n) {
    refuse(n);
    sink = 0;
}

APART void attempt(int n) {
    try {
        order(n);
    } catch (const std::exception &) {
        sink = 0;
    }
}

APART void run() {
    auto weigh = [](int n) APART { return Bag<int>{n} < Bag<int>{sink}; };
    std::map<std::string, std::vector<int>> shelves;
    for (int i = 0; i < 100; i++) {
        attempt(i);
        shelves[std::to_string(i % 7)].push_back(-i * !weigh(i));
    }
    for (auto &shelf : shelves)
        std::sort(shelf.second.begin(), shelf.second.end());
    fib(10);
}

} // namespace shop

int main() {
    std::thread other(shop::run);
    shop::run();
    other.join();
    std::puts("sold");
}
