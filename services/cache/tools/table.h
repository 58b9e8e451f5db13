/* The tools that Kiln knows: see tool.h.
 *
 * A row gives the tool's id, the NAME of its `struct tool NAME_tool`, whether `kiln build` hands it
 * to the launcher, and the names of its programs. A row without names is a part of other tools,
 * which bring it into a run.
 *
 * Entries store the ids, so a new row goes at the end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TOOLS(ROW)                                                 \
    ROW(C_FRONT_END, c_front_end, false, NULL)                     \
    ROW(CC1, cc1, false, "cc1", "cc1plus", "cc1obj", "cc1objplus") \
    ROW(CLANG, clang, true, "clang", "clang++")                    \
    ROW(RUSTC, rustc, true, "rustc", "clippy-driver")              \
    ROW(RUST_MACROS, rust_macros, false, NULL)                     \
    ROW(LINKER, linker, true, "ld", "lld", "mold")                 \
    ROW(OLD_CC1, old_cc1, false, NULL)                             \
    ROW(GCC, gcc, true, "gcc", "g++", "cc", "c++")                 \
    ROW(GCC_HELPER, gcc_helper, false, "as", "collect2", "lto1")   \
    ROW(LTO_WRAPPER, lto_wrapper, false, "lto-wrapper")            \
    ROW(AR, ar, true, "ar")                                        \
    ROW(RANLIB, ranlib, true, "ranlib")                            \
    ROW(RUSTUP, rustup, false, "rustup")                           \
    ROW(OBJCOPY, objcopy, false, "objcopy")                        \
    ROW(GCC_MODULES, gcc_modules, false, NULL)

enum tool_id {
#define ROW(id, ...) TOOL_##id,
    TOOLS(ROW)
#undef ROW
    TOOL_COUNT,
    TOOL_NONE = TOOL_COUNT,
};

/* A bit for each id. */
typedef uint64_t tool_set;

#define TOOL_BIT(id) (UINT64_C(1) << (id))

static inline bool tool_set_has(tool_set set, enum tool_id id) {
    return set & TOOL_BIT(id);
}
