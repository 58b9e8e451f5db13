load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "scratch",
    testonly = True,
    hdrs = ["scratch.hh"],
    visibility = ["//visibility:public"],
)

c_library(
    name = "fuzz_main",
    srcs = ["fuzz_main.c"],
    hdrs = ["fuzz_main.h"],
    visibility = ["//visibility:public"],
    deps = ["//libs/base"],
)
