load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

c_library(
    name = "blobstore",
    srcs = [
        "blobstore.c",
        "caller.c",
        "checked.c",
        "disk.c",
        "disk_index.c",
        "disk_index.h",
        "tiered.c",
    ],
    hdrs = [
        "blobstore.h",
        "caller.h",
        "checked.h",
        "disk.h",
        "tiered.h",
    ],
    deps = [
        "//libs/base",
        "//libs/base:threads",
    ],
)

c_library(
    name = "aws_variables",
    hdrs = ["aws_variables.h"],
)

_AWS = [
    "aws_chain",
    "aws_container",
    "aws_credentials",
    "aws_keeper",
    "aws_process",
    "aws_profile",
    "aws_settings",
    "aws_web_identity",
    "http",
    "libcurl",
]

c_library(
    name = "aws",
    srcs = [name + ".c" for name in _AWS],
    hdrs = [name + ".h" for name in _AWS],
    deps = [
        "//libs/base",
        "//libs/base:threads",
        "//tools/system:jansson",
    ],
)

c_test(
    name = "aws_test",
    deps = [":aws"],
)

c_library(
    name = "s3",
    srcs = [
        "s3.c",
        "s3_client.c",
        "s3_client.h",
        "s3_list.c",
        "s3_list.h",
        "s3_multipart.c",
        "s3_multipart.h",
        "s3_renewer.c",
        "s3_renewer.h",
    ],
    hdrs = ["s3.h"],
    deps = [
        ":aws",
        ":blobstore",
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
    ],
)

# The services link libcurl although it is loaded by name, so that their packages and images have it.
c_library(
    name = "backends",
    srcs = ["backends.c"],
    hdrs = ["backends.h"],
    deps = [
        ":blobstore",
        ":s3",
        "//libs/base",
        "//libs/base:log",
        "//tools/system:curl",
    ],
)

c_library(
    name = "serving",
    srcs = ["serving.c"],
    hdrs = ["serving.h"],
    deps = [
        ":blobstore",
        "//libs/rpc",
    ],
)

c_test(
    name = "blobstore_test",
    deps = [
        ":blobstore",
        "//libs/testing:scratch",
    ],
)
