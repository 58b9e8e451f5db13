load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "kiln",
    srcs = glob([
        "**/*.c",
        "**/*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/base:process",
        "//libs/build_log",
        "//libs/build_supervisor",
        "//libs/client",
        "//libs/direct_s3",
        "//libs/doctor",
        "//libs/gpu_client",
        "//libs/heap_client",
        "//libs/local",
        "//libs/rpc:core",
        "//libs/rpc:json",
        "//libs/trace_import",
        "//libs/trace_record",
        "//protos:cache",
        "//protos:gateway",
        "//protos:gpu",
        "//protos:heap",
        "//protos:store",
        "//protos:symbols",
        "//protos:trace",
    ],
)
