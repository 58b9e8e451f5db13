load("//tools/rules:c.bzl", "c_library")

exports_files([
    "local.c",
    "local.h",
])

c_library(
    name = "local",
    srcs = [
        "lifetime.c",
        "local.c",
        "path_settings.c",
    ],
    hdrs = [
        "local.h",
        "path_settings.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//libs/base"],
)
