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

#define TOOLS(ROW)                                                                           \
    ROW(C_FRONT_END, c_front_end, false, NULL)                                               \
    ROW(CC1, cc1, false, "cc1", "cc1plus", "cc1obj", "cc1objplus")                           \
    ROW(CLANG, clang, true, "clang", "clang++")                                              \
    ROW(RUSTC, rustc, true, "rustc", "clippy-driver")                                        \
    ROW(RUST_MACROS, rust_macros, false, NULL)                                               \
    ROW(LINKER, linker, true, "ld", "lld", "mold")                                           \
    ROW(OLD_CC1, old_cc1, false, NULL)                                                       \
    ROW(GCC, gcc, true, "gcc", "g++", "cc", "c++")                                           \
    ROW(GCC_HELPER, gcc_helper, false, "collect2", "lto1")                                   \
    ROW(LTO_WRAPPER, lto_wrapper, false, "lto-wrapper")                                      \
    ROW(AR, ar, true, "ar")                                                                  \
    ROW(RANLIB, ranlib, true, "ranlib")                                                      \
    ROW(RUSTUP, rustup, false, "rustup")                                                     \
    ROW(OBJCOPY, objcopy, true, "objcopy")                                                   \
    ROW(GCC_MODULES, gcc_modules, false, NULL)                                               \
    ROW(AS, as, true, "as")                                                                  \
    ROW(STRIP, strip, true, "strip")                                                         \
    ROW(GFORTRAN, gfortran, true, "gfortran")                                                \
    ROW(F951, f951, false, "f951")                                                           \
    ROW(NVCC, nvcc, true, "nvcc")                                                            \
    ROW(NVCC_HELPER, nvcc_helper, false, "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink") \
    ROW(CLANG_TIDY, clang_tidy, true, "clang-tidy")                                          \
    ROW(CLANG_SCAN_DEPS, clang_scan_deps, true, "clang-scan-deps")                           \
    ROW(PROTOC, protoc, true, "protoc")                                                      \
    ROW(PROTOC_PLUGIN, protoc_plugin, false, "grpc_cpp_plugin", "grpc_python_plugin",        \
        "protoc-gen-c")                                                                      \
    ROW(BISON, bison, true, "bison")                                                         \
    ROW(FLEX, flex, true, "flex", "flex++", "lex")                                           \
    ROW(M4, m4, true, "m4", "gm4")                                                           \
    ROW(RUSTDOC, rustdoc, true, "rustdoc")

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
