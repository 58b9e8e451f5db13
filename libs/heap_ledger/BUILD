load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//visibility:public"])

exports_files([
    "format.h",
    "session.c",
    "session.h",
])

c_library(
    name = "heap_ledger",
    srcs = ["session.c"],
    hdrs = [
        "format.h",
        "session.h",
    ],
    deps = [
        "//libs/base",
        "//libs/preload",
    ],
)
