#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <array>

extern "C" {
#include "libs/base/mapping.h"
#include "libs/symbols/unwinder.h"

extern const char pushed[], remembered[], restored[], realigned[], far_register[], too_deep[],
    outermost[];
}

// None of this is run.
asm(R"(
    .pushsection .text
    .cfi_startproc
    nop
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
pushed:
    nop
    .cfi_remember_state
    .cfi_def_cfa_offset 8
    .cfi_restore rbp
remembered:
    .fill 300, 1, 0x90
    .cfi_restore_state
restored:
    nop
    .cfi_remember_state
    .cfi_escape 0x0f, 5, 0x77, 40, 0x09, -16, 0x1a
realigned:
    nop
    .cfi_restore_state
    .cfi_offset 100000000, -8
far_register:
    nop
    .cfi_undefined rip
outermost:
    nop
    .rept 1000
    .cfi_remember_state
    .endr
too_deep:
    nop
    .cfi_endproc
    .popsection
)");

namespace {

constexpr uint64_t STACK = 0x7000;
constexpr std::array<uint64_t, 4> WORDS = {100, 101, 102, 103};

class Unwinder : public testing::Test {
  protected:
    void SetUp() override {
        ASSERT_EQ(mapping_of_path("/proc/self/exe", &file), 0);
        ASSERT_EQ(unwinder_new(file.bytes, &walker, nullptr), 0);
    }

    void TearDown() override {
        unwinder_free(walker);
        mapping_cleanup(&file);
    }

    static uint64_t linked(const char *label) {
        Dl_info info = {};
        dladdr(label, &info);
        return static_cast<uint64_t>(label - static_cast<const char *>(info.dli_fbase));
    }

    // The result, and then the caller's instruction, stack and frame pointers.
    using Step = std::array<uint64_t, 4>;
    Step step(const char *label) {
        unwind_state state = {};
        state.registers[REGISTER_SP] = state.stack_address = STACK;
        state.stack = {WORDS.data(), sizeof(WORDS)};
        unwind_result result = unwinder_step(walker, linked(label), &state);
        return {result, state.registers[REGISTER_IP], state.registers[REGISTER_SP],
                state.registers[REGISTER_BP]};
    }

    mapping file = {};
    unwinder *walker = nullptr;
};

TEST_F(Unwinder, FollowsTheRulesOfEachInstruction) {
    EXPECT_EQ(step(pushed), (Step{UNWIND_MOVED, 101, STACK + 16, 100}));
    EXPECT_EQ(step(remembered), (Step{UNWIND_MOVED, 100, STACK + 8, 0}));
    EXPECT_EQ(step(restored), step(pushed));
    EXPECT_EQ(step(realigned), (Step{UNWIND_MOVED, 103, STACK + 32, 102}));
    EXPECT_EQ(step(outermost)[0], UNWIND_OUTERMOST);
}

TEST_F(Unwinder, AnEntryCannotMakeItTakeMemory) {
    rusage before = {};
    rusage after = {};
    getrusage(RUSAGE_SELF, &before);
    EXPECT_EQ(step(far_register), step(pushed));
    EXPECT_FALSE(unwinder_covers(walker, linked(too_deep)));
    getrusage(RUSAGE_SELF, &after);
    EXPECT_LT(after.ru_maxrss - before.ru_maxrss, 100 * 1024);
}

} // namespace
