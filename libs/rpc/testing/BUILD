load("//tools/rules:c.bzl", "c_binary", "c_library")
load("//tools/rules:proto.bzl", "c_proto_library")

package(
    default_testonly = True,
    default_visibility = [
        "//integration_tests:__pkg__",
        "//libs/rpc:__pkg__",
    ],
)

c_proto_library(
    name = "echo_proto",
    src = "kiln/testing/v1/echo.proto",
    deps = ["//protos:service"],
)

c_library(
    name = "echo",
    srcs = ["echo.c"],
    hdrs = ["echo.h"],
    deps = [
        ":echo_proto",
        "//libs/base",
    ],
)

c_binary(
    name = "kiln-echo",
    srcs = ["main.c"],
    deps = [
        ":echo",
        "//libs/rpc",
    ],
)
