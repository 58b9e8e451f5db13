load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "uprobes",
    srcs = ["uprobes.c"],
    hdrs = ["uprobes.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//tools/system:bpf",
    ],
)
