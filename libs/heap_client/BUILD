load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "heap_client",
    srcs = [
        "pending_profile.c",
        "profiling.c",
        "runner.c",
        "text.c",
        "transfer.c",
    ],
    hdrs = [
        "messages.h",
        "pending_profile.h",
        "profiling.h",
        "runner.h",
        "text.h",
        "transfer.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":trigger",
        "//libs/base",
        "//libs/base:process",
        "//libs/client",
        "//libs/heap_ledger",
        "//libs/local",
        "//libs/preload",
        "//protos:heap",
    ],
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
