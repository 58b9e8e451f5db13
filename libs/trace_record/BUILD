load("//tools/rules:c.bzl", "c_library", "embedded_library")

c_library(
    name = "trace_record",
    srcs = [
        "attached_perf.c",
        "attached_perf.h",
        "ebpf.c",
        "methods.h",
        "perf.c",
        "plan.c",
        "plan.h",
        "program_link.h",
        "recording.c",
        "xray.c",
    ],
    hdrs = [
        "options.h",
        "recording.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":xray_auditor_library",
        "//libs/base",
        "//libs/base:process",
        "//libs/local",
        "//libs/symbols",
        "//libs/trace_import",
    ],
)

embedded_library(
    name = "xray_auditor_library",
    srcs = [
        "xray_auditor.c",
        "xray_auditor_tls.c",
        "//libs/preload:old_glibc.c",
    ],
    hdrs = ["program_link.h"],
)
