load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "trace_import",
    srcs = [
        "binaries.c",
        "importer.c",
        "labels.c",
    ],
    hdrs = [
        "binaries.h",
        "importer.h",
        "labels.h",
        "messages.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/client",
        "//libs/symbols",
        "//protos:symbols",
        "//protos:trace",
    ],
)
