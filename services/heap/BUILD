load("//tools/rules:c.bzl", "c_binary")

exports_files(["include/kiln/heap.h"])

c_binary(
    name = "kiln-heap",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:chore",
        "//libs/base:log",
        "//libs/base:threads",
        "//libs/blobstore:serving",
        "//libs/rpc",
        "//libs/symbols",
        "//protos:heap",
        "//services/heap/queries",
        "//services/heap/storage",
    ],
)
