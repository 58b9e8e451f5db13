load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "pprof",
    srcs = ["pprof.c"],
    hdrs = ["pprof.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//tools/system:zlib",
    ],
)
