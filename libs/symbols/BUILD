load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

_PUBLIC = [
    "debug_files",
    "elf_file",
    "index",
    "index_builder",
    "indexer",
    "symbol_table",
    "unwinder",
]

_PRIVATE = [
    "call_frames",
    "debug_info",
    "frame_rules",
    "line_header",
    "line_table",
    "scope_table",
    "split_units",
]

c_library(
    name = "names",
    srcs = [
        "demangle.c",
        "function_path.c",
        "name_cache.c",
        "rust_legacy.c",
        "rust_legacy.h",
    ],
    hdrs = [
        "demangle.h",
        "function_path.h",
        "name_cache.h",
    ],
    deps = [
        "//libs/base",
        "//libs/base:threads",
        "//tools/system:iberty",
    ],
)

c_library(
    name = "symbols",
    srcs = [name + suffix for name in _PRIVATE for suffix in (".c", ".h")] + [name + ".c" for name in _PUBLIC] + [
        "code_range.h",
        "index_format.h",
    ],
    hdrs = [name + ".h" for name in _PUBLIC],
    deps = [
        "//libs/base",
        "//libs/base:threads",
        "//tools/system:dw",
        "//tools/system:zlib",
        "//tools/system:zstd",
    ],
)

c_library(
    name = "index_cache",
    srcs = ["index_cache.c"],
    hdrs = ["index_cache.h"],
    deps = [
        ":names",
        ":symbols",
        "//libs/base",
        "//libs/base:threads",
        "//libs/blobstore",
    ],
)

c_test(
    name = "index_cache_test",
    deps = [
        ":index_cache",
        "//libs/testing:scratch",
    ],
)

c_test(
    name = "names_test",
    deps = [":names"],
)

c_test(
    name = "unwinder_test",
    deps = [":symbols"],
)
