load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//cli:__pkg__"])

exports_files(glob(["*"]))

filegroup(
    name = "sources",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = [
            "trigger.*",
            "xray_auditor*",
        ],
    ),
)

c_library(
    name = "trigger",
    srcs = ["trigger.c"],
    hdrs = ["trigger.h"],
    deps = ["//libs/base"],
)

c_test(
    name = "trigger_test",
    deps = [":trigger"],
)
