load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "store_layout",
    srcs = ["store_layout.c"],
    hdrs = ["store_layout.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/blobstore",
        "//libs/reapi",
    ],
)
