load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "direct_s3",
    srcs = [
        "direct_s3.c",
        "objects.c",
        "objects.h",
        "settings.c",
    ],
    hdrs = [
        "direct_s3.h",
        "settings.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/blobstore",
        "//libs/blobstore:aws",
        "//libs/blobstore:aws_variables",
        "//libs/blobstore:s3",
        "//libs/reapi",
        "//libs/store_layout",
    ],
)

c_test(
    name = "objects_test",
    deps = [
        ":direct_s3",
        "//libs/testing:scratch",
    ],
)
