load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

exports_files([
    "exec_calls.c",
    "image.c",
    "list.c",
    "machine_code.c",
    "old_dlsym.h",
    "old_glibc.c",
])

# A preloaded library compiles these itself.
filegroup(
    name = "sources",
    srcs = glob(["*.c"]),
)

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
)

c_library(
    name = "preload",
    srcs = [
        "image.c",
        "list.c",
        "machine_code.c",
    ],
    hdrs = [
        "image.h",
        "list.h",
        "machine_code.h",
    ],
    deps = ["//libs/base"],
)

c_test(
    name = "preload_test",
    deps = [":preload"],
)
