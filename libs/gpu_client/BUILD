load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "gpu_client",
    srcs = [
        "blobs.c",
        "reserved_run.c",
    ],
    hdrs = [
        "blobs.h",
        "messages.h",
        "reserved_run.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/base:process",
        "//libs/base:sha256",
        "//libs/client",
        "//protos:gpu",
    ],
)
