load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "kiln",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/local",
        "//libs/reapi",
        "//libs/rpc:core",
        "//libs/rpc:json",
        "//protos:cache",
        "//protos:store",
    ],
)
