load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "build_supervisor",
    srcs = [
        "build_dir.c",
        "build_dir.h",
        "job_name.c",
        "job_name.h",
        "labels.c",
        "labels.h",
        "machine.c",
        "machine.h",
        "progress.c",
        "project_file.c",
        "project_file.h",
        "supervisor.c",
    ],
    hdrs = [
        "progress.h",
        "supervisor.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/base:process",
        "//libs/base:sha256",
        "//libs/build_log",
        "//libs/heap_client",
        "//libs/local",
        "//libs/trace_import",
        "//tools/system:yaml",
    ],
)
