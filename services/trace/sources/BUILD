load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/trace:__subpackages__"])

c_library(
    name = "probe_log",
    hdrs = ["probe_log.h"],
)

c_library(
    name = "sources",
    srcs = glob(["*.c"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["probe_log.h"],
    ),
    deps = [
        ":probe_log",
        "//libs/base",
        "//libs/symbols",
        "//services/trace/run",
        "//tools/system:zlib",
        "//tools/system:zstd",
    ],
)
