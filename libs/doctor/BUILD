load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "doctor",
    srcs = ["doctor.c"],
    hdrs = ["doctor.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/blobstore:aws",
        "//libs/client",
        "//libs/direct_s3",
        "//libs/local",
        "//libs/reapi",
        "//libs/rpc:core",
        "//protos:cache",
    ],
)
