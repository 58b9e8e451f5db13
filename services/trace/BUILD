load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "kiln-trace",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/blobstore:serving",
        "//libs/rpc",
        "//protos:symbols",
        "//protos:trace",
        "//services/trace/builds",
        "//services/trace/queries",
        "//services/trace/sources",
        "//services/trace/storage",
    ],
)
