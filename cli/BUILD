load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test", "embedded_library")

c_binary(
    name = "kiln",
    srcs = glob(
        [
            "**/*.c",
            "**/*.h",
        ],
        exclude = [
            "heap/trigger.*",
            "trace/witness.c",
            "trace/witness_tls.c",
        ],
    ),
    visibility = ["//:__pkg__"],
    deps = [
        ":trigger",
        ":witness_library",
        "//libs/base",
        "//libs/base:log",
        "//libs/base:process",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//libs/heap_ledger",
        "//libs/local",
        "//libs/preload",
        "//libs/reapi",
        "//libs/rpc:core",
        "//libs/rpc:json",
        "//libs/symbols",
        "//protos:cache",
        "//protos:gateway",
        "//protos:gpu",
        "//protos:heap",
        "//protos:store",
        "//protos:symbols",
        "//protos:trace",
    ],
)

embedded_library(
    name = "witness_library",
    srcs = [
        "trace/witness.c",
        "trace/witness_tls.c",
        "//libs/preload:old_glibc.c",
    ],
    hdrs = ["trace/witness.h"],
)

c_library(
    name = "trigger",
    srcs = ["heap/trigger.c"],
    hdrs = ["heap/trigger.h"],
    deps = ["//libs/base"],
)

c_test(
    name = "heap/trigger_test",
    deps = [":trigger"],
)
