load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "stopwatch",
    srcs = ["stopwatch.c"],
    deps = ["//libs/base"],
)

c_binary(
    name = "empty",
    srcs = ["empty.c"],
    linkopts = ["-static"],
)

c_binary(
    name = "stand-in-gcc",
    srcs = ["stand_in.c"],
    linkopts = ["-static"],
    deps = ["//libs/base"],
)

c_binary(
    name = "store-load",
    srcs = [
        "store_load.c",
        "store_load.h",
        "store_reads.c",
    ],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/reapi",
        "//protos:bytestream",
        "//tools/system:grpc",
    ],
)

c_binary(
    name = "churn",
    srcs = ["churn.c"],
    linkopts = ["-pthread"],
    deps = ["//libs/base"],
)

filegroup(
    name = "farm",
    srcs = ["harness.py"] + glob(["farm*.py"]),
    visibility = ["//tools:__pkg__"],
)
