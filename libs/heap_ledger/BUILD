load("//tools/rules:c.bzl", "c_library")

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
