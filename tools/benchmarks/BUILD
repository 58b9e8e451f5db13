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
