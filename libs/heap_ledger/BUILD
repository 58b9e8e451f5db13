load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

# The preloaded library compiles these itself.
filegroup(
    name = "sources",
    srcs = glob(["*.c"]),
)

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
)

c_library(
    name = "heap_ledger",
    srcs = [":sources"],
    hdrs = [":headers"],
    deps = [
        "//libs/base",
        "//libs/preload",
    ],
)

c_test(
    name = "heap_ledger_test",
    deps = [
        ":heap_ledger",
        "//libs/testing:scratch",
    ],
)
