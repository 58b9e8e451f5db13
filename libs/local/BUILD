load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "local",
    srcs = [
        "lifetime.c",
        "local.c",
    ],
    hdrs = ["local.h"],
    visibility = ["//visibility:public"],
    deps = ["//libs/base"],
)
