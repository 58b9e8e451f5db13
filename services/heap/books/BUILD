load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/heap:__subpackages__"])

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
    name = "books",
    srcs = [":sources"],
    hdrs = [":headers"],
    deps = [
        "//libs/base",
        "//libs/heap_ledger",
    ],
)

c_test(
    name = "books_test",
    deps = [
        ":books",
        "//libs/testing:scratch",
    ],
)
