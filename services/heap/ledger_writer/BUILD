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
    name = "ledger_writer",
    srcs = [":sources"],
    hdrs = [":headers"],
    deps = [
        "//libs/base",
        "//libs/heap_ledger",
    ],
)

c_test(
    name = "ledger_writer_test",
    deps = [
        ":ledger_writer",
        "//libs/testing:scratch",
    ],
)
