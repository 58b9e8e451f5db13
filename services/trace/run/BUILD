load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/trace:__subpackages__"])

c_library(
    name = "run",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:compression",
        "//libs/build_log",
        "//libs/symbols",
        "//libs/symbols:names",
        "//protos:run",
        "//tools/system:zstd",
    ],
)
