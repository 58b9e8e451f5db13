load("//tools/rules:c.bzl", "c_binary", "embedded_library")

c_binary(
    name = "kiln",
    srcs = glob(
        [
            "**/*.c",
            "**/*.h",
        ],
    ) + [
        "//libs/build_supervisor:sources",
        "//libs/doctor:sources",
        "//libs/gpu_client:sources",
        "//libs/heap_client:sources",
        "//libs/trace_import:sources",
        "//libs/trace_record:sources",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":witness_library",
        "//libs/base",
        "//libs/base:log",
        "//libs/base:process",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//libs/heap_client:trigger",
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
        "//libs/preload:old_glibc.c",
        "//libs/trace_record:xray_auditor.c",
        "//libs/trace_record:xray_auditor_tls.c",
    ],
    hdrs = ["//libs/trace_record:program_link.h"],
)
