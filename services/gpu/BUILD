load("//tools/rules:c.bzl", "c_binary", "c_library")

exports_files([
    "example/read_blob.c",
    "include/kiln/gpu.h",
])

c_binary(
    name = "kiln-gpu",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/blobstore:aws",
        "//libs/direct_s3",
        "//libs/reapi",
        "//libs/rpc",
        "//protos:gpu",
        "//services/gpu/core",
        "//tools/system:spirv_tools",
    ] + select({
        "//tools/rules:sanitize": ["//services/gpu/check:sanitizers"],
        "//conditions:default": [],
    }),
)

# The example includes the header as an installed one. The tests also build it that way.
c_library(
    name = "header",
    hdrs = ["include/kiln/gpu.h"],
    includes = ["include"],
)

c_binary(
    name = "read_blob",
    srcs = ["example/read_blob.c"],
    deps = [
        ":header",
        "//services/gpu/runtime",
    ],
)
