load("//tools/rules:c.bzl", "c_binary", "embedded_library")

c_binary(
    name = "kiln",
    srcs = glob(
        [
            "**/*.c",
            "**/*.h",
        ],
        exclude = ["trace/witness.c"],
    ),
    visibility = ["//:__pkg__"],
    deps = [
        ":witness_library",
        "//libs/base",
        "//libs/base:log",
        "//libs/base:process",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//libs/local",
        "//libs/reapi",
        "//libs/rpc:core",
        "//libs/rpc:json",
        "//libs/symbols",
        "//protos:cache",
        "//protos:store",
        "//protos:symbols",
        "//protos:trace",
    ],
)

embedded_library(
    name = "witness_library",
    srcs = ["trace/witness.c"],
    hdrs = ["trace/witness.h"],
)
